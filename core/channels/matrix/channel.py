"""The Matrix channel: sending, looking up and downloading."""

import re
import uuid
from collections.abc import Mapping

from config.channels.matrix import MatrixSettings
from core.channels.matrix import render
from core.channels.matrix.api import Api
from core.channels.matrix.events import MESSAGE, field
from core.channels.matrix.push import Push
from core.channels.matrix.sync import Sync
from core.channels.payloads import Json
from core.channels.protocol import Channel, Content, FileRef, Inbox, Part, Rejected, Unverified, Webhook

KEY = "replyq.key"
CLOCK_SKEW = 600
TYPING_MILLISECONDS = 30_000

_MEDIA = re.compile(r"mxc://([A-Za-z0-9\[][A-Za-z0-9.:\[\]-]*/[A-Za-z0-9_-]+)")


class MatrixChannel(Channel):
    # The key is also the transaction id, but that holds for one device only, and for an application service
    # only until the homeserver restarts. A look-up is exact, so it always comes first.
    key_lifetime = 0
    # Every edit is an event, and Synapse allows a burst of 10, then one in 5 s.
    draft_interval = 3.0
    max_draft_edits = 15
    typing_interval = 20.0

    def __init__(self, settings: MatrixSettings) -> None:
        self._settings = settings
        self._api = Api(settings.api_url, settings.token.get_secret_value())
        self._push = None
        if settings.mode == "webhook" and settings.webhook_secret:
            self._push = Push(self._api, settings.webhook_secret.get_secret_value(), settings.accept_invites)

    async def check(self) -> str:
        return await self._api.me()

    async def listen(self, inbox: Inbox) -> None:
        if not self._push:
            await Sync(self._api, inbox, self._settings.accept_invites).run()

    async def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        if not self._push:
            raise Unverified("this channel is not in webhook mode")
        return await self._push.read(headers, body)

    def render(self, markdown: str) -> list[Content]:
        return render.render(markdown)

    async def send(self, part: Part) -> str:
        content = render.message(part.content, part.repeat) | {KEY: part.key}
        if part.thread:
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": part.reply_to or part.thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": part.thread, **fallback}
        elif (part.group or part.notice) and part.reply_to:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": part.reply_to}}
        return await self._put(part.chat, part.key, content)

    async def edit(self, message_id: str, part: Part) -> None:
        new = render.message(part.content, part.repeat)
        await self._put(part.chat, uuid.uuid4().hex, render.replacement(message_id, new))

    async def find(self, part: Part, since: float) -> str | None:
        bot = await self._api.me()
        async for page in self._api.history(part.chat, {"types": [MESSAGE], "senders": [bot]}, {"dir": "b"}):
            for event in page:
                if event["sender"] == bot and field(event, "content", KEY) == part.key:
                    return str(event["event_id"])
            if page and page[-1]["origin_server_ts"] / 1000 < since - CLOCK_SKEW:
                break
        return None

    async def typing(self, chat: str, thread: str, reply_to: str, on: bool) -> None:
        body = {"typing": on, "timeout": TYPING_MILLISECONDS}
        await self._api.call("PUT", "rooms", chat, "typing", await self._api.me(), json=body)

    async def download(self, file: FileRef, limit: int) -> bytes:
        # The sender chose this address. It only ever becomes a path on the bot's own homeserver.
        if not (media := _MEDIA.fullmatch(file.ref)):
            raise Rejected("the attachment has no valid mxc:// address")
        return await self._api.http.download(f"{self._api.url}/v1/media/download/{media[1]}", limit)

    async def close(self) -> None:
        await self._api.http.close()

    async def _put(self, room: str, transaction: str, content: Json) -> str:
        sent = await self._api.call("PUT", "rooms", room, "send", MESSAGE, transaction, json=content)
        return str(sent["event_id"])
