"""Reading the JSON that a platform sends."""

from collections.abc import Iterator
from contextlib import contextmanager
from hmac import compare_digest
from typing import Any

from core.channels.protocol import Malformed

Json = dict[str, Any]


@contextmanager
def well_formed() -> Iterator[None]:
    """Turns a missing or mistyped field into `Malformed`."""
    try:
        yield
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise Malformed(f"the event has an unexpected shape ({type(error).__name__})") from None


def string(value: object) -> str:
    """An optional field as text."""
    if not isinstance(value, str | None):
        raise TypeError
    return value or ""


def identifier(value: object) -> str:
    if not (isinstance(value, str) and value and value.isprintable()):
        raise ValueError
    return value


def matches(given: object, secret: str) -> bool:
    """Compares in constant time."""
    return isinstance(given, str) and compare_digest(given.encode(errors="replace"), secret.encode())
