"""Text and JSON in the form that every database accepts."""

import hashlib
import json
import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def storable(text: str) -> str:
    """NUL and lone surrogates become U+FFFD."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def to_json(value: Any) -> str:
    return storable(_encode(value))


def digest(*parts: str) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).hexdigest()
