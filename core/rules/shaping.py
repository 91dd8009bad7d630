"""Fits a tool's output into a model's context without losing any of it."""

import re
from dataclasses import dataclass
from itertools import groupby

LINE = re.compile(r"[^\n]*\n|[^\n]+")
ERROR = re.compile(r"error|exception|fail|fatal|panic|traceback|denied", re.IGNORECASE)
FOLD = "[the line above, {} more times]\n"
FOLD_LIKE = "[the line above, "
FOLD_FROM = 3  # identical lines
# How far past the limit folding looks, so that the work is bounded however large the output is.
LOOKAHEAD = 8


@dataclass(frozen=True, slots=True)
class Shaped:
    text: str
    covers: int  # how many of the original's characters the text stands for; the rest is cut


def shape(original: str, limit: int, *, failed: bool = False) -> Shaped:
    """At most `limit` characters. Only identical neighbouring lines fold, and errors never do."""
    window = original[: limit * LOOKAHEAD]
    if failed or FOLD_LIKE in window:  # a fold could not be told from the output's own words
        return Shaped(original[:limit], min(limit, len(original)))
    pieces: list[str] = []
    room, covers = limit, 0
    for line, same in groupby(LINE.findall(window)):
        count = len(list(same))
        run = line * count
        folded = line + FOLD.format(count - 1) if count >= FOLD_FROM and not ERROR.search(line) else run
        piece = min(run, folded, key=len)
        if len(piece) > room:
            return Shaped("".join(pieces) + run[:room], covers + room)
        pieces.append(piece)
        room -= len(piece)
        covers += len(run)
    return Shaped("".join(pieces), covers)
