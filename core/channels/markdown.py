"""Fitting Markdown into a platform's messages."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING
from unicodedata import east_asian_width

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_FENCE = re.compile(r"^(?P<indent>[ \t]*)(?P<marks>`{3,}|~{3,})(?P<info>[^\n]*)\n?", re.MULTILINE)
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_BOUNDARIES = ("\n\n", "\n", ". ", "。", " ")  # the best first
_WIDEST_PADDING = 40  # so that one long cell does not lengthen every row


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def split(markdown: str, limit: int, size: Callable[[str], int] = len) -> list[str]:
    """Cuts Markdown into pieces whose `size` is at most `limit`, and none of which is over `limit` characters.

    Joined, the pieces give the text back, apart from the fences that close and reopen a code block at a cut. A
    piece can be blank, which platforms refuse to send. `size` may render the piece to measure it.
    """
    if len(markdown) <= limit and size(markdown) <= limit:
        return [markdown]
    return list(_Splitter(markdown, limit, size).pieces())


@dataclass(frozen=True, slots=True)
class _CodeBlock:
    start: int  # of the opening fence
    code_start: int
    code_end: int
    end: int  # of the closing fence
    opener: str
    closer: str


def _code_blocks(markdown: str) -> Iterator[_CodeBlock]:
    fences = _FENCE.finditer(markdown)
    for opening in fences:
        marks = opening["marks"]
        if marks[0] == "`" and "`" in opening["info"]:
            continue
        deepest = len(opening["indent"]) + 3
        closings = (
            fence.span()
            for fence in fences
            if fence["marks"].startswith(marks)
            and not fence["info"].strip()
            and len(fence["indent"]) <= deepest
        )
        code_end, end = next(closings, (len(markdown), len(markdown)))
        # In a list a fence is indented; four spaces at the start of a message would make it no fence at all.
        indent = opening["indent"][:3].replace("\t", " ")
        opener = f"{indent}{marks}{opening['info']}\n"
        yield _CodeBlock(opening.start(), opening.end(), code_end, end, opener, opening["indent"] + marks)


class _Splitter:
    def __init__(self, markdown: str, limit: int, size: Callable[[str], int]) -> None:
        self.text, self.limit, self.size = markdown, limit, size
        # Fences that would fill much of every piece are cut like any other text.
        self.blocks = [
            block for block in _code_blocks(markdown) if self.fits(4 * (block.opener + block.closer))
        ]

    def pieces(self) -> Iterator[str]:
        start = 0
        while start < len(self.text):
            end = self.cut(start)
            yield self.piece(start, end)
            start = end

    def fits(self, piece: str) -> bool:
        return len(piece) <= self.limit and self.size(piece) <= self.limit

    def cut(self, start: int) -> int:
        room = self.limit
        while True:
            end = self.boundary(start, start + room)
            piece = self.piece(start, end)
            measured = max(len(piece), self.size(piece))
            if measured <= self.limit or end == start + 1:
                return end
            room = max(1, (end - start) * min(self.limit * 100 // measured, 95) // 100)

    def boundary(self, start: int, latest: int) -> int:
        """The most natural place to cut in the second half of the room."""
        if latest >= len(self.text):
            return len(self.text)
        middle = (start + latest) // 2
        found = ((self.text.rfind(mark, middle, latest), len(mark)) for mark in _BOUNDARIES)
        end = next((at + length for at, length in found if at >= 0), latest)
        if block := self.block_at(end):
            if block.start > start and (block.start >= middle or end <= block.code_start):
                return block.start
            if end >= block.code_end > start + 1:
                return self.boundary(start, block.code_end - 1)
        return end

    def block_at(self, position: int) -> _CodeBlock | None:
        index = bisect_right(self.blocks, position - 1, key=lambda block: block.start) - 1
        return self.blocks[index] if index >= 0 and position < self.blocks[index].end else None

    def piece(self, start: int, end: int) -> str:
        piece = self.text[start:end]
        if block := self.block_at(end):
            piece += block.closer if piece.endswith("\n") else "\n" + block.closer
        return block.opener + piece if (block := self.block_at(start)) else piece


def tables_as_code(markdown: str) -> str:
    """Turns each table into a code block with aligned columns, for a platform that draws no tables."""
    if "|" not in markdown:
        return markdown
    lines = re.split(r"\r\n?|\n", markdown)
    spans = [token.map for token in _blocks().parse(markdown) if token.type == "table_open" and token.map]
    if not spans:
        return markdown
    result: list[str] = []
    done = 0
    for first, last in spans:
        result += lines[done:first] + _aligned(lines[first:last])
        done = last
    return "\n".join(result + lines[done:])


@cache
def _blocks() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")


def _aligned(table: list[str]) -> list[str]:
    """The source lines are used, since a parser drops the cells of a row that is longer than the header."""
    margin = table[1][: len(table[1]) - len(table[1].lstrip(" \t>"))]
    rows = [_cells(line.removeprefix(margin)) for line in (table[0], *table[2:])]
    widths: dict[int, int] = {}
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths.get(column, 1), min(_width(cell), _WIDEST_PADDING))
    lines = [
        " | ".join(cell + " " * (widths[column] - _width(cell)) for column, cell in enumerate(row)).rstrip()
        for row in rows
    ]
    lines.insert(1, "-+-".join("-" * width for width in widths.values()))
    fence = "`" * max([2, *map(len, re.findall("`+", "\n".join(lines)))]) + "`"
    return [margin + line for line in (fence, *lines, fence)]


def _cells(line: str) -> list[str]:
    cells = [cell.strip() for cell in _CELL_BORDER.split(line.strip().removeprefix("|"))]
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    # Emphasis around a whole cell would show as asterisks in code.
    return [re.sub(r"^(\*\*|`)([^*`]+)\1$", r"\2", cell).replace("\\|", "|") for cell in cells]


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
