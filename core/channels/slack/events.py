"""What Slack's payloads mean."""

import re

from core.channels.commands import is_command
from core.channels.lookups import Lookups
from core.channels.payloads import Json, identifier, string
from core.channels.protocol import Delete, Edit, Event, FileRef, Message, Press
from core.channels.slack.api import Api
from core.channels.slack.text import mentions, message_text, readable

# Other subtypes are Slack's own notes: someone joined, the topic changed.
_SPOKEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
_FIRST_MENTION = re.compile(r"<@(\w+)")


def chat_of(payload: Json) -> str:
    """The chat that a payload belongs to, or "" if it is of no interest."""
    if payload.get("type") == "block_actions":
        return string((payload.get("channel") or {}).get("id"))
    if payload.get("type") == "event_callback" and payload["event"]["type"] in ("message", "app_mention"):
        return identifier(payload["event"]["channel"])
    return ""


def is_addressed(chat: str, message: Json, bot: str) -> bool:
    return (
        _is_direct(chat, message)
        or message.get("type") == "app_mention"
        or mentions(_markup(message), bot)
        or message.get("parent_user_id") == bot
        or is_command(message_text(_markup(message), bot))
    )


class Reader:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._lookups = Lookups()

    async def events(self, payload: Json) -> list[Event]:
        """The meaning of a webhook's body, or of a socket envelope's payload."""
        if not (chat := chat_of(payload)):
            return []
        if payload["type"] == "block_actions":
            return _presses(chat, payload)
        event = payload["event"]
        match event.get("subtype"):
            case "message_deleted":
                return [Delete(chat=chat, id=identifier(event["deleted_ts"]))]
            case "message_changed":
                changed = {"ts": event.get("previous_message", {}).get("ts"), **event["message"]}
                # A deleted message leaves a tombstone if it has replies.
                if changed.get("subtype") == "tombstone":
                    return [Delete(chat=chat, id=identifier(changed["ts"]))]
                return self.edit(chat, changed, await self._bot(payload))
        if _app(event) and _app(event) == payload.get("api_app_id"):
            return []
        # Editing a message that mentions the bot fires `app_mention` again.
        if event["type"] == "app_mention" and event.get("edited"):
            return self.edit(chat, event, await self._bot(payload))
        return await self.message(chat, event, await self._bot(payload))

    async def message(self, chat: str, message: Json, bot: str) -> list[Event]:
        """`ts` is the id, so `message`, `app_mention` and history all give the same message."""
        sender = message.get("user") or message.get("bot_id")
        if message.get("subtype") not in _SPOKEN or sender in (None, bot, "USLACKBOT"):
            return []
        ts, thread, markup = identifier(message["ts"]), string(message.get("thread_ts")), _markup(message)
        group, addressed = not _is_direct(chat, message), is_addressed(chat, message, bot)
        in_thread = thread not in ("", ts)
        quote = _shared_text(message)
        if in_thread and mentions(markup, bot) and not quote:
            quote = await self._topic(chat, thread, bot)
        said = Message(
            chat=chat,
            # In a channel each request gets a thread. In history, a direct message with replies names itself.
            thread=thread if in_thread else ts if group else "",
            id=ts,
            sender=identifier(sender),
            sender_name=await self._name(message) if group and (addressed or in_thread) else "",
            text=message_text(markup, bot),
            group=group,
            addressed=addressed,
            from_bot=bool(message.get("bot_id")),
            quote=quote,
            files=tuple(map(_file, message.get("files") or ())),
        )
        return [said]

    def edit(self, chat: str, message: Json, bot: str) -> list[Event]:
        # A link preview or a new reply also changes a message, but leaves it without `edited`.
        if not message.get("edited") or message.get("user") in (None, bot):
            return []
        edit = Edit(
            chat=chat,
            id=identifier(message["ts"]),
            sender=identifier(message["user"]),
            text=message_text(_markup(message), bot),
            version=float(message["edited"]["ts"]),
        )
        return [edit]

    async def bot_user(self) -> str:
        return string((await self._api.read("auth.test")).get("user_id"))

    def close(self) -> None:
        self._lookups.close()

    async def _bot(self, payload: Json) -> str:
        """The bot's user id, or "" if nothing tells it. Nearly every payload does, which saves a call."""
        for installation in payload.get("authorizations") or ():
            if installation.get("is_bot"):
                return identifier(installation["user_id"])
        if bot := await self._lookups.get(self.bot_user):
            return string(bot)
        event = payload["event"]
        first = _FIRST_MENTION.search(_markup(event)) if event["type"] == "app_mention" else None
        return first[1] if first else ""

    async def _name(self, message: Json) -> str:
        if message.get("bot_id"):
            return string(message.get("username") or (message.get("bot_profile") or {}).get("name"))
        return string(await self._lookups.glance(self._user_name, message["user"]))

    async def _user_name(self, user: str) -> str:
        found = (await self._api.read("users.info", user=user))["user"]
        return string(found.get("profile", {}).get("display_name") or found.get("real_name") or found["name"])

    async def _topic(self, chat: str, thread: str, bot: str) -> str:
        """The first message of a thread that the bot is called into."""
        markup = string(await self._lookups.get(self._root_markup, chat, thread))
        return "" if mentions(markup, bot) else readable(markup)

    async def _root_markup(self, chat: str, thread: str) -> str:
        page = await self._api.read("conversations.replies", channel=chat, ts=thread, limit=1)
        return _markup(page["messages"][0])


def _is_direct(chat: str, message: Json) -> bool:
    """History and `app_mention` give no `channel_type`."""
    return message.get("channel_type") == "im" or chat.startswith("D")


def _markup(message: Json) -> str:
    return string(message.get("text"))


def _app(message: Json) -> object:
    return message.get("bot_id") and (message.get("app_id") or (message.get("bot_profile") or {}).get("app_id"))


def _shared_text(message: Json) -> str:
    shared = (item for item in message.get("attachments") or () if item.get("is_share"))
    return "\n\n".join(readable(_markup(item)) for item in shared)


def _file(file: Json) -> FileRef:
    # Whoever shares a remote file chooses its address, and could name a file that only the bot may read.
    remote = file.get("is_external") or file.get("mode") == "external"
    return FileRef(
        ref="" if remote else string(file.get("url_private_download") or file.get("url_private")),
        name=string(file.get("name") or file.get("id")),
        media_type=string(file.get("mimetype")) or "application/octet-stream",
        size=int(file["size"]) if file.get("size") else None,
    )


def _presses(chat: str, payload: Json) -> list[Event]:
    sender = identifier(payload["user"]["id"])
    return [
        Press(chat=chat, id=identifier(action["action_ts"]), sender=sender, command=string(action["value"]))
        for action in payload["actions"]
        if action.get("value")
    ]
