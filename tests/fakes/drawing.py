"""How a platform that takes standard Markdown draws it."""

import html
import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")
STYLES = {
    "strong_open": "bold",
    "link_open": "link",
    "fence": "code",
    "code_block": "code",
    "code_inline": "code",
    "table_open": "table",
}


@dataclass
class Drawing:
    text: str  # the source, with entities outside code blocks decoded and invisible characters gone
    markup: str  # the source outside code blocks, where the platform's own tags count
    styles: set[str]
    sections: int  # headings and rules
    tables: int
    images: int


def drawn(markdown, *, tables=True):
    blocks = PARSER.parse(markdown)
    kinds = [token.type for block in blocks for token in (block, *(block.children or ()))]
    code = {line for block in blocks if block.type in ("fence", "code_block") for line in range(*block.map)}
    lines = list(enumerate(re.split(r"\r\n?|\n", markdown)))
    text = "\n".join(line if number in code else decoded(line) for number, line in lines)
    return Drawing(
        text=text.replace("\u2060", ""),
        markup="\n".join(line for number, line in lines if number not in code),
        styles={STYLES[kind] for kind in kinds if kind in STYLES} - (set() if tables else {"table"}),
        sections=kinds.count("heading_open") + kinds.count("hr"),
        tables=kinds.count("table_open"),
        images=kinds.count("image"),
    )


def decoded(line):
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), line)
