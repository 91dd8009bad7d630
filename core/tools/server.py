"""One `[tools.NAME]`: an MCP server that a worker's turns share, started once and again if it dies."""

import asyncio
import json
import time
from functools import partial
from typing import Any

import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from config.tools import ToolServerSettings
from core.agents.protocol import Json, Turn
from core.errors import Failure
from core.rules.steps import Effect
from core.tools.connection import Connection, described
from core.tools.table import Binary, Output, Tool, Work

LISTING_SECONDS = 60
# With any other code a tool may have begun: the SDK also uses codes for a proxy's 504, or a garbled result.
REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


class Server:
    def __init__(self, name: str, settings: ToolServerSettings) -> None:
        self.name = name
        self.settings = settings
        self.connection: Connection | None = None
        self.closing: set[asyncio.Task[None]] = set()
        self.listing = asyncio.Lock()
        self.listed: list[Tool] | None = None
        self.stale_at = 0.0

    async def client(self) -> Client:
        if not (self.connection and self.connection.usable):
            self.disconnect()
            self.connection = Connection(self.settings, self.expire)
        try:
            return await self.connection.opened()
        except Failure as failure:
            raise self.unavailable(failure) from None

    def disconnect(self) -> None:
        if self.connection:
            task = asyncio.create_task(self.connection.close())
            self.closing.add(task)
            task.add_done_callback(self.closing.discard)
        self.connection = None
        self.expire()

    def expire(self) -> None:
        self.stale_at = 0

    async def tools(self) -> list[Tool]:
        if self.listed is not None and time.monotonic() < self.stale_at:
            return self.listed
        client = await self.client()
        async with self.listing:
            if self.listed is None or time.monotonic() >= self.stale_at:
                try:
                    self.listed = await self.fetch(client)
                except (MCPError, TimeoutError, ValueError) as error:
                    if self.listed is None:  # else it is busy or away, which a call will find out
                        self.disconnect()
                        raise self.unavailable(error) from None
                self.stale_at = time.monotonic() + LISTING_SECONDS
            return self.listed

    async def fetch(self, client: Client) -> list[Tool]:
        async with asyncio.timeout(self.settings.start_timeout):
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
        return list({listed.name: self.entry(listed) for page in pages for listed in page.tools}.values())

    def entry(self, listed: types.Tool) -> Tool:
        settings = self.settings
        read_only = listed.annotations and listed.annotations.read_only_hint
        effect = settings.effects.get(listed.name, "read" if read_only else "write")
        return Tool(
            own_name=listed.name,
            description=listed.description or "",
            schema=listed.input_schema | {"properties": listed.input_schema.get("properties") or {}},
            prepare=partial(self.prepare, listed.name, effect),
            effect=effect,
            server=self.name,
            needs_approval=settings.approve == "always" or (settings.approve == "writes" and effect != "read"),
            approvers=settings.approvers,
            output_chars=settings.output_chars,
        )

    async def prepare(self, tool: str, effect: Effect, turn: Turn, step: str, arguments: Json) -> Work:
        await self.client()  # a server that cannot start fails before any intent is recorded
        meta = {} if effect == "read" else {"replyq/idempotency-key": turn.key(step)}
        return partial(self.call, tool, effect, arguments, meta)

    async def call(self, tool: str, effect: Effect, arguments: Json, meta: Json) -> Output:
        try:
            return _output(await self.send(tool, arguments, meta))
        except (MCPError, ValueError, RuntimeError) as error:
            if _never_sent(error):
                raise self.unavailable(error) from None
            lost = isinstance(error, ConnectionClosedError | RequestTimeoutError)
            if isinstance(error, MCPError) and not lost and (effect == "read" or error.code in REFUSALS):
                return Output(
                    error.message, "invalid_arguments" if error.code == types.INVALID_PARAMS else "tool_error"
                )
            cause = "tool_timeout" if isinstance(error, RequestTimeoutError) else "tool_server_lost"
            if effect == "read":
                return Output(f"The tool's server gave no result: {described(error)}.", cause)
            raise Failure(cause, f"tools.{self.name}, during {tool}: {described(error)}") from None

    async def send(self, tool: str, arguments: Json, meta: Any, *, again: bool = True) -> types.CallToolResult:
        client = await self.client()
        try:
            # The session sends exactly one request; `Client.call_tool` may send several.
            return await client.session.call_tool(tool, arguments, self.settings.timeout, meta=meta or None)
        except SessionNotFoundError:  # the server was restarted, and turned the call away unread
            if self.connection and self.connection.client is client:
                self.disconnect()
            if not again:
                raise
        return await self.send(tool, arguments, meta, again=False)

    def unavailable(self, error: BaseException) -> Failure:
        return Failure("tool_server_unavailable", f"tools.{self.name}: {described(error)}", outcome="unsent")

    async def close(self) -> None:
        self.disconnect()
        await asyncio.gather(*self.closing)


def _never_sent(error: Exception) -> bool:
    if isinstance(error, SessionNotFoundError):
        return True
    # Resuming a broken response can fail to connect too, but the SDK words that differently.
    unreached = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
    return (
        unreached
        and isinstance(error, ConnectionClosedError)
        and error.message.startswith("HTTP request failed")
    )


def _output(result: types.CallToolResult) -> Output:
    texts, binary = [], []
    for part in result.content:
        match part:
            case (
                types.TextContent(text=text)
                | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
            ):
                texts.append(text)
            case types.ImageContent() | types.AudioContent():
                binary.append(Binary(part.mime_type, part.data))
            case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
                binary.append(Binary(blob.mime_type or "application/octet-stream", blob.blob))
            case _:
                texts.append(part.model_dump_json(by_alias=True, exclude_none=True))
    if not result.content and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Output("\n".join(texts), "tool_error" if result.is_error else None, binary)
