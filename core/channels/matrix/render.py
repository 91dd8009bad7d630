"""Markdown as Matrix content: the source as plain text, and HTML beside it."""

import json
from html import escape

from markdown_it import MarkdownIt

from core.channels.markdown import split
from core.channels.payloads import Json
from core.channels.protocol import REPEAT_LABEL, Content

# An event is at most 65,536 bytes of JSON. The rest is for its envelope, its signatures and an edit's fallback.
ROOM = 56_000
FALLBACK_CHARACTERS = 500
HTML = "org.matrix.custom.html"

# Clients draw no image from the web, so one becomes a link. A link reference can be cut off from its uses.
_markdown = (
    MarkdownIt("commonmark", {"html": False, "breaks": True, "xhtmlOut": False})
    .enable(["table", "strikethrough"])
    .disable(["image", "reference"])
)


def render(markdown: str) -> list[Content]:
    return [_content(piece) for piece in split(markdown, ROOM, _size) if piece.strip()] or [_content("…")]


def message(content: Content, repeat: bool) -> Json:
    # With `m.mentions` present and empty, neither "@room" nor a name in the text notifies anyone.
    result = {"msgtype": "m.text", **content, "m.mentions": {}}
    if repeat:
        result["body"] = f"{content['body']}\n\n{REPEAT_LABEL}"
        if "formatted_body" in content:
            result["formatted_body"] = f"{content['formatted_body']}<p>{REPEAT_LABEL}</p>"
    return result


def replacement(event_id: str, new: Json) -> Json:
    return {
        "msgtype": "m.text",
        "body": "* " + new["body"][:FALLBACK_CHARACTERS],
        "m.mentions": {},
        "m.new_content": new,
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def _content(markdown: str) -> Content:
    html = _markdown.render(markdown).strip()
    if html == f"<p>{escape(markdown.strip(), quote=False)}</p>":
        return {"body": markdown}
    return {"body": markdown, "format": HTML, "formatted_body": html}


def _size(markdown: str) -> int:
    return len(json.dumps(_content(markdown), ensure_ascii=False).encode(errors="replace"))
