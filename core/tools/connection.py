"""One MCP session, over stdio or streamable HTTP, from its start to its end."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from config.tools import ToolServerSettings
from core.errors import Failure
from core.processes import clean_environment, tethered

CONNECT_SECONDS = 10
EVENT_BYTES = 200_000_000
# A call on a connection that the server is just closing would have an unknown outcome, so idle ones go early.
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=1)


class Connection:
    """Has a task of its own, since many turns share the SDK's client and one task must enter and leave it."""

    def __init__(self, settings: ToolServerSettings, on_new_tools: Callable[[], None]) -> None:
        self.settings = settings
        self.on_new_tools = on_new_tools
        self.pipe_open: Callable[[], bool] = lambda: True
        self.leave = asyncio.Event()
        self.client: Client | None = None
        self.error: BaseException | None = None
        self.status = 0  # of the last HTTP response, which the SDK's errors leave out
        self.settled = asyncio.Event()
        self.task = asyncio.create_task(self.hold())

    @property
    def usable(self) -> bool:
        """It is starting, or up."""
        return not (self.error or self.leave.is_set() or self.task.done()) and self.pipe_open()

    async def opened(self) -> Client:
        await self.settled.wait()
        if self.client:
            return self.client
        why = f"it answered HTTP {self.status}; check url and headers" if self.status >= 300 else ""
        raise Failure("tool_server_unavailable", why or described(self.error), outcome="unsent")

    async def hold(self) -> None:
        client = Client(
            self.over_http() if self.settings.url else self.over_stdio(),
            client_info=types.Implementation(name="replyq", version=version("replyq")),
            message_handler=self.on_message,
            cache=None,
            validate_tool_results=False,  # a call that has had its effect must not then look like a failure
        )
        try:
            async with asyncio.timeout(self.settings.start_timeout) as starting, client:
                starting.reschedule(None)
                self.client = client
                self.settled.set()
                await self.leave.wait()
        except Exception as error:
            self.error = error
        finally:
            self.client = None
            self.settled.set()

    async def on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.on_new_tools()

    async def on_response(self, response: httpx2.Response) -> None:
        self.status = response.status_code

    @asynccontextmanager
    async def over_stdio(self) -> AsyncIterator[Any]:
        environment = clean_environment(self.settings.env)
        program, *arguments = tethered(self.settings.command or (), environment, self.settings.cwd)
        server = StdioServerParameters(command=program, args=arguments, env=environment, cwd=self.settings.cwd)
        # Celery replaces `sys.stderr` with an object that has no file descriptor.
        streams: Any
        async with stdio_client(server, errlog=sys.__stderr__ or sys.stderr) as streams:
            self.pipe_open = lambda: bool(streams[0].statistics().open_send_streams)
            yield streams

    @asynccontextmanager
    async def over_http(self) -> AsyncIterator[Any]:
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        async with (
            httpx2.AsyncClient(
                headers=self.settings.plain_headers,
                timeout=timeout,
                limits=LIMITS,
                event_hooks={"response": [self.on_response]},
            ) as http,
            streamable_http_client(
                self.settings.url or "",
                http_client=http,
                max_sse_event_size=EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def close(self) -> None:
        self.leave.set()
        if not self.settled.is_set():
            self.task.cancel()
        await asyncio.wait([self.task])


def described(error: BaseException | None) -> str:
    """Without the error's own text, which can hold a URL, a header or a tool's arguments."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case Failure():
            return error.detail
        case TimeoutError() | RequestTimeoutError():
            return "it did not answer in time"
        case ConnectionClosedError() if error.__cause__:
            return f"the connection failed ({type(error.__cause__).__name__})"
        case ConnectionClosedError() | None:
            return "it closed the connection"
        case MCPError():
            return f"it answered with an error (code {error.code})"
    return type(error).__name__
