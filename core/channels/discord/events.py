"""What Discord's events mean."""

import contextlib
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import structlog

from core.channels.commands import as_command, is_command
from core.channels.discord.api import Api
from core.channels.payloads import Json, well_formed
from core.channels.protocol import Delete, Edit, Event, FileRef, Malformed, Message, Press
from core.channels.refusals import Refusal

log = structlog.get_logger()

DIRECT = 1
THREADS = (10, 11, 12)
WRITTEN = (0, 19)  # a message and a reply; the other types are joins, pins and the like
PING, COMMAND, COMPONENT = 1, 2, 3
PONG, ANSWER, ACKNOWLEDGE = 1, 4, 6
EPHEMERAL = 1 << 6
MOST_PLACES = 50_000

_USER_MENTION = re.compile(r"<@!?(\d+)>")


@dataclass(frozen=True, slots=True)
class Place:
    """To Discord a thread is a channel. Here it is in its parent's chat, so that one binding covers both."""

    chat: str
    thread: str = ""
    group: bool = True
    guild: str = ""


def place_of(channel: Json) -> Place:
    guild = channel.get("guild_id", "")
    if channel["type"] in THREADS:
        return Place(channel["parent_id"], channel["id"], guild=guild)
    return Place(channel["id"], group=channel["type"] != DIRECT, guild=guild)


def presses(interaction: Json) -> list[Event]:
    if interaction["type"] != COMPONENT:
        return []
    user = interaction.get("user") or interaction["member"]["user"]
    chat, command = place_of(interaction["channel"]).chat, interaction["data"]["custom_id"]
    return [Press(chat=chat, id=interaction["id"], sender=user["id"], command=command)]


def response_to(interaction: Json) -> Json:
    if interaction["type"] == COMMAND:
        # Another program registered it for this application.
        hint = "This bot has no slash commands. Send it a message, or try `!help`."
        return {"type": ANSWER, "data": {"content": hint, "flags": EPHEMERAL}}
    return {"type": PONG if interaction["type"] == PING else ACKNOWLEDGE}


def attachments(message: Json) -> list[Json]:
    return [file for source in (message, *_forwarded(message)) for file in source.get("attachments", ())]


def _forwarded(message: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]


def _name(user: Json) -> str:
    return user.get("global_name") or user.get("username") or ""


class Translator:
    def __init__(self, api: Api, bot: str) -> None:
        self._api = api
        self._bot = bot
        self._places: dict[str, Place] = {}
        self._roles: dict[str, list[str]] = {}

    def learn(self, channel: Json) -> Place:
        if len(self._places) >= MOST_PLACES:
            self._places.clear()
        place = self._places[channel["id"]] = place_of(channel)
        return place

    async def events(self, name: str, data: Any) -> list[Event]:
        """Raises only if trying again can help: an event that makes no sense is left out."""
        try:
            with well_formed():
                return await self._events(name, data)
        except (Malformed, Refusal) as error:
            log.warning("skipped an unreadable Discord event", kind=name, error=str(error))
            return []

    async def _events(self, name: str, data: Json) -> list[Event]:
        match name:
            case "MESSAGE_CREATE" if self._is_written_by_others(data):
                return await self._message(data)
            # A link preview or a pin is an update too, but sets no time of edit.
            case "MESSAGE_UPDATE" if data.get("edited_timestamp") and self._is_written_by_others(data):
                place = await self._place(data)
                text = self._text(data, await self._own_roles(data, place))
                version = datetime.fromisoformat(data["edited_timestamp"]).timestamp()
                sender = data["author"]["id"]
                return [Edit(chat=place.chat, id=data["id"], sender=sender, text=text, version=version)]
            case "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK":
                chat = (await self._place(data)).chat
                return [Delete(chat=chat, id=deleted) for deleted in data.get("ids") or [data["id"]]]
            case "INTERACTION_CREATE":
                return presses(data)
            case "THREAD_CREATE":
                self.learn(data)
        return []

    def _is_written_by_others(self, message: Json) -> bool:
        return message["type"] in WRITTEN and message["author"]["id"] != self._bot

    async def _message(self, message: Json) -> list[Event]:
        place = await self._place(message)
        roles = await self._own_roles(message, place)
        text, author = self._text(message, roles), message["author"]
        quoted = message.get("referenced_message") or {}
        called = [*message.get("mentions", ()), quoted.get("author", {})]
        mentioned = bool(roles) or any(user.get("id") == self._bot for user in called)
        files = tuple(
            FileRef(
                f"{message['channel_id']}/{message['id']}/{file['id']}",
                file["filename"],
                file.get("content_type", "application/octet-stream").partition(";")[0],
                file.get("size"),
            )
            for file in attachments(message)
        )
        # Without the Message Content intent, what does not mention the bot arrives blank.
        if place.group and not (text or files or mentioned):
            return []
        return [
            Message(
                chat=place.chat,
                thread=place.thread,
                id=message["id"],
                sender=author["id"],
                sender_name=(message.get("member") or {}).get("nick") or _name(author),
                text=text,
                group=place.group,
                addressed=not place.group or mentioned or is_command(text),
                from_bot=bool(author.get("bot") or message.get("webhook_id")),
                quote=quoted.get("content", ""),
                files=files,
            )
        ]

    def _text(self, message: Json, own_roles: list[str]) -> str:
        text: str = message["content"]
        for target in (self._bot, f"!{self._bot}", *(f"&{role}" for role in own_roles)):
            text = text.replace(f"<@{target}> ", "").replace(f"<@{target}>", "")
        names = {user["id"]: "@" + _name(user) for user in message.get("mentions", ())}
        lines = [
            _USER_MENTION.sub(lambda mention: names.get(mention[1], mention[0]), text).strip(),
            # Labelled, so that a forwarded "/approve" is not taken for a command.
            *(f"[forwarded] {source.get('content', '')}" for source in _forwarded(message)),
            *(f"[sticker] {sticker['name']}" for sticker in message.get("sticker_items", ())),
        ]
        return as_command("\n".join(lines).strip())

    async def _place(self, event: Json) -> Place:
        channel, kind = event["channel_id"], event.get("channel_type")
        if place := self._places.get(channel):
            return place
        if kind is not None and kind not in THREADS:
            return place_of({"id": channel, "type": kind, "guild_id": event.get("guild_id", "")})
        return self.learn(await self._api.read(f"/channels/{channel}"))

    async def _own_roles(self, message: Json, place: Place) -> list[str]:
        """Typing a bot's name also offers the role that Discord made for it, and people pick that."""
        if not (mentioned := message.get("mention_roles")) or not place.guild:
            return []
        if place.guild not in self._roles:
            with contextlib.suppress(Refusal):
                roles = await self._api.read(f"/guilds/{place.guild}/roles")
                own = [role["id"] for role in roles if role.get("tags", {}).get("bot_id") == self._bot]
                self._roles[place.guild] = own
        return [role for role in self._roles.get(place.guild, ()) if role in mentioned]
