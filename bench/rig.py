"""Sets a target up for one measurement, and takes it down again."""

import itertools
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psycopg

from bench.programs import REPLYQ, Installation, Program, cpu_seconds
from bench.world import World
from tests.harness.deployment import merged
from tests.harness.servers import Missing, Postgres, Redis, Server, program
from tests.harness.waiting import free_port, listening, until

TARGETS = ("replyq", "dbos", "temporal", "celery")
RIVAL_PACKAGES = {"dbos": "dbos", "temporal": "temporalio"}
TURNS_AT_ONCE = 32
LIVE_WORKERS = "SELECT count(*) FROM leases WHERE role = 'worker' AND expires_at > date_part('epoch', now())"
# A benchmark's senders are far quicker than people, and no rival limits them.
UNLIMITED = {"limits": {"messages_per_minute": 1_000_000, "backlog": 1_000_000}}


def check(target: str) -> None:
    """Raises `Missing` if the target cannot run here."""
    if (package := RIVAL_PACKAGES.get(target)) and not find_spec(package):
        raise Missing(f"{package} is not installed; it is in the dependency group `rivals`")
    if target == "temporal" and not shutil.which("temporal"):
        raise Missing("`temporal` is not on PATH; conda-forge has it as temporalio-cli")


class Temporal(Server):
    """The development server. It keeps its state in SQLite, here with each commit on disk."""

    sudden_end = Redis.sudden_end

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="replyq-temporal-"))
        self.url = f"127.0.0.1:{self.port}"

    def start(self) -> None:
        command = [program("temporal"), "server", "start-dev", "--headless", "--log-level=error"]
        command += ["--ip=127.0.0.1", f"--port={self.port}", f"--db-filename={self.folder}/temporal.db"]
        command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        until(lambda: listening(self.port))


@dataclass
class Running:
    """A target that is up, with the servers that work for it."""

    app: Installation
    workers: list[Program]
    servers: list[Server]

    def cpu_seconds(self) -> float:
        return cpu_seconds([*self.app.pids, *(server.process.pid for server in self.servers)])


class Rig(ExitStack):
    """What the measurements of one session share."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="replyq-bench-")))
        self._numbers = itertools.count()

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 1)

    @cached_property
    def postgres(self) -> Postgres:
        return self.enter_context(Postgres(fsync=True))

    def new_folder(self) -> Path:
        return self.folder / str(next(self._numbers))

    @contextmanager
    def database(self) -> Iterator[str]:
        """An empty one. It is dropped afterwards, so that nobody pays for vacuuming another's tables."""
        url = self.postgres.new_database()
        try:
            yield url
        finally:
            with suppress(psycopg.OperationalError):  # Ctrl-C reaches PostgreSQL too
                self.postgres.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    @contextmanager
    def running(
        self, settings: dict[str, Any], target: str = "replyq", *, workers: int = 1, embedded: bool = False
    ) -> Iterator[Running]:
        """A gateway and workers on PostgreSQL, with replyq's beat beside them; or, `embedded`, `replyq run`."""
        with ExitStack() as stack:
            settings = merged(UNLIMITED, settings)
            servers: list[Server] = []
            if not embedded:
                servers.append(self.postgres)
                if "database_url" not in settings:
                    settings["database_url"] = stack.enter_context(self.database())
                if target != "dbos":
                    servers.append(stack.enter_context(Temporal() if target == "temporal" else Redis()))
                    settings["broker_url"] = servers[-1].url
            command = REPLYQ if target == "replyq" else [sys.executable, "-m", f"bench.rivals.on_{target}"]
            app = stack.enter_context(closing(Installation(self.new_folder(), settings, command)))
            try:
                yield Running(app, [app.start("run")] if embedded else _start(app, workers), servers)
            except Exception as error:
                error.add_note(app.logs())
                raise

    @asynccontextmanager
    async def chatting(
        self,
        target: str = "replyq",
        *,
        turns_at_once: int | None = TURNS_AT_ONCE,
        database_url: str | None = None,
        extra: dict[str, Any] | None = None,
        turns: Counter[int] | None = None,
        **layout: Any,
    ) -> AsyncIterator[tuple[World, Running]]:
        """The app that every target has, warmed up, and the world around it."""
        async with World(turns) as world:
            settings = world.settings() | ({"worker": {"concurrency": turns_at_once}} if turns_at_once else {})
            settings |= {"database_url": database_url} if database_url else {}
            settings |= extra or {}
            with self.running(settings, target, **layout) as running:
                world.webhook_port = running.app.port
                await world.burst(world.new_chats(self.scaled(50) * len(running.workers), 3))
                await world.one_by_one(world.new_chats(5))
                yield world, running


def _start(app: Installation, count: int) -> list[Program]:
    app.succeed("migrate")
    workers = [app.start("worker") for _ in range(count)]
    if app.command == REPLYQ:
        app.start("beat")
    app.start("gateway")
    if app.command == REPLYQ:
        until(lambda: app.sql(LIVE_WORKERS)[0][0] >= count, 60)
    return workers
