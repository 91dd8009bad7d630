"""Socket Mode: each envelope is committed, and then acknowledged."""

import asyncio
import json
from contextlib import suppress

import structlog
from aiohttp import WSMsgType

from core.channels.payloads import Json, well_formed
from core.channels.protocol import ChannelError, Inbox, Malformed, NotSent
from core.channels.slack.api import Api
from core.channels.slack.events import Reader, chat_of
from core.channels.slack.history import CatchUp
from core.channels.sockets import ChatOrder, Socket, connect, together

HEARTBEAT_SECONDS = 20

log = structlog.get_logger()


class SocketMode:
    def __init__(self, api: Api, reader: Reader, inbox: Inbox, catch_up: CatchUp) -> None:
        self._api, self._reader, self._inbox, self._catch_up = api, reader, inbox, catch_up
        self._order = ChatOrder()
        self._open = 0

    async def run(self) -> None:
        """Raises as soon as no socket is open, so that the next run catches up on the gap."""
        # History is read once the socket is open, or a message could fall between the two.
        socket = await self._connect()
        async with together() as tasks:
            tasks.create_task(self._catch_up.run())
            await self._receive(tasks, socket)

    async def _connect(self) -> Socket:
        return await connect(self._api.http, await self._api.socket_url(), HEARTBEAT_SECONDS)

    async def _replace(self, tasks: asyncio.TaskGroup) -> None:
        await self._receive(tasks, await self._connect())

    async def _receive(self, tasks: asyncio.TaskGroup, socket: Socket) -> None:
        self._open += 1
        replaced = False
        async with socket:
            async for frame in socket:
                if frame.type is not WSMsgType.TEXT:
                    break
                envelope = json.loads(frame.data)
                if "envelope_id" in envelope:
                    tasks.create_task(self._take(socket, envelope))
                # Slack renews a connection every few hours, and gives notice so that two can overlap.
                elif envelope.get("type") == "disconnect" and not replaced:
                    replaced = True
                    tasks.create_task(self._replace(tasks))
        self._open -= 1
        if not self._open:
            raise NotSent("Slack closed the socket")

    async def _take(self, socket: Socket, envelope: Json) -> None:
        try:
            await self._commit(envelope.get("payload", {}))
        except Malformed as error:
            log.warning("slack_event_dropped", error=str(error))
        # Without the acknowledgement Slack sends the event again, as a duplicate.
        with suppress(ConnectionError):
            await socket.send_json({"envelope_id": envelope["envelope_id"]})

    async def _commit(self, payload: Json) -> None:
        with well_formed():
            chat = chat_of(payload)
        if not chat:
            return
        async with self._order.turn(chat):
            with well_formed():
                events = await self._reader.events(payload)
            if events:
                # If history is out of reach it is read later: better out of order than deaf until then.
                with suppress(ChannelError):
                    await self._catch_up.chat(chat)
                await self._inbox.commit(events)
