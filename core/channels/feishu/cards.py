"""An answer as message cards, the one kind of message that draws Markdown and can be updated freely."""

import re

import orjson

from core.channels.markdown import split, tables_as_code
from core.channels.payloads import Json
from core.channels.prose import WORD_JOINER, outside_code
from core.channels.protocol import REPEAT_LABEL, Button, Content, Part

# A request holds 30 KB, counted after Feishu has expanded the card's styles.
LIMIT_BYTES = 20_000
# One table too many, and Feishu refuses the whole card.
MAX_TABLES = 3
SUMMARY_LENGTH = 80

_MENTION = re.compile(r"<(?=\s*(?:at|person)\b)", re.IGNORECASE)
_TAG = re.compile(r"<(?!https?://)(?=/?[a-z])", re.IGNORECASE)
_IMAGE = re.compile(r"!(?=\[)")
_TABLE_RULE = re.compile(r"^(?=.*\|)(?=.*-)[ \t>|:-]+\r?$", re.MULTILINE)


def render(markdown: str) -> list[Content]:
    if len(_TABLE_RULE.findall(markdown)) > MAX_TABLES:
        markdown = tables_as_code(markdown)
    return [{"markdown": _inert(piece)} for piece in split(markdown, LIMIT_BYTES, _size) if piece.strip()]


def card(part: Part) -> str:
    markdown = part.content["markdown"]
    elements: list[Json] = [{"tag": "markdown", "content": markdown}]
    if part.repeat:
        elements.append({"tag": "markdown", "content": REPEAT_LABEL})
    elements += map(_button, part.buttons)
    # Without a summary, notifications and the chat list show only that a card came.
    config = {"update_multi": True, "summary": {"content": " ".join(markdown[:SUMMARY_LENGTH].split())}}
    return orjson.dumps({"schema": "2.0", "config": config, "body": {"elements": elements}}).decode()


def _size(markdown: str) -> int:
    """The card travels as a JSON string inside JSON, so its text is escaped twice."""
    return len(orjson.dumps(orjson.dumps(_inert(markdown)).decode()))


def _inert(markdown: str) -> str:
    # What is left after the escaping is in code, as we read it. Feishu might read it otherwise.
    return _MENTION.sub("<" + WORD_JOINER, outside_code(markdown, _escaped))


def _escaped(text: str) -> str:
    """Tags stay text. Images become links, since Feishu refuses a card with one that it does not host."""
    return _IMAGE.sub("!" + WORD_JOINER, _TAG.sub("&#60;", text))


def _button(button: Button) -> Json:
    return {
        "tag": "button",
        "text": {"tag": "plain_text", "content": button.label},
        "behaviors": [{"type": "callback", "value": {"command": button.command}}],
    }
