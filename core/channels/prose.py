"""Changing Markdown's prose while its code stays fit to copy."""

import re
from collections.abc import Callable

# Invisible, and no place to break a line. It takes a mention apart where an escape would show.
WORD_JOINER = "\u2060"

_CODE = re.compile(
    r"^[ \t>]*+(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n.*?(?:^[ \t>]*+(?P=fence)[`~]*+[ \t\r]*+$|\Z)"
    r"|(?<![`\\])(?P<ticks>`++)[^\n]+?(?<!`)(?P=ticks)(?!`)",
    re.MULTILINE | re.DOTALL,
)


def outside_code(markdown: str, change: Callable[[str], str]) -> str:
    """Applies `change` to all but fenced blocks and code spans. A platform may draw the line elsewhere."""
    pieces: list[str] = []
    done = 0
    for code in _CODE.finditer(markdown):
        pieces += change(markdown[done : code.start()]), code[0]
        done = code.end()
    return "".join(pieces) + change(markdown[done:])


def prose(markdown: str) -> str:
    return _CODE.sub("", markdown)
