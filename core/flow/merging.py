"""Several messages of one sender as one turn: albums, and the `busy` modes other than `queue`."""

from itertools import takewhile

from core.store import requests
from core.store.ledger import Ledger
from core.store.records import Joined, Request

MOST_JOINED = 50


def parts(request: Request) -> list[Joined]:
    """All its messages, in the order in which they came."""
    own = Joined(id=request.id, text=request.text, files=request.files or [])
    return sorted([own, *(request.joined or ())], key=lambda part: part["id"])


def join(ledger: Ledger, request: Request, more: list[Joined]) -> None:
    request.joined = [*(request.joined or ()), *more]
    ledger.record(request, "joined", messages=[part["id"] for part in more])


def absorb_backlog(ledger: Ledger, request: Request, step: str | None = None) -> list[str]:
    """Takes in the sender's messages that are next in line, and returns their texts.

    With a `step` they join a running turn, which can no longer take files.
    """
    if ledger.conversation.live < 2:
        return []

    def fits(other: Request) -> bool:
        fresh = other.sender == request.sender and not other.attempts and ledger.due_at(other) <= ledger.now
        return fresh and not (step and (other.files or other.joined))

    line = (other for other in ledger.open_in("queued", MOST_JOINED) if other is not request)
    backlog = list(takewhile(fits, line))
    for other in backlog:
        join(ledger, request, [part | {"step": step} if step else part for part in parts(other)])
        other.merged_into = request.id
        ledger.move(other, "stopped", "merged", into=request.id)
    return [other.text for other in backlog]


def carry_forward(ledger: Ledger, interrupted: Request, done: list[str]) -> None:
    """Hands an interrupted request's messages, and what it had done, to the one that interrupted it."""
    successor = requests.first_queued(ledger, interrupted.sender)
    if successor is None:
        return
    carried = [Joined(id=part["id"], text=part["text"], files=part["files"]) for part in parts(interrupted)]
    carried[0]["done"] = done
    join(ledger, successor, carried)
    interrupted.merged_into = successor.id
