from collections.abc import Mapping

from config.channels.slack import SlackSettings
from core.channels.payloads import Json, string, well_formed
from core.channels.protocol import (
    Ambiguous,
    CannotKnow,
    Channel,
    Content,
    FileRef,
    Inbox,
    Part,
    Unverified,
    Webhook,
)
from core.channels.refusals import Refusal
from core.channels.slack import blocks, webhook
from core.channels.slack.api import Api
from core.channels.slack.events import Reader
from core.channels.slack.history import CatchUp
from core.channels.slack.socket_mode import SocketMode

CLOCK_SKEW_SECONDS = 300


class SlackChannel(Channel):
    draft_interval = 1.5  # `chat.update` allows about 50 calls a minute
    typing_interval = 90.0  # a status lasts two minutes

    def __init__(self, settings: SlackSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._reader = Reader(self._api)

    async def check(self) -> str:
        identity = await self._api.read("auth.test")
        if self._settings.mode == "socket":
            await self._api.socket_url()
        return f"@{identity.get('user')} in {identity.get('team')}"

    async def listen(self, inbox: Inbox) -> None:
        catch_up = await CatchUp.prepare(self._api, self._reader, inbox)
        if self._settings.mode == "socket":
            await SocketMode(self._api, self._reader, inbox, catch_up).run()
        else:
            await catch_up.run()

    async def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        if self._settings.mode != "webhook" or not self._settings.signing_secret:
            raise Unverified("this channel takes no webhooks")
        webhook.verify(self._settings.signing_secret.get_secret_value(), headers, body)
        # A retry is read like any other call: the first try may never have arrived.
        with well_formed():
            payload = webhook.payload_of(body)
            if payload["type"] == "url_verification":
                return Webhook(response={"challenge": string(payload["challenge"])})
            return Webhook(await self._reader.events(payload))

    def render(self, markdown: str) -> list[Content]:
        return blocks.render(markdown)

    async def send(self, part: Part) -> str:
        body = blocks.message_body(part) | {
            "metadata": _metadata(part),
            # For a preview Slack would fetch any address that the model can be talked into writing.
            "unfurl_links": False,
            "unfurl_media": False,
        }
        if part.thread:
            body["thread_ts"] = part.thread
        if not (ts := (await self._api.write("chat.postMessage", body)).get("ts")):
            raise Ambiguous("Slack's response names no message")
        return str(ts)

    async def edit(self, message_id: str, part: Part) -> None:
        await self._api.write("chat.update", blocks.message_body(part) | {"ts": message_id})

    async def find(self, part: Part, since: float) -> str | None:
        form = {"channel": part.chat, "oldest": int(since) - CLOCK_SKEW_SECONDS, "include_all_metadata": "true"}
        try:
            if part.thread:
                try:
                    return await self._search("conversations.replies", form | {"ts": part.thread}, part)
                except Refusal as refusal:
                    # A reply to a thread that is gone lands in the chat itself.
                    if refusal.code != "thread_not_found":
                        raise
            return await self._search("conversations.history", form, part)
        except Refusal as refusal:
            raise CannotKnow(str(refusal)) from None

    async def typing(self, chat: str, thread: str, reply_to: str, on: bool) -> None:
        """Only a thread can show a status. Elsewhere the person's message gets a reaction."""
        if thread:
            status = {"channel_id": chat, "thread_ts": thread, "status": "is typing…" if on else ""}
            await self._api.write("assistant.threads.setStatus", status)
        elif reply_to:
            reaction = {"channel": chat, "timestamp": reply_to, "name": "eyes"}
            try:
                await self._api.write("reactions.add" if on else "reactions.remove", reaction)
            except Refusal as refusal:
                if refusal.code not in ("already_reacted", "no_reaction"):
                    raise

    async def download(self, file: FileRef, limit: int) -> bytes:
        return await self._api.download(file, limit)

    async def close(self) -> None:
        self._reader.close()
        await self._api.http.close()

    async def _search(self, method: str, form: Json, part: Part) -> str | None:
        async for message in self._api.pages(method, "messages", form):
            if (message.get("metadata") or {}).get("event_payload", {}).get("replyq_key") == part.key:
                return str(message["ts"])
        return None


def _metadata(part: Part) -> Json:
    """Slack has no idempotency key, but keeps this with the message, where `find` looks for it."""
    return {"event_type": "replyq_part", "event_payload": {"replyq_key": part.key}}
