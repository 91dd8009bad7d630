"""Telegram's updates as events."""

import re
from dataclasses import dataclass
from typing import Any

from core.channels.commands import is_command
from core.channels.payloads import Json, string, well_formed
from core.channels.protocol import Edit, Event, FileRef, Malformed, Message, Press

KINDS = ("message", "edited_message", "callback_query")

_COMMAND = re.compile(r"/(\w+)(?:@(\w+))?(?!\S)")
# An animation also has a `document`, so it comes first.
_FILES = {
    "animation": "video/mp4",
    "document": "application/octet-stream",
    "voice": "audio/ogg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
}
# Content with neither text nor a file to read, and the fields that describe it. A venue has a `location` too.
_DESCRIBED = {
    "sticker": ("emoji",),
    "venue": ("title", "address"),
    "location": ("latitude", "longitude"),
    "contact": ("first_name", "last_name", "phone_number"),
    "poll": ("question",),
    "dice": ("emoji", "value"),
    "checklist": ("title",),
    "game": ("title",),
    "story": (),
    "paid_media": (),
}


@dataclass(frozen=True, slots=True)
class Bot:
    id: str
    username: str

    def is_called(self, name: str) -> bool:
        return name.removeprefix("@").lower() == self.username.lower()


def number(update: Any) -> int:
    match update:
        case {"update_id": int(update_id)}:
            return update_id
    raise Malformed("an update needs an update_id")


def press_id(update: Any) -> str | None:
    match update:
        case {"callback_query": {"id": str(press)}} if press.isascii():
            return press
    return None


def is_from_group(update: Any) -> bool:
    match update:
        case {"message": {"chat": {"type": kind}}} | {"edited_message": {"chat": {"type": kind}}}:
            return bool(kind != "private")
    return False


def events(update: Any, bot: Bot | None) -> list[Event]:
    """`bot` is needed only in a group: all that is said in a private chat is for this bot."""
    update_id = number(update)
    bot = bot if is_from_group(update) else None
    event: Event | None = None
    with well_formed():
        if message := update.get("message"):
            event = _message(message, bot)
        elif message := update.get("edited_message"):
            event = _edit(message, bot, update_id)
        elif (query := update.get("callback_query")) and query.get("message") and query.get("data"):
            chat, sender = _id(query["message"]["chat"]["id"]), _id(query["from"]["id"])
            event = Press(chat=chat, id=str(query["id"]), sender=sender, command=string(query.get("data")))
    return [event] if event else []


def _message(message: Json, bot: Bot | None) -> Message | None:
    chat, message_id = _id(message["chat"]["id"]), _id(message["message_id"])
    text, addressed = _read(message, bot)
    files = _files(message)
    if text is None or not (text or files or addressed):
        return None
    replied = message.get("reply_to_message") or {}
    if "forum_topic_created" in replied:  # every message in a topic "replies" to this one
        replied = {}
    if bot and replied.get("from"):
        addressed = addressed or _id(replied["from"]["id"]) == bot.id
    sender = _sender(message)
    names = (string(sender.get(key)) for key in ("title", "first_name", "last_name"))
    return Message(
        chat=chat,
        thread=_id(message["message_thread_id"]) if message.get("is_topic_message") else "",
        id=message_id,
        sender=_id(sender["id"]),
        sender_name=" ".join(filter(None, names)),
        text=text,
        group=bot is not None,
        addressed=addressed or bot is None,
        from_bot=bool(sender.get("is_bot")),
        quote=string((message.get("quote") or {}).get("text")) or _text(replied, None)[0],
        files=files if files or is_command(text) else _files(replied),
        album=string(message.get("media_group_id")),
    )


def _edit(message: Json, bot: Bot | None, update_id: int) -> Edit | None:
    text, _ = _read(message, bot)
    if text is None or "location" in message:  # a live location "is edited" whenever it moves
        return None
    return Edit(
        chat=_id(message["chat"]["id"]),
        id=_id(message["message_id"]),
        sender=_id(_sender(message)["id"]),
        text=text,
        # Dates are whole seconds; within one, the update's id gives the order.
        version=int(_id(message.get("edit_date") or message["date"])) + update_id % 1_000_000 / 1_000_000,
    )


