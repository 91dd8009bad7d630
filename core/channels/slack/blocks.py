"""An answer as Block Kit messages."""

import html
import re
from urllib.parse import quote

from core.channels.markdown import split, tables_as_code
from core.channels.payloads import Json
from core.channels.prose import WORD_JOINER, outside_code, prose
from core.channels.protocol import REPEAT_LABEL, Button, Content, Part

# A `markdown` block holds 12,000 characters, and an unpublished limit on all blocks lies close to that.
LIMIT_BYTES = 11_000
# `chat.update` refuses a `text` over 4,000 bytes.
FALLBACK_BYTES = 3_900
# Slack may make blocks of each heading or rule and of the text after it, and a message holds 50 blocks.
SECTION_COST = LIMIT_BYTES // 22

_GROUPS = r"(?:channel|here|everyone|group|subteam)\b"
_MENTION = re.compile(rf"<(?=!{_GROUPS}|@\w)", re.IGNORECASE)
_BARE_MENTION = re.compile(rf"(?<![^\s*_~(>])@(?={_GROUPS})", re.IGNORECASE)
_MENTION_AS_LINK = re.compile(r"(\][(:]\s*+<?)\\?([!@])")
_SECTION = re.compile(r"^ {0,3}(?:#{1,6}\s|[-*_=][-*_= ]*$)|!\[", re.MULTILINE)


def render(markdown: str) -> list[Content]:
    pieces = split(tables_as_code(markdown), LIMIT_BYTES, _size)
    return [{"markdown": _without_pings(piece)} for piece in pieces if piece.strip()]


def message_body(part: Part) -> Json:
    """The fields that a post and an update share. Notifications and screen readers use `text`."""
    markdown = part.content["markdown"]
    text = _fallback(markdown)
    blocks: list[Json] = [{"type": "markdown", "text": markdown}]
    if part.repeat:
        text += f"\n{REPEAT_LABEL}"
        blocks.append({"type": "context", "elements": [{"type": "plain_text", "text": REPEAT_LABEL}]})
    if part.buttons:
        blocks.append({"type": "actions", "elements": [_button(button) for button in part.buttons]})
    return {"channel": part.chat, "text": text, "blocks": blocks}


def _size(markdown: str) -> int:
    # Capped, since `split` shortens a piece in proportion to its excess.
    sections = min(len(_SECTION.findall(prose(markdown))), 200)
    return len(_without_pings(markdown).encode()) + SECTION_COST * sections


def _without_pings(markdown: str) -> str:
    # What is left after the escaping is in code, as we read it. Slack might read it otherwise.
    return _MENTION.sub("<" + WORD_JOINER, outside_code(markdown, _escaped))


def _escaped(text: str) -> str:
    text = _MENTION_AS_LINK.sub(lambda link: link[1] + quote(link[2]), text)
    return _BARE_MENTION.sub("@" + WORD_JOINER, _MENTION.sub("&lt;", text))


def _fallback(markdown: str) -> str:
    # Code is not spared here, since the cut can leave it open.
    text = _BARE_MENTION.sub("@" + WORD_JOINER, html.escape(markdown.replace("&lt;", "<"), quote=False))
    if len(encoded := text.encode()) <= FALLBACK_BYTES:
        return text
    return re.sub(r"&\w*$", "", encoded[:FALLBACK_BYTES].decode(errors="ignore")) + "…"


def _button(button: Button) -> Json:
    label = {"type": "plain_text", "text": button.label[:75]}
    return {"type": "button", "action_id": button.command, "value": button.command, "text": label}
