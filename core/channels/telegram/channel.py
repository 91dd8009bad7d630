"""One Telegram bot."""

import asyncio
import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import structlog

from config.channels.telegram import TelegramSettings
from core.channels.payloads import matches
from core.channels.protocol import (
    REPEAT_LABEL,
    Channel,
    ChannelError,
    Content,
    Event,
    FileRef,
    Inbox,
    Malformed,
    NotSent,
    Part,
    TooLarge,
    Unverified,
    Webhook,
)
from core.channels.telegram import updates
from core.channels.telegram.api import BotApi, Migrated, NotModified
from core.channels.telegram.render import render

POLL_SECONDS = 25
GLANCE_SECONDS = 5  # for calls that nothing should wait long for

log = structlog.get_logger()


class TelegramChannel(Channel):
    edits_drafts = False  # a send has no key, so a crash could leave a draft message that nobody can find

    def __init__(self, settings: TelegramSettings) -> None:
        self._settings = settings
        self._secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
        self._api = BotApi(settings.api_url, settings.token.get_secret_value())
        self._bot: updates.Bot | None = None

    async def check(self) -> str:
        return "@" + (await self._identify()).username

    async def listen(self, inbox: Inbox) -> None:
        if self._settings.mode == "poll":
            await self._poll(inbox)
        elif url := self._settings.webhook_url:
            await self._api.call(
                "setWebhook", url=url, secret_token=self._secret, allowed_updates=updates.KINDS
            )

    async def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        given = headers.get("x-telegram-bot-api-secret-token")
        if self._settings.mode != "webhook" or not matches(given, self._secret):
            raise Unverified("the secret token is wrong")
        try:
            update = json.loads(body)
        except (ValueError, RecursionError):
            raise Malformed("the body is not JSON") from None
        events = await self._events(update)
        if press := updates.press_id(update):
            return Webhook(events, {"method": "answerCallbackQuery", "callback_query_id": press})
        return Webhook(events)

    def render(self, markdown: str) -> list[Content]:
        return render(markdown)

    async def send(self, part: Part) -> str:
        message = _address(part.chat, part.thread) | _body(part)
        reply: dict[str, Any] = {}
        if (part.group or part.notice) and part.reply_to:
            reply["reply_parameters"] = {"message_id": int(part.reply_to), "allow_sending_without_reply": True}
        try:
            sent = await self._api.call("sendMessage", **message, **reply)
        except Migrated as migrated:
            # A supergroup numbers its messages anew, so the reply would land on a stranger's.
            sent = await self._api.call("sendMessage", **message | {"chat_id": migrated.chat_id})
        return str(sent["message_id"])

    async def edit(self, message_id: str, part: Part) -> None:
        with suppress(NotModified):
            await self._api.call(
                "editMessageText", **_address(part.chat), message_id=int(message_id), **_body(part)
            )

    async def preview(self, part: Part) -> None:
        if not part.group:
            await self._api.call(
                "sendMessageDraft",
                seconds=GLANCE_SECONDS,
                draft_id=zlib.crc32(part.key.encode()) // 2 or 1,
                **_address(part.chat, part.thread),
                **part.content,
            )

    async def typing(self, chat: str, thread: str, reply_to: str, on: bool) -> None:
        if on:
            await self._api.call(
                "sendChatAction", seconds=GLANCE_SECONDS, action="typing", **_address(chat, thread)
            )

    async def download(self, file: FileRef, limit: int) -> bytes:
        if (file.size or 0) > limit:
            raise TooLarge(f"the file is over {limit} bytes")
        return await self._api.download(file.ref, limit)

    async def close(self) -> None:
        await self._api.close()

    async def _identify(self) -> updates.Bot:
        me = await self._api.call("getMe", seconds=GLANCE_SECONDS)
        self._bot = updates.Bot(str(me["id"]), me["username"])
        return self._bot

    async def _poll(self, inbox: Inbox) -> None:
        # An offset confirms all before it, and Telegram remembers that. It is used once and never stored,
        # because after a quiet week update ids start again at random.
        confirm: dict[str, int] = {}
        while True:
            batch = await self._api.call(
                "getUpdates",
                seconds=POLL_SECONDS + 10,
                timeout=POLL_SECONDS,
                allowed_updates=updates.KINDS,
                **confirm,
            )
            events: list[Event] = []
            confirm = {}
            for update in batch:
                try:
                    confirm = {"offset": updates.number(update) + 1}
                    events += await self._events(update)
                except Malformed as error:
                    log.warning("skipped a Telegram update", error=str(error))
            if events:
                await inbox.commit(events)
            await asyncio.gather(*map(self._end_spinner, filter(None, map(updates.press_id, batch))))

    async def _events(self, update: Any) -> list[Event]:
        if updates.is_from_group(update) and not self._bot:
            try:
                await self._identify()
            except ChannelError as error:
                raise NotSent(f"a group message must wait until the bot knows its name: {error}") from None
        return updates.events(update, self._bot)

    async def _end_spinner(self, press: str) -> None:
        with suppress(ChannelError):
            await self._api.call("answerCallbackQuery", seconds=GLANCE_SECONDS, callback_query_id=press)


def _address(chat: str, thread: str = "") -> dict[str, Any]:
    # A scheduled message may name a public chat as "@name".
    address = {"chat_id": int(chat) if chat.removeprefix("-").isdecimal() else chat}
    return address | {"message_thread_id": int(thread) if thread.isdecimal() else thread} if thread else address


def _body(part: Part) -> dict[str, Any]:
    # A preview makes Telegram fetch a URL that the model chose, which could carry the chat's secrets away.
    body: dict[str, Any] = part.content | {"link_preview_options": {"is_disabled": True}}
    if part.repeat:
        body["text"] += f"\n\n{REPEAT_LABEL}"
    if part.buttons:
        row = [{"text": button.label, "callback_data": button.command} for button in part.buttons]
        body["reply_markup"] = {"inline_keyboard": [row]}
    return body
