"""The templates, and how they write numbers and times. Everything that they print is escaped."""

import json
import zlib
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2

from replyq.views import moment

STATIC = Path(__file__).parent / "static"


def duration(seconds: float) -> str:
    for unit, scale, least in (("d", 86400, 2), ("h", 3600, 1.5), ("min", 60, 1)):
        if seconds >= scale * least:
            return f"{seconds / scale:.0f} {unit}"
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{round(seconds, 1 if seconds < 10 else 0):g} s"


def age(seconds: float) -> str:
    return duration(max(int(seconds), 0))


def number(value: float) -> str:
    for suffix, scale in (("B", 1e9), ("M", 1e6)):
        if value >= scale:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:,.0f}"


def size(value: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if value >= scale:
            return f"{round(value / scale, 1):g} {unit}"
    return f"{value:.0f} B"


def dollars(value: float) -> str:
    return f"${value:,.4f}" if 0 < value < 0.01 else f"${value:,.2f}"


def counted(amount: int, one: str, many: str = "") -> str:
    return f"{amount:,} {one if amount == 1 else many or one + 's'}"


def words(code: str | None) -> str:
    return (code or "").replace("_", " ")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def readable(value: Any) -> str:
    """A text, or else JSON. A character that cannot be seen, or that turns text around, is spelled out."""
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False, indent=2)
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def as_datetime(value: float | datetime) -> datetime:
    return value if isinstance(value, datetime) else moment(value)


templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_FILTERS = (duration, age, number, size, dollars, counted, words, sentence, readable, as_datetime)
templates.filters.update({function.__name__: function for function in _FILTERS})
# In the files' addresses, so that no browser pairs new pages with an old style sheet.
templates.globals["edition"] = zlib.crc32(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir())))
