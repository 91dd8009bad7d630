"""The Discord channel: sending, looking up and downloading."""

import re
from collections.abc import Mapping
from itertools import chain

from yarl import URL

from config.channels.discord import DiscordSettings
from core.channels.discord.api import Api, snowflake
from core.channels.discord.events import attachments
from core.channels.discord.gateway import Gateway, reads_content
from core.channels.discord.receiver import Receiver
from core.channels.discord.render import DRAFT_MARK, render
from core.channels.payloads import Json
from core.channels.protocol import (
    REPEAT_LABEL,
    CannotKnow,
    Channel,
    Content,
    FileRef,
    Inbox,
    Part,
    Rejected,
    Unverified,
    Webhook,
)
from core.channels.refusals import Refusal

NO_PINGS = {"parse": [], "replied_user": False}
NO_LINK_PREVIEWS = 1 << 2  # Discord would fetch any URL that a model writes
ROW, BUTTON, GREY = 1, 2, 2
BUTTONS_IN_A_ROW = 5
CLOCK_SKEW = 10
REPLY_NEEDS_HISTORY = 160002
FILE_ORIGINS = (URL("https://cdn.discordapp.com"), URL("https://media.discordapp.net"))


class DiscordChannel(Channel):
    key_lifetime = 60  # Discord promises "a few minutes"
    draft_interval = 1.2
    typing_interval = 8.0

    def __init__(self, settings: DiscordSettings) -> None:
        self._api = Api(settings.api_url, settings.token.get_secret_value())
        self._gateway = Gateway(self._api)
        self._people = [person for person in chain(settings.admins, settings.allow) if person.isdigit()]
        self._user: Json = {}
        self._interactions = None
        if settings.mode == "webhook" and settings.public_key:
            from core.channels.discord.interactions import Interactions

            self._interactions = Interactions(settings.public_key)

    async def check(self) -> str:
        user = await self._me()
        who = f"{user['username']} ({user['id']})"
        return (
            who if await reads_content(self._api) else f"{who}; Message Content is off: DMs and mentions only"
        )

    async def listen(self, inbox: Inbox) -> None:
        await Receiver(self._api, self._gateway, inbox, (await self._me())["id"], self._people).run()

    async def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        if not self._interactions:
            raise Unverified("this channel is not in webhook mode")
        return self._interactions.read(headers, body)

    def render(self, markdown: str) -> list[Content]:
        return render(markdown)

    async def send(self, part: Part) -> str:
        body = _body(part) | {"nonce": part.key, "enforce_nonce": True, "flags": NO_LINK_PREVIEWS}
        if part.reply_to:
            reference = {"message_id": part.reply_to, "fail_if_not_exists": False}
            try:
                return await self._post(part, body | {"message_reference": reference})
            except Refusal as refusal:
                if refusal.code != REPLY_NEEDS_HISTORY:
                    raise
        return await self._post(part, body)

    async def edit(self, message_id: str, part: Part) -> None:
        path = f"/channels/{part.thread or part.chat}/messages/{message_id}"
        await self._api.call("PATCH", path, json=_body(part))

    async def find(self, part: Part, since: float) -> str | None:
        """History keeps no nonce, so a message is known by its time, what it replies to, and its text."""
        bot, channel, doubtful = (await self._me())["id"], part.thread or part.chat, False
        # Without the permission to read it, history is not refused but empty.
        if not await self._api.call("GET", f"/channels/{channel}/messages", params={"limit": 1}):
            raise CannotKnow("the bot cannot see the channel's history")
        async for page in self._api.history(channel, snowflake(since - CLOCK_SKEW)):
            for message in page:
                if message["author"]["id"] == bot and _looks_like(message, part):
                    if int(message["id"]) >= snowflake(since):
                        return str(message["id"])
                    doubtful = True
        if doubtful:
            raise CannotKnow("a message with the same text was sent just before")
        return None

    async def typing(self, chat: str, thread: str, reply_to: str, on: bool) -> None:
        if on:
            await self._api.call("POST", f"/channels/{thread or chat}/typing")

    async def download(self, file: FileRef, limit: int) -> bytes:
        # An attachment's URL is signed and expires, so the message is read again for a fresh one.
        channel, message_id, attachment = file.ref.split("/")
        message = await self._api.call("GET", f"/channels/{channel}/messages/{message_id}")
        url = next((found["url"] for found in attachments(message) if found["id"] == attachment), None)
        if not url:
            raise Rejected("the attachment was removed from its message")
        if not URL(url).absolute or URL(url).origin() not in (*FILE_ORIGINS, URL(self._api.url).origin()):
            raise Rejected("the attachment is not on one of Discord's hosts")
        return await self._api.http.download(url, limit)

    async def close(self) -> None:
        await self._api.http.close()

    async def _post(self, part: Part, body: Json) -> str:
        message = await self._api.call("POST", f"/channels/{part.thread or part.chat}/messages", json=body)
        return str(message["id"])

    async def _me(self) -> Json:
        self._user = self._user or await self._api.call("GET", "/users/@me")
        return self._user


def _body(part: Part) -> Json:
    text = part.content["text"].rstrip() + (DRAFT_MARK if part.draft else "")
    buttons = [
        {"type": BUTTON, "style": GREY, "label": button.label[:80], "custom_id": button.command}
        for button in part.buttons
    ]
    rows = [buttons[start : start + BUTTONS_IN_A_ROW] for start in range(0, len(buttons), BUTTONS_IN_A_ROW)]
    return {
        "content": f"{text}\n\n{REPEAT_LABEL}" if part.repeat else text,
        "components": [{"type": ROW, "components": row} for row in rows],
        "allowed_mentions": NO_PINGS,
    }


def _looks_like(message: Json, part: Part) -> bool:
    # A reply to a deleted message is posted without its reference.
    reference = (message.get("message_reference") or {}).get("message_id")
    if reference not in (part.reply_to, None):
        return False
    text: str = message["content"].removesuffix(REPEAT_LABEL)
    return text.endswith(DRAFT_MARK) or _gist(text) == _gist(part.content["text"])


def _gist(text: str) -> str:
    """Discord trims a message, and may drop invisible characters."""
    return re.sub(r"\W+", "", text) or text.strip()
