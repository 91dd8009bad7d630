"""Runs each channel's listener on one gateway at a time, and takes over from one that has died."""

import asyncio
import contextlib
import time
from collections.abc import Mapping, Sequence

import structlog

from config.errors import ReplyqError
from core.channels.protocol import Channel, Event, RateLimited
from core.errors import StoreDown
from core.flow.intake import Intake
from core.flow.lease import BEATS_PER_LEASE, process_name
from core.store import leases

LONGEST_PAUSE = 30

log = structlog.get_logger()


class Receiver:
    """A channel's `Inbox`."""

    def __init__(self, intake: Intake, name: str, channel: Channel) -> None:
        self._intake = intake
        self._database = intake.database
        self._name = name
        self._channel = channel
        self._holder = process_name()
        self._error: str | None = None

    async def cursors(self) -> dict[str, str]:
        return await self._database.aread(leases.load_cursors, self._name)

    async def commit(self, events: Sequence[Event], cursors: Mapping[str, str] | None = None) -> None:
        await self._intake.receive(self._name, events)
        if cursors:
            await self._database.awrite(leases.save_cursors, self._name, self._holder, cursors)
        self._error = None

    async def run(self) -> None:
        lease, seconds = leases.receiver(self._name), self._intake.settings.worker.lease
        listener: asyncio.Task[None] | None = None
        held_until = 0.0
        try:
            while True:
                with contextlib.suppress(StoreDown):
                    asked_at, detail = time.monotonic(), {"error": self._error}
                    held = await self._database.awrite(
                        leases.hold, lease, "receiver", self._holder, seconds, detail
                    )
                    held_until = asked_at + seconds if held else 0
                if time.monotonic() < held_until:
                    listener = listener or asyncio.create_task(self._listen())
                elif listener:
                    await _cancel(listener)
                    listener = None
                await asyncio.sleep(seconds / BEATS_PER_LEASE)
        finally:
            if listener:
                await _cancel(listener)
                with contextlib.suppress(StoreDown):
                    await self._database.awrite(leases.release, lease, self._holder)

    async def _listen(self) -> None:
        pause = 0.5
        while True:
            began = time.monotonic()
            # An error stands in the channel's health until a try has lasted a while.
            recovered = asyncio.get_running_loop().call_later(10, setattr, self, "_error", None)
            try:
                await self._channel.listen(self)
                self._error = None
                return
            except Exception as error:
                known = isinstance(error, ReplyqError)
                self._error = str(error) if known else type(error).__name__
                log.warning("receiver_failed", channel=self._name, cause=self._error, exc_info=not known)
                pause = 0.5 if time.monotonic() - began > LONGEST_PAUSE else min(pause * 2, LONGEST_PAUSE)
                wait = error.retry_after if isinstance(error, RateLimited) else 0
            finally:
                recovered.cancel()
            await asyncio.sleep(max(pause, wait))


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task], timeout=5)
