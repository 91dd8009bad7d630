"""Several messages of one sender as one turn: albums, and the `busy` modes other than `queue`."""

from itertools import takewhile

from core.store.ledger import Ledger
from core.store.records import Joined, Request

MOST_JOINED = 50


def parts(request: Request) -> list[Joined]:
    """All its messages, in the order in which they came."""
    own = Joined(id=request.id, text=request.text, files=request.files or [], quote=request.quote)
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
        ready = _belongs_with(ledger, request, other) and ledger.due_at(other) <= ledger.now
        return ready and not (step and (other.files or other.joined or other.quote))

    line = (other for other in ledger.open_in("queued", MOST_JOINED) if other is not request)
    backlog = list(takewhile(fits, line))
    for other in backlog:
        join(ledger, request, [part | {"step": step} if step else part for part in parts(other)])
        other.merged_into = request.id
        ledger.move(other, "stopped", "merged", into=request.id)
    return [other.text for other in backlog]


def successor(ledger: Ledger, interrupted: Request) -> Request | None:
    """The message that takes an interrupted one over, unless it has been withdrawn meanwhile."""
    later = (other for other in ledger.open_in("queued", MOST_JOINED) if other.id > interrupted.id)
    return next((other for other in later if _belongs_with(ledger, interrupted, other)), None)


def carry_forward(ledger: Ledger, interrupted: Request, to: Request, done: list[str]) -> None:
    """Hands over an interrupted request's messages as they read now, and what it had done."""
    take_edit(interrupted)
    carried = [unsteered(part) | {"done": []} for part in parts(interrupted)]
    carried[0]["done"] = done
    join(ledger, to, carried)
    interrupted.merged_into = to.id


def take_edit(request: Request) -> None:
    if request.new_text is not None:
        request.text, request.new_text = request.new_text, None


def unsteered(part: Joined) -> Joined:
    """For a run that starts anew, a message that steered the old one is simply part of the prompt."""
    plain = part.copy()
    plain.pop("step", None)
    return plain


def _belongs_with(ledger: Ledger, request: Request, other: Request) -> bool:
    same = (other.sender, other.wished_agent) == (request.sender, request.wished_agent)
    return same and not other.attempts and ledger.conversation.same_side(request.id, other.id)
