"""The gateway socket: heartbeats, resuming, and starting sessions within Discord's allowance."""

import asyncio
import json
import math
import random
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import aiohttp

from core.channels.discord.api import Api
from core.channels.http import CONNECT_SECONDS, proxy_for
from core.channels.payloads import Json
from core.channels.protocol import NotSent, RateLimited, Rejected

DISPATCH, HEARTBEAT, IDENTIFY, RESUME = 0, 1, 2, 6
RECONNECT, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 7, 9, 10, 11

INTENTS = 1 << 0 | 1 << 9 | 1 << 12  # GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES
MESSAGE_CONTENT = 1 << 15
MAY_READ_CONTENT = 1 << 18 | 1 << 19  # the application's flags, for a verified bot and for any other

FATAL = {
    4004: "the bot token is wrong",
    4010: "the shard is invalid",
    4011: "the bot is in too many servers for one connection",
    4012: "the API version is invalid",
    4013: "the intents are invalid",
    4014: "the Message Content intent is not allowed for this bot",
}
SESSION_ENDED = {4003, 4007, 4009, *FATAL}
KEEP_SESSION = 4000  # closing with 1000 or 1001 would end it

FATAL_PAUSE = 900
IDENTIFY_GAP = 5
# Discord resets the token of a bot that uses up its 1,000 identifies a day.
IDENTIFY_RESERVE, IDENTIFY_PLENTY = 100, 800


@dataclass(frozen=True, slots=True)
class Session:
    id: str
    url: str
    sequence: int


@dataclass(frozen=True, slots=True)
class Dispatch:
    name: str
    data: Any
    session: Session  # resuming with it replays what came after this event


async def reads_content(api: Api) -> bool:
    """Whether the Message Content intent is switched on. Asking for it when it is not is fatal."""
    application = await api.read("/applications/@me")
    return bool(application.get("flags", 0) & MAY_READ_CONTENT)


class Gateway:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._session: Session | None = None
        self._identified_at = self._refused_at = -math.inf
        self._refusal = ""
        # Heartbeats confirm only what is durable, so that Discord keeps the rest for a resume.
        self.committed: Session | None = None

    async def run(self, session: Session | None, deliver: Callable[[Dispatch], Awaitable[None]]) -> None:
        """Stays connected. Raises when a new session cannot be started."""
        if time.monotonic() < self._refused_at + FATAL_PAUSE:
            raise Rejected(self._refusal)
        self._session = self.committed = session
        pause = 0.0
        while True:
            resuming, began = self._session, time.monotonic()
            url, greeting = self._resume(resuming) if resuming else await self._identify()
            try:
                code = await self._connect(url, greeting, deliver)
            except (aiohttp.ClientError, OSError) as error:
                code = None
                if not resuming:
                    raise NotSent(f"could not reach Discord's gateway ({type(error).__name__})") from None
            if code in FATAL and not resuming:
                self._refused_at = time.monotonic()
                self._refusal = f"Discord closed the gateway: {FATAL[code]} (code {code})"
                raise Rejected(self._refusal)
            # A resume that got nowhere is tried a few times, as a new session cannot replay edits or presses.
            if code in SESSION_ENDED or (self._session is resuming and pause >= 4):
                self._session = None
            if time.monotonic() - began > 60:
                pause = 0
            await asyncio.sleep(pause)
            pause = min(2 * pause or 0.25, 30)

    def _resume(self, session: Session) -> tuple[str, Json]:
        data = {"token": self._api.token, "session_id": session.id, "seq": session.sequence}
        return session.url, {"op": RESUME, "d": data}

    async def _identify(self) -> tuple[str, Json]:
        gateway = await self._api.read("/gateway/bot")
        allowance = gateway["session_start_limit"]
        spare, refill = allowance["remaining"] - IDENTIFY_RESERVE, allowance["reset_after"] / 1000
        if spare <= 0:
            raise RateLimited(refill, whole_channel=True)
        # Discord does the counting, so what is left is spread over the day even by a process that keeps dying.
        spread = refill / spare if allowance["remaining"] < IDENTIFY_PLENTY else 0
        await asyncio.sleep(max(spread, self._identified_at + IDENTIFY_GAP - time.monotonic()))
        intents = INTENTS | (MESSAGE_CONTENT if await reads_content(self._api) else 0)
        self._identified_at = time.monotonic()
        properties = {"os": sys.platform, "browser": "replyq", "device": "replyq"}
        data = {"token": self._api.token, "intents": intents, "properties": properties}
        return gateway["url"], {"op": IDENTIFY, "d": data}

    async def _connect(
        self, url: str, greeting: Json, deliver: Callable[[Dispatch], Awaitable[None]]
    ) -> int | None:
        """One connection. Returns its close code, if Discord gave one."""
        async with asyncio.timeout(CONNECT_SECONDS):
            socket = await self._api.http.session.ws_connect(
                url,
                proxy=proxy_for(url),
                params={"v": 10, "encoding": "json"},
                autoclose=False,  # it would answer with 1000
                max_msg_size=64 << 20,  # a large server is described in one frame
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
        try:
            return await self._converse(socket, greeting, deliver)
        finally:
            await socket.close(code=KEEP_SESSION)

    async def _converse(
        self,
        socket: aiohttp.ClientWebSocketResponse,
        greeting: Json,
        deliver: Callable[[Dispatch], Awaitable[None]],
    ) -> int | None:
        interval, answered = 0.0, False  # until Hello, running out of time ends the connection
        next_beat = time.monotonic() + CONNECT_SECONDS
        while True:
            if time.monotonic() >= next_beat:
                if not answered:
                    return None
                await self._beat(socket)
                answered, next_beat = False, time.monotonic() + interval
            try:
                frame = await socket.receive(max(next_beat - time.monotonic(), 0.001))
            except TimeoutError:
                continue
            if frame.type is not aiohttp.WSMsgType.TEXT:
                return frame.data if frame.type is aiohttp.WSMsgType.CLOSE else None
            payload = json.loads(frame.data)
            operation, data = payload["op"], payload.get("d")
            if operation == DISPATCH:
                if payload["t"] == "READY":
                    self._session = Session(data["session_id"], data["resume_gateway_url"], 0)
                if self._session:
                    self._session = replace(self._session, sequence=payload["s"] or self._session.sequence)
                    await deliver(Dispatch(payload["t"], data, self._session))
            elif operation == HELLO:
                interval, answered = data["heartbeat_interval"] / 1000, True
                next_beat = time.monotonic() + interval * random.random()
                await socket.send_json(greeting)
            elif operation == HEARTBEAT_ACK:
                answered = True
            elif operation == HEARTBEAT:
                await self._beat(socket)
            elif operation in (RECONNECT, INVALID_SESSION):
                if operation == INVALID_SESSION and not data:
                    self._session = None
                return None

    async def _beat(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        done, current = self.committed, self._session
        sequence = done.sequence if done and current and done.id == current.id else None
        await socket.send_json({"op": HEARTBEAT, "d": sequence})
