"""Markdown as Telegram's text and entities.

With entities, unlike with a `parse_mode`, no text can be a syntax error. Whatever looks like HTML stays text.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from core.channels.markdown import split, tables_as_code, utf16_length
from core.channels.prose import WORD_JOINER
from core.channels.protocol import REPEAT_LABEL, Content

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

ROOM = 4096 - len(f"\n\n{REPEAT_LABEL}")
MAX_ENTITIES = 100  # Telegram ignores the rest
MAX_NESTING = 40

_MARKUP = re.compile(r"[*_`\[<>#|~\\&@]|^(?:[ \t]|[-+=]|\d+[.)])", re.MULTILINE)
# Telegram refuses the whole message for a link that it dislikes, and a tg:// link can ping.
_WEB_LINK = re.compile(r"https?://(?:[a-z0-9-]+\.)+[a-z]{2,}(?::[1-9]\d{0,3})?(?:[/?#][!-~]*)?", re.IGNORECASE)
_URL_OR_MENTION = re.compile(
    r"(?<![^\s(])(https?://[a-z0-9.-]+\.[a-z]{2,}/[\w./@%-]*)|(?<![A-Za-z0-9])@(?=\w|\Z)"
)
_STYLES = {"strong": "bold", "heading": "bold", "em": "italic", "s": "strikethrough"}


def render(markdown: str) -> list[Content]:
    if utf16_length(markdown) <= ROOM and not _MARKUP.search(markdown) and markdown.strip():
        return [{"text": markdown}]
    convert = cache(_convert)
    pieces = split(tables_as_code(markdown), ROOM, lambda piece: _size(convert(piece)))
    return [convert(piece) for piece in pieces if piece.strip()] or [{"text": "…"}]


def _size(content: Content) -> int:
    return max(utf16_length(content["text"]), len(content.get("entities", ())) * ROOM // MAX_ENTITIES)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Link definitions would vanish from the text, so they are not parsed.
    return MarkdownIt("js-default", {"maxNesting": MAX_NESTING}).disable(["table", "reference"])


def _convert(markdown: str) -> Content:
    from markdown_it.tree import SyntaxTreeNode

    tokens = _parser().parse(markdown)
    writer = _Writer()
    # Past its limit the parser drops text, and emphasis alone can nest deeper than Python recurses.
    if all(node.level < MAX_NESTING - 1 for token in tokens for node in (token, *(token.children or ()))):
        writer.blocks(SyntaxTreeNode(tokens).children, "\n\n")
    if not (text := "".join(writer.pieces)).strip():
        return {"text": _defused(markdown)}
    return {"text": text, "entities": writer.entities} if writer.entities else {"text": text}


def _defused(text: str) -> str:
    """Telegram finds @names in any text but code. An invisible word joiner hides them."""
    return _URL_OR_MENTION.sub(lambda match: match[1] or "@" + WORD_JOINER, text)


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.entities: list[dict[str, Any]] = []
        self.length = 0
        self.last = " "
        self.margin = ""
        self.open: set[str] = set()

    def write(self, text: str) -> None:
        self.pieces.append(text)
        self.last = text[-1:] or self.last
        self.length += utf16_length(text)

    def prose(self, text: str) -> None:
        # What precedes a URL decides whether it is one, and so whether an @name in its path is safe.
        self.write(_defused((" " if self.last.isspace() else ".") + text)[1:])

    def mark(self, kind: str, start: int, **details: str) -> None:
        if self.length > start:
            self.entities.append({"type": kind, "offset": start, "length": self.length - start, **details})

    def blocks(self, nodes: Sequence["SyntaxTreeNode"], gap: str) -> None:
        for index, node in enumerate(nodes):
            if index:
                self.write(gap if node.type in ("fence", "code_block") else gap + self.margin)
            self.node(node)

    def inline(self, parent: "SyntaxTreeNode") -> None:
        for node in parent.children:
            self.node(node)

    def node(self, node: "SyntaxTreeNode") -> None:
        start = self.length
        match node.type:
            case "text" | "text_special":
                self.prose(node.content)
            case "softbreak" | "hardbreak":
                self.write("\n" + self.margin)
            case "hr":
                self.write("———")
            case "code_inline" if "link" in self.open:  # code in a link would cost the link
                self.prose(node.content)
            case "code_inline":
                self.write(node.content)
                self.mark("code", start)
            case "fence" | "code_block":
                self.code(node)
            case "bullet_list" | "ordered_list":
                self.blocks(node.children, "\n")
            case "list_item":
                self.item(node)
            case "blockquote":
                self.quote(node)
            case "link" | "image":
                self.link(node, str(node.attrs.get("href") or node.attrs.get("src") or ""))
            case _:
                self.inline(node)
                if style := _STYLES.get(node.type):
                    self.mark(style, start)

    def code(self, node: "SyntaxTreeNode") -> None:
        language = node.info.strip()
        if not re.fullmatch(r"[\w+#.-]{0,32}", language):  # more than a language: it is meant to be read
            self.prose(language + "\n")
            language = ""
        start = self.length
        self.write(node.content.removesuffix("\n"))
        self.mark("pre", start, **({"language": language} if language else {}))

    def item(self, node: "SyntaxTreeNode") -> None:
        self.write(f"{node.info}{node.markup} " if node.info else "• ")
        self.margin += "   "
        self.blocks(node.children, "\n")
        self.margin = self.margin[:-3]

    def quote(self, node: "SyntaxTreeNode") -> None:
        start, around = self.length, self.open
        self.open = around | {"quote"}
        self.blocks(node.children, "\n\n")
        self.open = around
        if "quote" not in around:  # Telegram's quotes do not nest
            self.mark("blockquote", start)

    def link(self, node: "SyntaxTreeNode", url: str) -> None:
        start, around = self.length, self.open
        self.open = around | {"link"}
        self.inline(node)
        self.open = around
        if self.length > start and "link" not in around and _WEB_LINK.fullmatch(url):
            self.mark("text_link", start, url=url)
        elif url and node.markup != "autolink":
            self.prose(f" ({_parser().normalizeLinkText(url)})")
