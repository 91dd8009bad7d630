"""Tries each part of an installation the way that replyq itself would use it."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

from config.errors import ReplyqError
from config.queues import TURNS, worker_command
from config.settings import Settings
from core.agents import Agents
from core.channels import open_channel
from core.errors import StoreDown
from core.flow.memory import Memory
from core.store import leases
from core.store.database import Database
from core.store.migrations import REVISIONS, open_store
from core.store.records import Lease

CHECK_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "note", "fail"]
    detail: str
    fix: str | None = None


class NotRunning(ReplyqError):
    """No fault before the first `replyq run`."""


@dataclass(frozen=True)
class Check:
    part: str
    name: str
    run: Callable[[], Awaitable[str]]
    fix: str


async def examine(
    settings: Settings, parts: Collection[str], report: Callable[[Finding], None]
) -> list[Finding]:
    """All checks run at once; each is reported as soon as those before it are."""
    doctor = Doctor(settings)
    running = [asyncio.create_task(_finding(check)) for check in doctor.checks() if check.part in parts]
    findings = []
    for task in running:
        findings.append(await task)
        report(findings[-1])
    await doctor.agents.close()
    return findings


async def _finding(check: Check) -> Finding:
    try:
        return Finding(check.name, "ok", await asyncio.wait_for(check.run(), CHECK_SECONDS))
    except NotRunning as error:
        return Finding(check.name, "note", str(error))
    except TimeoutError:
        detail = f"no answer within {CHECK_SECONDS} s"
    except ReplyqError as error:
        if isinstance(error, StoreDown) and check.part != "store":
            return Finding(check.name, "fail", "not tried, since the store is not available", "see `store`")
        detail = str(error)
    except Exception as error:  # its message could hold a URL, and that a password
        detail = f"it failed with {type(error).__name__}"
    return Finding(check.name, "fail", detail, check.fix)


class Doctor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.agents = Agents(settings)

    def checks(self) -> Iterator[Check]:
        settings = self.settings
        yield Check(
            "store", "store", self._store, "check database_url or data_dir, and that the database is up"
        )
        yield Check("broker", "broker", self._broker, "check broker_url, and that Redis is up")
        for queue in settings.queues:
            command = worker_command(queue)
            yield Check("workers", f"workers ({queue})", partial(self._workers, queue), f"start `{command}`")
        yield Check("this-worker", "this worker", self._this_worker, "start `replyq worker` on this host")
        yield Check("beat", "beat", self._beat, "start `replyq beat`, and a worker to take its ticks")
        yield Check("memory", "memory", self._memory, "run `replyq lessons rebuild`")
        for name, channel in settings.channels.items():
            fix = f"check the credentials of [channels.{name}]; see docs/channels/{channel.kind}.md"
            yield Check("channels", f"channel {name}", partial(self._channel, name), fix)
        for name in settings.agents:
            yield Check(
                "agents", f"agent {name}", partial(self._agent, name), f"check [agents.{name}] and its key"
            )
        for name in settings.tools:
            fix = f"check the command or url of [tools.{name}]"
            yield Check("tools", f"tools {name}", partial(self._tools, name), fix)

    @cached_property
    def _opening(self) -> asyncio.Task[Database]:
        return asyncio.create_task(asyncio.to_thread(open_store, self.settings))

    async def _alive(self, role: str) -> list[Lease]:
        return await (await self._opening).aread(leases.alive, role)

    def _absent(self, what: str) -> ReplyqError:
        return (
            ReplyqError(what) if self.settings.broker_url else NotRunning("not running; `replyq run` starts it")
        )

    async def _store(self) -> str:
        database = await self._opening
        await database.awrite(leases.hold, "doctor", "doctor", "doctor", 0, {})
        await database.awrite(leases.release, "doctor", "doctor")
        return f"{database.name} takes writes; schema {REVISIONS[-1]}"

    async def _broker(self) -> str:
        if self.settings.broker_url is None:
            return "in-process"
        from tasks.application import backlog, make_app

        waiting = await asyncio.to_thread(backlog, make_app(self.settings), TURNS)
        return f"Redis answers; {waiting} rings are waiting"

    async def _workers(self, queue: str) -> str:
        if serving := [lease for lease in await self._alive("worker") if queue in lease.detail["queues"]]:
            return f"{len(serving)} alive"
        raise self._absent("none is alive")

    async def _this_worker(self) -> str:
        if any(lease.id.startswith(f"{socket.gethostname()}:") for lease in await self._alive("worker")):
            return "alive"
        raise ReplyqError("no worker on this host is renewing its lease")

    async def _beat(self) -> str:
        if await self._alive("beat"):
            return "the sweep is running"
        raise self._absent("no sweep has run lately, so retries and takeovers wait")

    async def _memory(self) -> str:
        health = await asyncio.to_thread(Memory(self.settings, await self._opening).health)
        if health.status == "UNAVAILABLE":
            raise ReplyqError(f"{health.status}: {health.detail}")
        return f"{health.status}: {health.detail}"

    async def _channel(self, name: str) -> str:
        channel = open_channel(self.settings.channels[name])
        try:
            return await channel.check()
        finally:
            await channel.close()

    async def _agent(self, name: str) -> str:
        return await self.agents[name].check()

    async def _tools(self, name: str) -> str:
        return await self.agents.toolbox.check(name)
