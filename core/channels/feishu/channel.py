from collections.abc import Mapping
from importlib import import_module

from config.channels.feishu import FeishuSettings
from core.channels.feishu import cards, webhook
from core.channels.feishu.api import Api, message_path
from core.channels.feishu.events import Reader
from core.channels.payloads import Json, string, well_formed
from core.channels.protocol import Channel, Content, FileRef, Inbox, Part, Unverified, Webhook
from core.channels.refusals import Refusal

_CANNOT_REPLY = {
    *(230011, 230110, 231003, 230050),  # the message was recalled or deleted, or is hidden from the bot
    *(230054, 230111),  # it is of a kind that takes no reply, or is set to self-destruct
    *(230019, 230071, 230072),  # its topic is gone, or it cannot have one
}


class FeishuChannel(Channel):
    key_lifetime = 3300  # a `uuid` holds for an hour
    typing_interval = 60.0  # the reaction stays until it is removed

    def __init__(self, settings: FeishuSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._reader = Reader(self._api, settings.app_id)
        self._reactions: dict[str, str] = {}  # by message

    async def check(self) -> str:
        self._require_extra()
        return string((await self._reader.identity()).get("app_name")) or self._settings.app_id

    async def listen(self, inbox: Inbox) -> None:
        """Nothing is caught up on: in both modes, Feishu sends an event again until it is acknowledged."""
        self._require_extra()
        if self._settings.mode == "socket":
            from core.channels.feishu.long_connection import LongConnection

            await LongConnection(self._api, self._reader, inbox).run()
        else:
            await self._reader.own_id()  # or the first mention would wait for it

    async def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        if self._settings.mode != "webhook":
            raise Unverified("this channel takes no webhooks")
        with well_formed():
            payload = webhook.verified_payload(self._settings, headers, body)
            if webhook.is_challenge(payload):
                return Webhook(response={"challenge": string(payload["challenge"])})
            return Webhook(await self._reader.events(payload))

    def render(self, markdown: str) -> list[Content]:
        return cards.render(markdown)

    async def send(self, part: Part) -> str:
        body = {"msg_type": "interactive", "content": cards.card(part), "uuid": part.key}
        # A refusal leaves the key unused, so the message can go to the next best place.
        for parent in _parents(part):
            try:
                reply = body | {"reply_in_thread": bool(part.thread)}
                return _id(await self._api.call("POST", message_path(parent, "reply"), json=reply))
            except Refusal as refusal:
                if refusal.code not in _CANNOT_REPLY:
                    raise
        to_chat = {"params": {"receive_id_type": "chat_id"}, "json": body | {"receive_id": part.chat}}
        return _id(await self._api.call("POST", "im/v1/messages", **to_chat))

    async def edit(self, message_id: str, part: Part) -> None:
        await self._api.call("PATCH", message_path(message_id), json={"content": cards.card(part)})

    async def typing(self, chat: str, thread: str, reply_to: str, on: bool) -> None:
        if on and reply_to and reply_to not in self._reactions:
            typing = {"reaction_type": {"emoji_type": "Typing"}}
            added = await self._api.call("POST", message_path(reply_to, "reactions"), json=typing)
            self._reactions[reply_to] = added["data"]["reaction_id"]
        elif not on and (reaction := self._reactions.pop(reply_to, None)):
            await self._api.call("DELETE", message_path(reply_to, "reactions", reaction))

    async def download(self, file: FileRef, limit: int) -> bytes:
        return await self._api.download(file.ref, limit)

    async def close(self) -> None:
        self._reader.close()
        await self._api.http.close()

    def _require_extra(self) -> None:
        """Only receiving needs the extra, so workers never pay for its import."""
        if self._settings.mode == "socket":
            import_module("core.channels.feishu.long_connection")
        elif self._settings.encrypt_key:
            import_module("core.channels.feishu.cipher")


def _parents(part: Part) -> list[str]:
    """The messages to reply to, the best first. In a direct chat a quote would be noise."""
    wanted = (part.reply_to, part.thread) if part.group or part.thread or part.notice else ()
    return [parent for parent in dict.fromkeys(wanted) if parent]


def _id(response: Json) -> str:
    return str(response["data"]["message_id"])
