"""What the sockets that want an acknowledgement for each event have in common."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import aiohttp

from core.channels.http import CONNECT_SECONDS, Http, proxy_for
from core.channels.protocol import NotSent

Socket = aiohttp.ClientWebSocketResponse


async def connect(http: Http, url: str, heartbeat: float | None = None) -> Socket:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return await http.session.ws_connect(url, proxy=proxy_for(url), heartbeat=heartbeat)
    except (aiohttp.ClientError, TimeoutError) as error:
        # The error's text holds the URL, which holds a ticket.
        raise NotSent(f"could not open the socket ({type(error).__name__})") from None


@asynccontextmanager
async def together() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that raises its first error as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


class ChatOrder:
    """Lets events be handled side by side, but those of one chat in the order in which they came."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def turn(self, chat: str) -> asyncio.Lock:
        return self._locks.setdefault(chat, asyncio.Lock())