def _sender(message: Json) -> Json:
    """Anonymous admins and channels all share a stand-in `from`."""
    sender: Json = message.get("sender_chat") or message["from"]
    return sender


def _read(message: Json, bot: Bot | None) -> tuple[str | None, bool]:
    """The text, or None for another bot's command, and whether it calls on this bot."""
    text, mentioned = _text(message, bot)
    if not (command := _COMMAND.match(text)):
        return text, mentioned
    if "forward_origin" in message:  # someone else's words, and no order to the bot
        return f"[forwarded] {text}", mentioned
    name, target = command.groups()
    if bot and target and not bot.is_called(target):
        return None, False
    text = "/help" if name == "start" else f"/{name}{text[command.end() :]}"
    # A command that names no bot reaches every bot in the group, so only our own are taken as meant for us.
    return text, mentioned or bool(target) or is_command(f"/{name}")


def _text(message: Json, bot: Bot | None) -> tuple[str, bool]:
    """The text without mentions of the bot and with hidden links spelled out, and whether it had a mention."""
    text = string(message.get("text")) or string(message.get("caption"))
    if not (entities := message.get("entities") or message.get("caption_entities")):
        return text or _described(message), False
    units = text.encode("utf-16-le", "surrogatepass")

    def between(start: int, end: int | None = None) -> str:
        return units[2 * start : end and 2 * end].decode("utf-16-le", "surrogatepass")

    pieces, done, mentioned = [], 0, False
    for entity in entities:
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if not done <= start < end:
            continue
        if entity["type"] == "text_link":
            pieces.append(f"{between(done, end)} ({entity['url']})")
            done = end
        elif bot and (
            (entity["type"] == "mention" and bot.is_called(between(start, end)))
            or (entity["type"] == "text_mention" and _id(entity["user"]["id"]) == bot.id)
        ):
            pieces.append(between(done, start))
            done, mentioned = end + (between(end, end + 1) == " "), True
    text = "".join(pieces) + between(done)
    return text.strip() if mentioned else text, mentioned


def _described(message: Json) -> str:
    if rich := message.get("rich_message"):
        return "\n".join(map(_rich_text, rich["blocks"]))
    for kind, fields in _DESCRIBED.items():
        if content := message.get(kind):
            details = ", ".join(str(content[field]) for field in fields if content.get(field) is not None)
            return f"[{kind}: {details or 'cannot be read'}]"
    return ""


def _rich_text(node: Any, key: str = "text") -> str:
    if isinstance(node, dict):
        return "".join(_rich_text(value, key) for key, value in node.items())
    if isinstance(node, list) and key == "cells":
        return "\n".join(" | ".join(map(_rich_text, row)) for row in node)
    if isinstance(node, list):
        return ("" if key == "text" else "\n").join(map(_rich_text, node))
    return node if isinstance(node, str) and key == "text" else ""


def _files(message: Json) -> tuple[FileRef, ...]:
    if sizes := message.get("photo"):
        largest = max(sizes, key=lambda size: size["width"] * size["height"])
        return (_file(largest, "photo.jpg", "image/jpeg"),)
    for kind, media_type in _FILES.items():
        if file := message.get(kind):
            return (_file(file, kind, media_type),)
    return ()


def _file(file: Json, name: str, media_type: str) -> FileRef:
    return FileRef(
        ref=string(file.get("file_id")),
        name=string(file.get("file_name")) or name,
        media_type=string(file.get("mime_type")) or media_type,
        size=int(_id(file["file_size"])) if file.get("file_size") else None,
    )


def _id(value: Any) -> str:
    if not isinstance(value, int) or abs(value) >= 2**63:
        raise ValueError
    return str(value)
