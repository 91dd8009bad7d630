"""Makes a platform's event fit to store, whatever its parser let through."""

from dataclasses import fields, replace
from typing import Any, TypeVar

from core.channels.protocol import Event, FileRef
from core.text import storable

E = TypeVar("E", bound=Event | FileRef)

NAMES = ("chat", "thread", "id", "sender", "album")
LONGEST_NAME = 500
LONGEST = {"quote": 2000, "sender_name": 200, "name": 200}


def vetted(event: E) -> E:
    """Raises `ValueError` if a field is not what its platform documents."""
    changes: dict[str, Any] = {}
    for field in fields(event):
        value = getattr(event, field.name)
        if field.type is str:
            if not isinstance(value, str) or (field.name in NAMES and len(value) > LONGEST_NAME):
                raise ValueError(field.name)
            fit: Any = storable(value[: LONGEST.get(field.name)])
        elif field.name == "files":
            fit = tuple(map(vetted, value))
        elif field.name == "size":
            fit = value if isinstance(value, int) else None
        elif field.name == "version":
            if not (isinstance(value, int | float) and abs(value) < 2**63):
                raise ValueError(field.name)
            fit = value
        else:
            fit = bool(value)
        if fit != value:
            changes[field.name] = fit
    return replace(event, **changes) if changes else event
