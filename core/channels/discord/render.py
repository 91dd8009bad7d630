"""Markdown as Discord draws it: no tables, and code only between backticks."""

import re

from markdown_it import MarkdownIt

from core.channels.markdown import split, tables_as_code, utf16_length
from core.channels.protocol import REPEAT_LABEL, Content

DRAFT_MARK = " ▍"
ROOM = 2000 - len(REPEAT_LABEL) - 2 - len(DRAFT_MARK)

_OTHER_CODE = re.compile(r"^(?: {4}| {0,3}(?:\t|~~~))", re.MULTILINE)
_blocks = MarkdownIt("commonmark", {"html": False}).disable("inline")


def render(markdown: str) -> list[Content]:
    pieces = split(_code_in_backticks(tables_as_code(markdown)), ROOM, utf16_length)
    return [{"text": piece} for piece in pieces if piece.strip()] or [{"text": "…"}]


def _code_in_backticks(markdown: str) -> str:
    if not _OTHER_CODE.search(markdown):
        return markdown
    lines = re.split(r"\r\n?|\n", markdown)
    result: list[str] = []
    done = 0
    for token in _blocks.parse(markdown):
        is_code = token.type == "code_block" or token.markup.startswith("~")
        if is_code and token.map and token.level == 0 and "```" not in token.content:
            code = token.content.removesuffix("\n")
            result += [*lines[done : token.map[0]], f"```{token.info.strip()}", code, "```"]
            done = token.map[1]
    return "\n".join(result + lines[done:])
