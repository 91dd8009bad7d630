"""Facts that an event leaves out, such as a sender's name, fetched while its acknowledgement waits."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from core.channels.payloads import well_formed
from core.channels.protocol import ChannelError, Malformed, NotSent, Rejected

PATIENCE_SECONDS = 1  # platforms allow three for an acknowledgement
GLANCE_SECONDS = 0.05
KEEP_SECONDS = 600
KEEP_FAILURE_SECONDS = 5
CAPACITY = 2000

Fetch = Callable[..., Coroutine[Any, Any, Any]]


@dataclass(frozen=True, slots=True)
class _Lookup:
    task: asyncio.Task[Any]
    started: float
    earlier: Any  # the result of the look-up that this one renews

    @property
    def succeeded(self) -> bool:
        return self.task.done() and not isinstance(self.task.result(), ChannelError)

    @property
    def latest(self) -> Any:
        return self.task.result() if self.succeeded else self.earlier

    @property
    def is_stale(self) -> bool:
        failed = self.task.done() and not self.succeeded
        return time.monotonic() - self.started > (KEEP_FAILURE_SECONDS if failed else KEEP_SECONDS)

    async def wait(self, seconds: float) -> None:
        """Counted from the start, so that a call that hangs holds up one message and not each."""
        if not self.task.done():
            await asyncio.wait([self.task], timeout=self.started + seconds - time.monotonic())


class Lookups:
    """One call serves all who ask. A slow one goes on in the background, for those who ask later."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], _Lookup] = {}

    async def require(self, fetch: Fetch, *arguments: str) -> Any:
        """The result, or None if the platform refuses to tell. Raises `NotSent` if it may tell later."""
        lookup = self._lookup(fetch, arguments)
        await lookup.wait(PATIENCE_SECONDS)
        if not lookup.task.done():
            raise NotSent("a look-up took too long")
        if not lookup.succeeded:
            raise NotSent(f"a look-up failed: {lookup.task.result()}")
        return lookup.latest

    async def get(self, fetch: Fetch, *arguments: str) -> Any:
        """The result, or None if there is none in time."""
        try:
            return await self.require(fetch, *arguments)
        except NotSent:
            return None

    async def glance(self, fetch: Fetch, *arguments: str) -> Any:
        """For a nicety: the last result however old, else one that comes at once, else None."""
        lookup = self._lookup(fetch, arguments)
        if lookup.earlier is None:
            await lookup.wait(GLANCE_SECONDS)
        return lookup.latest

    def close(self) -> None:
        while self._known:
            self._known.popitem()[1].task.cancel()

    def _lookup(self, fetch: Fetch, arguments: tuple[str, ...]) -> _Lookup:
        lookup = self._known.pop(key := (fetch, *arguments), None)
        if lookup is None or lookup.is_stale:
            task = asyncio.create_task(_outcome(fetch, arguments))
            lookup = _Lookup(task, time.monotonic(), lookup and lookup.latest)
        self._known[key] = lookup
        if len(self._known) > CAPACITY:
            del self._known[next(iter(self._known))]
        return lookup


async def _outcome(fetch: Fetch, arguments: tuple[str, ...]) -> Any:
    try:
        # An odd response is no reason to drop the message that waits for it.
        with well_formed():
            return await fetch(*arguments)
    except (Rejected, Malformed):
        return None
    except ChannelError as error:
        return error
