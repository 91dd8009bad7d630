"""replyq on a store that has been in use for a long time."""

import time
from collections import Counter
from contextlib import closing
from functools import cache
from statistics import median

from bench.figures import Figure, Figures, median_ms
from bench.rig import Rig
from bench.script import HISTORY_TURNS
from bench.seed import LONG_CHAT, seed
from bench.workloads.versus import P50, drain, waits
from config.settings import Settings
from core.store import due
from core.store.migrations import open_store

FEW_DUE = 10


@cache
def _filled(rig: Rig) -> tuple[str, Counter[int]]:
    """Filling takes minutes, so all runs share one store."""
    url, turns = rig.postgres.new_database(), rig.scaled(10_000)
    seed(url, rig.scaled(1_000_000), long_chat=turns, waiting=rig.scaled(10_000))
    rig.postgres.sql("CHECKPOINT")
    return url, Counter({LONG_CHAT: turns})


async def large(rig: Rig) -> Figures:
    """throughput beside 1,000,000 stored requests, and latency in a chat of 10,000 turns; both against empty"""
    figures: Figures = {}
    for name, (url, turns) in {"empty": (None, None), "large": _filled(rig)}.items():
        async with rig.chatting(database_url=url, turns=turns) as (world, running):
            for figure, value in (await drain(world, running, world.new_chats(rig.scaled(200), 10))).items():
                figures[Figure(f"{figure.name}, {name}", figure.unit)] = value
            await world.burst([LONG_CHAT] * HISTORY_TURNS)  # so that both send as much history
            p50 = waits(await world.one_by_one([LONG_CHAT] * rig.scaled(100)))[P50]
            figures[Figure(f"one chat's p50, {name}", "ms")] = p50
    return figures


def sweep(rig: Rig) -> Figures:
    """the sweep's queries, called directly, on 1,000,000 ended and 10,000 waiting requests, with 10 due"""
    with closing(open_store(Settings.model_validate({"database_url": _filled(rig)[0]}))) as database:

        def look() -> None:
            database.read(due.abandoned, None)
            assert database.write(due.ring_due, [], None), "nothing was rung"

        def make_due(at: float) -> None:
            with database.connect() as connection:
                connection.exec_driver_sql(
                    f"UPDATE conversations SET due_at = {at}, rung_at = NULL WHERE id IN"
                    f" (SELECT id FROM conversations WHERE waiting_id IS NOT NULL ORDER BY id LIMIT {FEW_DUE})"
                )

        samples = []
        for _ in range(21):
            make_due(0)
            samples.append(median_ms(look, times=1))
        make_due(time.time() + 86400)
    return {Figure("median", "ms"): median(samples), Figure("slowest", "ms"): max(samples)}
