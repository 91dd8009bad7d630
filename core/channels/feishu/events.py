"""What Feishu's events mean."""

import asyncio
from contextlib import suppress
from urllib.parse import quote

from core.channels.commands import as_command, is_command
from core.channels.feishu.api import Api, message_path
from core.channels.feishu.content import files_of, parsed, text_of
from core.channels.lookups import Lookups
from core.channels.payloads import Json, identifier, string, well_formed
from core.channels.protocol import Delete, Event, Malformed, Message, NotSent, Press


def chat_of(payload: Json) -> str:
    """The chat that an event belongs to, or "" if it is of no interest."""
    if "header" not in payload and payload["event"]["type"] == "message":
        raise Malformed("the event is of version 1.0; subscribe the app to im.message.receive_v1 (version 2.0)")
    match payload.get("header", {}).get("event_type"):
        case "im.message.receive_v1":
            return identifier(payload["event"]["message"]["chat_id"])
        case "im.message.recalled_v1":
            return identifier(payload["event"]["chat_id"])
        case "card.action.trigger":
            return identifier(payload["event"]["context"]["open_chat_id"])
    return ""


class Reader:
    def __init__(self, api: Api, app_id: str) -> None:
        self._api, self._app_id = api, app_id
        self._lookups = Lookups()
        self._own_id = ""

    async def events(self, payload: Json) -> list[Event]:
        """Raises `NotSent` if it cannot tell yet whether a message is for the bot, so that it comes again."""
        if not (chat := chat_of(payload)):
            return []
        header, event = payload["header"], payload["event"]
        if header["event_type"] == "im.message.receive_v1":
            return await self._message(chat, event["sender"], event["message"])
        if header["event_type"] == "im.message.recalled_v1":
            return [Delete(chat=chat, id=identifier(event["message_id"]))]
        if not (command := string((event["action"].get("value") or {}).get("command"))):
            return []
        sender = identifier(event["operator"]["open_id"])
        return [Press(chat=chat, id=identifier(header["event_id"]), sender=sender, command=command)]

    async def identity(self) -> Json:
        bot: Json = (await self._api.call("GET", "bot/v3/info")).get("bot", {})
        return bot

    async def own_id(self) -> str:
        """The bot's open id, or "" while Feishu has not told it."""
        self._own_id = self._own_id or string((await self._lookups.get(self.identity) or {}).get("open_id"))
        return self._own_id

    def close(self) -> None:
        self._lookups.close()

    async def _message(self, chat: str, sender: Json, message: Json) -> list[Event]:
        if (kind := string(message["message_type"])) == "system":
            return []
        message_id, person = identifier(message["message_id"]), identifier(sender["sender_id"]["open_id"])
        group = message.get("chat_type", "p2p") != "p2p"
        from_bot = sender.get("sender_type", "user") != "user"
        mentions = message.get("mentions") or ()
        # A topic is known by its first message, since a reply to that one is the way to post in it.
        thread = string(message.get("root_id") or message_id) if message.get("thread_id") else ""
        parent = string(message.get("parent_id"))
        bot, (parent_sender, parent_text), name = await asyncio.gather(
            self._bot(needed=bool(mentions) or from_bot, vital=group),
            self._parent(parent, vital=group and not mentions),
            self._name(person, needed=group and not from_bot),
        )
        if person == bot:
            return []
        names = {
            item["key"]: "" if item["id"].get("open_id") == bot else f"@{item['name']}" for item in mentions
        }
        content = parsed(message["content"])
        text = as_command(text_of(kind, content, names))
        mentioned = "" in names.values()
        replies_to_bot = parent_sender == self._app_id
        # Every message in a topic has the first one as its parent. That is news only when the bot is called in.
        quotes = mentioned or message.get("parent_id") != thread
        said = Message(
            chat=chat,
            thread=thread,
            id=message_id,
            sender=person,
            sender_name=name,
            text=text,
            group=group,
            addressed=not group or mentioned or replies_to_bot or is_command(text),
            from_bot=from_bot,
            quote=parent_text if quotes else "",
            files=files_of(message_id, kind, content),
        )
        return [said]

    async def _bot(self, *, needed: bool, vital: bool) -> str:
        if needed and not await self.own_id() and vital:
            raise NotSent("the bot's own id is not known yet")
        return self._own_id

    async def _parent(self, parent_id: str, *, vital: bool) -> tuple[str, str]:
        """The sender and the text of the message that is replied to."""
        look_up = self._lookups.require if vital else self._lookups.get
        return (parent_id and await look_up(self._stored_message, parent_id)) or ("", "")

    async def _stored_message(self, message_id: str) -> tuple[str, str]:
        as_sent = {"card_msg_content_type": "user_card_content"}
        message = (await self._api.call("GET", message_path(message_id), params=as_sent))["data"]["items"][0]
        return message["sender"]["id"], _quoted_text(message)

    async def _name(self, person: str, *, needed: bool) -> str:
        return string(await self._lookups.glance(self._user_name, person)) if needed else ""

    async def _user_name(self, person: str) -> str:
        found = await self._api.call("GET", f"contact/v3/users/{quote(person, safe='')}")
        return string(found["data"]["user"].get("name"))


def _quoted_text(message: Json) -> str:
    with suppress(Malformed), well_formed():
        names = {item["key"]: f"@{item['name']}" for item in message.get("mentions") or ()}
        if content := parsed(message["body"]["content"]):
            return text_of(message["msg_type"], content, names)
    return ""
