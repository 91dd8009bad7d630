"""The text and the files in a message's `content`."""

import json
import mimetypes
import re
from collections.abc import Iterator, Mapping

from core.channels.feishu.api import message_path
from core.channels.payloads import Json, identifier, string
from core.channels.protocol import FileRef

_PLACEHOLDER = re.compile(r"(@_user_\d+|@_all)( ?)")
_UNKNOWN_TYPE = "application/octet-stream"


def text_of(kind: str, content: Json, names: Mapping[str, str]) -> str:
    """`names` gives each mention's placeholder its text; a mention with an empty one is left out."""

    def mention(placeholder: re.Match[str]) -> str:
        name = "@all" if placeholder[1] == "@_all" else names.get(placeholder[1], placeholder[1])
        return name and name + placeholder[2]

    return _PLACEHOLDER.sub(mention, _text(kind, content)).strip()


def files_of(message_id: str, kind: str, content: Json) -> tuple[FileRef, ...]:
    return tuple(
        FileRef(f"{message_path(message_id, 'resources', identifier(key))}?type={store}", name, media_type)
        for key, store, name, media_type in _resources(kind, content)
    )


def parsed(content: object) -> Json:
    """A forwarded or recalled message has a plain remark in place of JSON."""
    result: Json = json.loads(text) if (text := string(content)).startswith("{") else {}
    return result


def _text(kind: str, content: Json) -> str:
    match kind:
        case "text":
            return string(content.get("text"))
        case "post":
            lines = ("".join(map(_inline, line)) for line in content.get("content") or ())
            return "\n".join([string(content.get("title")), *lines])
        case "interactive":
            return "\n".join(_card_texts(content))
        case "location":
            return f"[location: {content.get('name')} ({content.get('latitude')}, {content.get('longitude')})]"
        case "image" | "file" | "audio" | "media":
            return ""
    return f"[a {kind} message, which cannot be read]"


def _inline(element: Json) -> str:
    text = string(element.get("text"))
    match element.get("tag"):
        case "a" if element.get("href") not in (None, text):
            return f"[{text}]({element['href']})"
        case "at":
            who = string(element.get("user_id"))
            return who if _PLACEHOLDER.fullmatch(who) else f"@{element.get('user_name') or who}"
        case "code_block":
            return f"```{string(element.get('language')).lower()}\n{text.rstrip()}\n```"
        case "emotion":
            return f":{element.get('emoji_type')}:"
    return text


def _card_texts(node: object) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _card_texts(item)
    elif isinstance(node, dict) and node.get("tag") != "button":
        for key, value in node.items():
            if key in ("title", "content", "text") and isinstance(value, str):
                yield value
            elif key != "config":
                yield from _card_texts(value)


def _resources(kind: str, content: Json) -> Iterator[tuple[object, str, str, str]]:
    """Each file's key, store, name and media type."""
    name = string(content.get("file_name"))
    match kind:
        case "image" | "img":
            # Feishu does not tell an image's format; most are JPEG.
            yield content["image_key"], "image", "image", "image/jpeg"
        case "file":
            yield content["file_key"], "file", name or "file", mimetypes.guess_type(name)[0] or _UNKNOWN_TYPE
        case "audio":
            yield content["file_key"], "file", "voice.opus", "audio/ogg"
        case "media":
            yield content["file_key"], "file", name or "video.mp4", "video/mp4"
        case "post":
            for line in content.get("content") or ():
                for element in line:
                    yield from _resources(element.get("tag"), element)
            for file in content.get("files") or ():
                yield from _resources("file", file)
