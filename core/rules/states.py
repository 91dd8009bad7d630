"""The states of a request, and the moves between them."""

from typing import Literal

State = Literal["queued", "running", "waiting", "asking", "held", "failed", "answered", "stopped", "superseded"]

MOVES: dict[State, tuple[State, ...]] = {
    "queued": ("running", "stopped"),
    "running": ("answered", "waiting", "asking", "held", "failed", "stopped", "queued"),
    "waiting": ("running", "held", "stopped", "superseded"),
    "asking": ("queued", "held", "stopped"),
    "held": ("queued", "stopped"),
    "failed": ("queued",),
    "answered": (),
    "stopped": (),
    "superseded": (),
}

# Later messages wait behind these, and pass the rest.
IN_LINE: tuple[State, ...] = ("queued", "running", "waiting")
# These move on without anyone's help, if only by expiring.
LIVE: tuple[State, ...] = (*IN_LINE, "asking")
ENDED: tuple[State, ...] = ("failed", "answered", "stopped", "superseded")
