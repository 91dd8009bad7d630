"""What a person can do to a request: the same in chat, over HTTP and on the command line."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from config.settings import Settings
from core.errors import Refused
from core.flow import merging, telling
from core.flow.access import rescope, standing
from core.flow.recovery import halt
from core.rules.journal import read_journal
from core.rules.recovery import Halt
from core.rules.states import ENDED
from core.rules.steps import began_work, is_unknown, may_have_written
from core.store import outbox, requests, steps
from core.store.ledger import Ledger
from core.store.records import Awaiting, Request, Step

Control = Callable[[Ledger, Settings, Request, str], None]
Outcome = Literal["done", "redo", "drop"]

HURRY_SECONDS = 10


def is_stale(request: Request, ticket: str | None) -> bool:
    """Whether the ticket names a question or a hold that is over."""
    return bool(ticket) and ticket != (request.awaiting and request.awaiting["ticket"])


def stop(ledger: Ledger, settings: Settings, request: Request, by: str, reason: str = "stopped") -> None:
    if request.state in ENDED:
        raise Refused(f"request {request.id} has already ended: it is {request.state}")
    _refuse_if_unknown(request)
    if ledger.conversation.current != request.id:
        halt(ledger, settings, request, Halt("stopped", reason), by)
    elif request.stop in (None, "interrupted") and request.stop != reason:
        # Only its worker knows what is in flight, so the worker ends it.
        request.stop, ledger.conversation.nudged = reason, True
        ledger.record(request, "stop_asked", reason=reason, by=by)


def retry(ledger: Ledger, settings: Settings, request: Request, by: str) -> None:
    """One more attempt, which refills no budget."""
    _refuse_if_unknown(request)
    if requests.is_pruned(ledger, request):
        raise Refused(f"the record of request {request.id} has been pruned; send the message again")
    if request.stop == "deleted":
        raise Refused(f"the message of request {request.id} has been deleted")
    if request.state == "waiting":
        _hurry(ledger, request, by)
        return
    if request.state not in ("failed", "held"):
        raise Refused(f"request {request.id} is {request.state}, not failed, held or waiting")
    changed = request.reason == "scope_changed" or standing(ledger, settings, request) == "changed"
    if changed or request.new_text is not None:
        _start_afresh(ledger, settings, request)
    elif not any(began_work(step) or may_have_written(step) for step in steps.of(ledger, request)):
        request.frozen = None  # nothing ran on the old settings, and the operator may have just mended them
    _requeue(ledger, request, "retried", by)


def hurry(ledger: Ledger, request: Request, by: str) -> None:
    """The person is there, so try now: unless that was just done, or the provider said to wait."""
    if request.hurry_after <= ledger.now < ledger.due_at(request):
        _hurry(ledger, request, by)


def _hurry(ledger: Ledger, request: Request, by: str) -> None:
    if not request.hurried:
        request.hurried, request.hurry_after = True, max(request.hurry_after, ledger.now + HURRY_SECONDS)
        ledger.record(request, "hurried", by=by)


def _start_afresh(ledger: Ledger, settings: Settings, request: Request) -> None:
    failure = read_journal(ledger.journal(request), request.entries).failure
    if failure and failure.data["kind"] == "gone":
        ledger.conversation.threads = {}
    merging.take_edit(request)
    request.run, request.frozen = request.run + 1, None
    request.joined = [merging.unsteered(part) for part in request.joined or ()] or None
    rescope(ledger, settings, request)
    ledger.record(request, "afresh")


def _requeue(ledger: Ledger, request: Request, reason: str, by: str) -> None:
    request.budget = "manual"
    # "It happened" says nothing about going on, so it leaves a stop standing.
    if request.stop != "deleted" and (request.stop, reason) != ("stopped", "done"):
        request.stop = None
    ledger.move(request, "queued", reason, by=by)


def resolve(ledger: Ledger, settings: Settings, request: Request, by: str, outcome: Outcome) -> None:
    """Settles a hold."""
    if request.state != "held":
        raise Refused(f"request {request.id} is {request.state}, not held")
    if outcome == "drop":
        halt(ledger, settings, request, Halt("stopped", "dropped"), by)
        return
    doubt = next(filter(is_unknown, steps.of(ledger, request)), None)
    if doubt is None:
        raise Refused(f"no action of request {request.id} is in doubt; retry it or drop it")
    settled = replace(doubt, state="settled" if outcome == "done" else "unsent", failures=doubt.failures + 1)
    steps.save(ledger, request, settled, new=False, by=by)
    _requeue(ledger, request, outcome, by)


def approve(ledger: Ledger, settings: Settings, request: Request, by: str, approved: bool) -> None:
    _respond(ledger, request, _awaited(request, "approval"), by, approved, "")


def answer(ledger: Ledger, settings: Settings, request: Request, by: str, text: str) -> None:
    _respond(ledger, request, _awaited(request, "question"), by, True, text)


def _awaited(request: Request, kind: str) -> Awaiting:
    if request.awaiting is None or request.awaiting["kind"] != kind:
        raise Refused(f"request {request.id} has no open {kind}")
    return request.awaiting


def _respond(ledger: Ledger, request: Request, awaiting: Awaiting, by: str, approved: bool, text: str) -> None:
    result = {"approved": approved, "text": text}
    step = Step(
        request.id,
        request.run,
        awaiting["step"],
        awaiting["label"],
        "read",
        "question",
        "sender",
        {},
        "done",
        result,
    )
    steps.save(ledger, request, step, new=True, by=by)
    reason = "answered" if awaiting["kind"] == "question" else "approved" if approved else "denied"
    ledger.move(request, "queued", reason, by=by)
    ledger.conversation.nudged |= ledger.conversation.current == request.id


def resend(ledger: Ledger, settings: Settings, request: Request, by: str) -> None:
    """Sends again what the platform refused, from the part at which it stopped."""
    messages = outbox.undelivered(ledger, request)
    if not messages:
        raise Refused(f"request {request.id} has nothing undelivered")
    for message in messages:
        ledger.repost(message)
    ledger.record(request, "resent", by=by)


def _refuse_if_unknown(request: Request) -> None:
    if request.awaiting and request.awaiting["kind"] == "unknown_effect":
        raise Refused(
            f"{request.awaiting['label']} may have run in request {request.id}; "
            f"check, then resolve it as {', '.join(telling.CHOICES['unknown_effect'])}"
        )
