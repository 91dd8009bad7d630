"""The long connection: each event is committed, and then acknowledged.

Only the frame's schema comes from the SDK. Its client wants a thread and an event loop to itself.
"""

import asyncio
import json
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import structlog
from aiohttp import WSMsgType
from yarl import URL

from core.channels.feishu.api import Api
from core.channels.feishu.events import Reader, chat_of
from core.channels.payloads import well_formed
from core.channels.protocol import Inbox, Malformed, NotSent
from core.channels.sockets import ChatOrder, Socket, connect, together
from core.errors import needs_extra

with needs_extra("feishu"):
    from lark_channel.ws.pb import pbbp2_pb2  # type: ignore[import-untyped]

Frame: Any = pbbp2_pb2.Frame
CONTROL, DATA = 0, 1
# Feishu asks for a ping every two minutes. A shorter pause finds a dead socket before the second redelivery.
PING_SECONDS = 30
MAX_INCOMPLETE = 100

log = structlog.get_logger()


class LongConnection:
    def __init__(self, api: Api, reader: Reader, inbox: Inbox) -> None:
        self._api, self._reader, self._inbox = api, reader, inbox
        self._order = ChatOrder()
        self._incomplete: dict[str, dict[int, bytes]] = {}

    async def run(self) -> None:
        endpoint = await self._api.socket_endpoint()
        service = int(URL(endpoint["URL"]).query["service_id"])
        pause = min((endpoint.get("ClientConfig") or {}).get("PingInterval") or PING_SECONDS, PING_SECONDS)
        async with await connect(self._api.http, endpoint["URL"]) as socket, together() as tasks:
            tasks.create_task(_ping(socket, service, pause))
            with suppress(TimeoutError):
                # Each ping gets a pong, so a long silence means that the socket is dead.
                while (received := await socket.receive(3 * pause)).type is WSMsgType.BINARY:
                    frame = Frame.FromString(received.data)
                    if frame.method == DATA and (body := self._whole_body(frame)) is not None:
                        tasks.create_task(self._take(socket, frame, body))
            raise NotSent("the long connection was lost")

    def _whole_body(self, frame: Any) -> bytes | None:
        """A large event comes in several frames, in any order."""
        headers = {header.key: header.value for header in frame.headers}
        pieces = self._incomplete.pop(headers["message_id"], {})
        pieces[int(headers["seq"])] = frame.payload
        if len(pieces) >= int(headers["sum"]):
            return b"".join(pieces[number] for number in sorted(pieces))
        self._incomplete[headers["message_id"]] = pieces
        if len(self._incomplete) > MAX_INCOMPLETE:
            del self._incomplete[next(iter(self._incomplete))]
        return None

    async def _take(self, socket: Socket, frame: Any, body: bytes) -> None:
        status = HTTPStatus.OK
        try:
            await self._commit(body)
        except Malformed as error:
            log.warning("feishu_event_dropped", error=str(error))
        except NotSent as error:
            log.warning("feishu_event_deferred", error=str(error))
            status = HTTPStatus.INTERNAL_SERVER_ERROR
        frame.payload = json.dumps({"code": status}).encode()
        await _send(socket, frame)

    async def _commit(self, body: bytes) -> None:
        with well_formed():
            chat = chat_of(payload := json.loads(body))
        async with self._order.turn(chat):
            with well_formed():
                events = await self._reader.events(payload)
            if events:
                await self._inbox.commit(events)


async def _ping(socket: Socket, service: int, pause: float) -> None:
    ping = Frame(SeqID=0, LogID=0, service=service, method=CONTROL)
    ping.headers.add(key="type", value="ping")
    while True:
        await _send(socket, ping)
        await asyncio.sleep(pause)


async def _send(socket: Socket, frame: Any) -> None:
    # The reading side notices a closed socket, and Feishu sends again what was not acknowledged.
    with suppress(ConnectionError):
        await socket.send_bytes(frame.SerializeToString())
