"""A request with what an operator needs in order to decide on it."""

from dataclasses import dataclass

from core.store import search
from core.store.database import Connection
from core.store.requests import Found
from replyq import views
from replyq.timeline import REASONS
from replyq.views import Event, RequestDetail


@dataclass(frozen=True)
class Card:
    request: RequestDetail
    send_error: str | None

    @classmethod
    def of(cls, found: Found) -> "Card":
        errors = [message.error for message in found.outgoing if message.state != "sent" and message.error]
        return cls(views.detail(found), errors[-1] if errors else None)

    @property
    def why(self) -> str:
        reason = self.request.reason or ""
        return REASONS.get(reason, reason.replace("_", " "))

    @property
    def failure(self) -> Event | None:
        """The last one, while it explains the request's state."""
        explains = self.request.state in ("waiting", "held", "failed")
        failures = (event for event in reversed(self.request.events) if event.kind == "failure")
        return next(failures, None) if explains else None


def cards(connection: Connection, found: list[Found]) -> list[Card]:
    """Of each journal, only the failures are read."""
    return [Card.of(one) for one in search.with_failures(connection, found)]
