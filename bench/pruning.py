"""Prunes 1,000,000 requests, while people talk in the very conversations that are being pruned."""

import asyncio
import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from time import perf_counter

import psutil

from bench.figures import Figure, Figures, percentile
from bench.rig import Rig, Running
from bench.seed import seed
from bench.world import World, Wrong
from config.settings import Settings
from core.flow.pruning import JOB
from core.store import leases
from core.store.database import Database
from core.store.migrations import open_store
from tests.harness.waiting import until

CALM_SECONDS = 20
TALKERS = 2
LOOK_SECONDS = 0.2
# Every seeded request is older than this, and the few new ones that are count too.
SHORT_RETENTION = {"retention": {"completed_days": 0.0001}}
ME = "bench"


class Command:
    """`replyq prune`, in a process of its own."""

    def __init__(self, running: Running, database: Database) -> None:
        self.process = running.app.spawn("prune", "--json")

    def pruned(self) -> int | None:
        """How many, once it is over."""
        if self.process.code is None:
            return None
        return sum(line["records"] for line in self.process.json["reasons"])


class Round:
    """Beat's hourly round, in the worker that also takes the turns."""

    def __init__(self, running: Running, database: Database) -> None:
        self.process, self._database = running.workers[0], database
        database.write(leases.release, JOB, ME)
        until(lambda: database.read(leases.is_alive, JOB), 30)

    def pruned(self) -> int | None:
        (lease,) = (lease for lease in self._database.read(leases.listing) if lease.id == JOB)
        done: int | None = lease.detail.get("completed_low_risk_ttl")
        return done


async def prune(rig: Rig, way: type[Command | Round]) -> Figures:
    count = rig.scaled(1_000_000)
    with rig.database() as url:
        seed(url, count)
        with closing(open_store(Settings.model_validate({"database_url": url}))) as database:
            database.write(leases.hold, JOB, "job", ME, 86400, {})  # so that no round begins unasked
            with database.connect() as connection:
                known = connection.exec_driver_sql("SELECT chat::int, turns FROM conversations")
                turns = Counter({row.chat: row.turns for row in known})
                connection.exec_driver_sql("CHECKPOINT")
            chats = list(turns)
            async with rig.chatting(database_url=url, extra=SHORT_RETENTION, turns=turns) as (world, running):
                calm_until = perf_counter() + CALM_SECONDS * min(rig.scale * 3, 1)
                calm = await _talk(world, chats, lambda: perf_counter() < calm_until)
                pruner = await asyncio.to_thread(way, running, database)
                began, watch = perf_counter(), asyncio.create_task(_watch(pruner))
                busy = await _talk(world, chats, lambda: not watch.done())
                seconds, (pruned, sizes) = perf_counter() - began, await watch
    if pruned < count * 0.99:
        raise Wrong(f"only {pruned} of {count} requests were pruned")
    name = way.__name__.lower()
    return {
        Figure(f"{name}: pruned", "requests/s"): pruned / seconds,
        Figure(f"{name}: memory, peak of the first half", "MB"): max(sizes[: len(sizes) // 2 + 1]),
        Figure(f"{name}: memory, peak", "MB"): max(sizes),
        Figure(f"{name}: live p99 before", "ms"): percentile(calm, 99) * 1000,
        Figure(f"{name}: live p99 during", "ms"): percentile(busy, 99) * 1000,
    }


async def _watch(pruner: Command | Round) -> tuple[int, list[float]]:
    """How many it pruned, and its memory along the way."""
    sizes = []
    while (pruned := await asyncio.to_thread(pruner.pruned)) is None:
        with contextlib.suppress(psutil.Error):
            sizes.append(pruner.process.megabytes)
        await asyncio.sleep(LOOK_SECONDS)
    return pruned, sizes


async def _talk(world: World, chats: list[int], going: Callable[[], bool]) -> list[float]:
    def mine(share: list[int]) -> Iterator[int]:
        return itertools.takewhile(lambda _: going(), itertools.cycle(share))

    talkers = (world.one_by_one(mine(chats[number::TALKERS])) for number in range(TALKERS))
    return [message.seconds for messages in await asyncio.gather(*talkers) for message in messages]
