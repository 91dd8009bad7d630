"""Facts that an event leaves out, such as a sender's name, fetched while its acknowledgement waits."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from core.channels.protocol import ChannelError, NotSent, Rejected

PATIENCE_SECONDS = 1  # platforms allow three for an acknowledgement
KEEP_SECONDS = 600
KEEP_FAILURE_SECONDS = 5
CAPACITY = 2000

Fetch = Callable[..., Coroutine[Any, Any, Any]]


@dataclass(frozen=True, slots=True)
class _Lookup:
    task: asyncio.Task[Any]
    started: float

    def is_stale(self, now: float) -> bool:
        failed = self.task.done() and isinstance(self.task.result(), ChannelError)
        return now - self.started > (KEEP_FAILURE_SECONDS if failed else KEEP_SECONDS)


class Lookups:
    """One call serves all who ask. A slow one goes on in the background, for those who ask later."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], _Lookup] = {}

    async def require(self, fetch: Fetch, *arguments: str) -> Any:
        """The result, or None if the platform refuses to tell. Raises `NotSent` if it may tell later."""
        now = time.monotonic()
        lookup = self._known.pop(key := (fetch, *arguments), None)
        if lookup is None or lookup.is_stale(now):
            lookup = _Lookup(asyncio.create_task(_outcome(fetch, arguments)), now)
        self._known[key] = lookup
        if len(self._known) > CAPACITY:
            del self._known[next(iter(self._known))]
        if not lookup.task.done():
            await asyncio.wait([lookup.task], timeout=lookup.started + PATIENCE_SECONDS - now)
        if not lookup.task.done():
            raise NotSent("a look-up took too long")
        if isinstance(outcome := lookup.task.result(), ChannelError):
            raise NotSent(f"a look-up failed: {outcome}")
        return outcome

    async def get(self, fetch: Fetch, *arguments: str) -> Any:
        """The result, or None if there is none in time."""
        try:
            return await self.require(fetch, *arguments)
        except NotSent:
            return None

    def close(self) -> None:
        while self._known:
            self._known.popitem()[1].task.cancel()


async def _outcome(fetch: Fetch, arguments: tuple[str, ...]) -> Any:
    try:
        return await fetch(*arguments)
    except Rejected:
        return None
    except ChannelError as error:
        return error
