"""What a room's events mean."""

import contextlib
import html
import re
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import structlog

from core.channels.commands import as_command, is_command
from core.channels.matrix.api import Api
from core.channels.payloads import Json, well_formed
from core.channels.protocol import Ambiguous, Delete, Edit, Event, FileRef, Malformed, Message
from core.channels.refusals import Refusal

log = structlog.get_logger()

ENCRYPTED, MESSAGE, STICKER = "m.room.encrypted", "m.room.message", "m.sticker"
MEMBER, REDACTION = "m.room.member", "m.room.redaction"
TYPES = [ENCRYPTED, MEMBER, MESSAGE, REDACTION, STICKER]
MEDIA = ("m.image", "m.file", "m.audio", "m.video")
MEMBERS_SECONDS = 10  # with several gateways, a join may be pushed to another one
MOST_REMEMBERED = 1000

_PILL = re.compile(r"""<a href=["']https://matrix\.to/#/([^"'?<]++)[^<>]*+>([^<]++)</a>""")
_REPLY_FALLBACK = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n?")


def field(event: Any, *path: str) -> Any:
    """A nested value, or None. A homeserver checks almost nothing in an event's content."""
    for key in path:
        event = event.get(key) if isinstance(event, dict) else None
    return event


def string(event: Any, *path: str) -> str:
    value = field(event, *path)
    return value if isinstance(value, str) else ""


def membership(event: Any, user: str) -> str:
    """What this event makes of the user's place in the room, if it is about that."""
    about_user = field(event, "type") == MEMBER and field(event, "state_key") == user
    return string(event, "content", "membership") if about_user else ""


def _body(content: Any) -> str:
    body = string(content, "body")
    if string(content, "msgtype") in MEDIA and string(content, "filename") in ("", body):
        return ""  # it is the file's name, not a caption
    if field(content, "msgtype") == "m.location":
        return f"[location] {body} ({string(content, 'geo_uri')})"
    return _REPLY_FALLBACK.sub("", body) if field(content, "m.relates_to", "m.in_reply_to") else body


def _files(content: Json) -> tuple[FileRef, ...]:
    if string(content, "msgtype") not in MEDIA or not string(content, "url"):
        return ()
    name, size = string(content, "filename") or string(content, "body"), field(content, "info", "size")
    media_type = string(content, "info", "mimetype") or "application/octet-stream"
    return (FileRef(content["url"], name, media_type, size if isinstance(size, int) else None),)


class Translator:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._members: dict[str, tuple[float, Json]] = {}
        self._warned: set[tuple[str, str]] = set()

    def forget_members(self, room: str) -> None:
        self._members.pop(room, None)

    async def events(self, room: str, timeline: Iterable[Json]) -> list[Event]:
        """Raises only if trying again can help: an event that makes no sense is left out."""
        bot = await self._api.me()
        events = []
        for raw in timeline:
            try:
                with well_formed():
                    if event := await self._event(room, raw, bot):
                        events.append(event)
            except (Malformed, Refusal) as error:
                log.warning("skipped an unreadable Matrix event", room=room, error=str(error))
        return events

    async def _event(self, room: str, event: Json, bot: str) -> Event | None:
        kind, content = event["type"], event["content"]
        if kind == MEMBER:
            self.forget_members(room)
        if kind == REDACTION:
            target = string(event, "redacts") or string(content, "redacts")  # it moved in room version 11
            return Delete(chat=room, id=target) if target else None
        # A redacted event has no content left.
        if kind not in (MESSAGE, ENCRYPTED, STICKER) or event["sender"] == bot or not content:
            return None
        relation = string(content, "m.relates_to", "rel_type")
        if relation == "m.replace" and kind == MESSAGE:
            text, _ = self._text(content["m.new_content"], bot, await self._room_members(room))
            target, version = string(content, "m.relates_to", "event_id"), event["origin_server_ts"] / 1000
            return Edit(chat=room, id=target, sender=event["sender"], text=text, version=version)
        return None if relation in ("m.replace", "m.annotation") else await self._message(room, event, bot)

    async def _message(self, room: str, event: Json, bot: str) -> Message | None:
        content, sender = event["content"], event["sender"]
        members = await self._room_members(room)
        text, mentioned = self._text(content, bot, members)
        files = _files(content)
        encrypted = event["type"] == ENCRYPTED or isinstance(content.get("file"), dict)
        if not (text or files or mentioned or encrypted):
            return None
        relation = content.get("m.relates_to")
        quoted = await self._quoted(room, relation)
        group = len(members) > 2
        addressed = not group or mentioned or is_command(text) or field(quoted, "sender") == bot
        # The original of a streamed answer holds only its first words.
        latest = field(quoted, "unsigned", "m.relations", "m.replace", "content", "m.new_content")
        return Message(
            chat=room,
            thread=string(relation, "event_id") if field(relation, "rel_type") == "m.thread" else "",
            id=event["event_id"],
            sender=sender,
            sender_name=string(members, sender, "display_name") or sender,
            text=f"[sticker] {text}" if event["type"] == STICKER else text,
            group=group,
            addressed=addressed or (event["type"] == ENCRYPTED and self._first_warning(room, sender)),
            from_bot=content.get("msgtype") == "m.notice",
            quote=_body(latest or field(quoted, "content")),
            files=files,
            unreadable="encrypted" if encrypted else "",
        )

    def _text(self, content: Json, bot: str, members: Json) -> tuple[str, bool]:
        """The text without the bot's name, and whether the bot is mentioned."""
        text = _body(content).strip()
        markup = string(content, "formatted_body").rpartition("</mx-reply>")[2]
        pills = [html.unescape(name) for user, name in _PILL.findall(markup) if unquote(user) == bot]
        listed = field(content, "m.mentions", "user_ids")
        user_id = rf"{re.escape(bot)}(?![\w-]|[.:]\w)"
        if not (pills or (isinstance(listed, list) and bot in listed) or re.search(user_id, text)):
            return as_command(text), False
        # Clients write a mention into the plain text as a display name, an id, or a Markdown link.
        names = filter(None, (*pills[:1], string(members, bot, "display_name")))
        name = "|".join([user_id, *(rf"@?{re.escape(name)}(?!\w)" for name in names)])
        mention = rf"\[(?:{name})\]\(https://matrix\.to/[^)\s]{{1,300}}\)|{name}"
        text = re.sub(rf"\A(?:{mention})[:,]?|\s(?:{mention})\Z", "", text, count=1)
        return as_command(text.strip()), True

    def _first_warning(self, room: str, sender: str) -> bool:
        """Mentions are encrypted too, so in a group each person is told once, and not at every message."""
        first = (room, sender) not in self._warned
        if len(self._warned) >= MOST_REMEMBERED:
            self._warned.clear()
        self._warned.add((room, sender))
        return first

    async def _room_members(self, room: str) -> Json:
        expiry, members = self._members.get(room, (0, {}))
        if expiry <= time.monotonic():
            members = (await self._api.call("GET", "rooms", room, "joined_members"))["joined"]
            if len(self._members) >= MOST_REMEMBERED:
                self._members.clear()
            self._members[room] = time.monotonic() + MEMBERS_SECONDS, members
        return members

    async def _quoted(self, room: str, relation: Any) -> Json | None:
        target = string(relation, "m.in_reply_to", "event_id")
        if target.startswith("$") and target.isprintable() and len(target) <= 255:
            # The sender chose the id, so one that makes the homeserver fail must not stop the stream.
            with contextlib.suppress(Refusal, Ambiguous):
                if not relation.get("is_falling_back"):
                    return await self._api.call("GET", "rooms", room, "event", target)
        return None
