"""Gathers the facts for the recovery rule, and carries out what it decides."""

from collections.abc import Sequence

import structlog

from config.settings import Settings
from core.errors import Failure
from core.flow import merging, telling
from core.flow.access import standing
from core.rules.journal import read_journal
from core.rules.recovery import WORKER_DIED, Facts, Halt, Retry, decide
from core.rules.states import MOVES
from core.rules.steps import is_unknown
from core.store import outbox, steps
from core.store.ledger import Ledger
from core.store.records import Awaiting, Request, Step
from core.text import to_json

LONGEST_DETAIL = 1000
LONGEST_ARGUMENTS = 500

log = structlog.get_logger()


def facts_of(ledger: Ledger, settings: Settings, request: Request, *, resubmitted: bool = False) -> Facts:
    scope = standing(ledger, settings, request)
    return Facts(
        journal=ledger.journal(request),
        journal_length=request.entries,
        steps=steps.of(ledger, request),
        stop=request.stop or ("revoked" if scope == "revoked" else None),
        edited=request.new_text is not None,
        scope_changed=scope == "changed",
        resubmitted=resubmitted,
        delays=settings.recovery.delays,
    )


def is_barred(ledger: Ledger, settings: Settings, request: Request, *, by_edit: bool = True) -> bool:
    """Whether the rule would end or hold the request as things stand. Costs no query."""
    edited = by_edit and request.new_text is not None
    return bool(request.stop) or edited or standing(ledger, settings, request) != "same"


def recover(ledger: Ledger, settings: Settings, request: Request, failure: Failure | None = None) -> None:
    """Decides on a running request whose attempt has been cut short."""
    if failure:
        ledger.record(
            request,
            "failure",
            cause=failure.cause,
            detail=failure.detail[:LONGEST_DETAIL] or None,
            kind=failure.kind,
            retry_after=failure.retry_after,
        )
        ledger.count("failure")
        log.info("attempt_failed", request_id=request.id, attempt=request.attempts, cause=failure.cause)
    facts = facts_of(ledger, settings, request)
    decision = decide(facts)
    if isinstance(decision, Halt):
        halt(ledger, settings, request, decision)
        return
    ledger.move(request, "waiting", decision.reason, due_at=decision.at, budget=decision.budget)
    if failure and failure.retry_after:
        request.hurry_after = max(request.hurry_after, ledger.now + failure.retry_after)
    if decision.at > ledger.now:
        ledger.ring_recovery(request)
        if not any(entry.kind == "notice" and entry.data.get("retrying") for entry in facts.journal):
            telling.tell(
                ledger, request, telling.voice_of(ledger, settings).retry(decision, ledger.now), retrying=True
            )


def reconsider(
    ledger: Ledger, settings: Settings, request: Request, *, resubmitted: bool = False
) -> Retry | None:
    """Asks the rule again about a waiting request. Returns its retry if that still stands."""
    decision = decide(facts_of(ledger, settings, request, resubmitted=resubmitted))
    if isinstance(decision, Retry):
        return decision
    halt(ledger, settings, request, decision)
    return None


def halt(ledger: Ledger, settings: Settings, request: Request, decision: Halt, by: str | None = None) -> None:
    """Ends or holds a request, and tells the person why."""
    if decision.state not in MOVES[request.state]:
        ledger.move(request, "running")
    successor = merging.successor(ledger, request) if decision.reason == "interrupted" else None
    if decision.reason == "interrupted" and successor is None:
        request.stop = None
        ledger.move(request, "queued", "uninterrupted")
        return
    failure = read_journal(ledger.journal(request), request.entries).failure
    record = steps.of(ledger, request)
    doubt = next(filter(is_unknown, record), None)
    voice = telling.voice_of(ledger, settings)
    text = voice.halt(
        decision,
        cause=failure.data["cause"] if failure else None,
        attempts=request.attempts,
        doubt=(doubt.label, doubt.arguments) if doubt else ("", {}),
        done=list(
            dict.fromkeys(step.label for step in _writes(record) if step.kind == "tool" and not _erred(step))
        ),
    )
    ledger.move(request, decision.state, decision.reason, by=by)
    request.partial = None
    log.info("request_halted", request_id=request.id, state=decision.state, reason=decision.reason)
    if decision.state == "held":
        telling.put_to_person(ledger, voice, request, _hold(request, doubt, text))
    elif successor:
        merging.carry_forward(ledger, request, successor, writes_done(request, record))
        if request.draft:
            telling.tell(ledger, request, text)
    # Nothing is said to a message that was deleted unseen, and one notice covers a revoked sender's backlog.
    elif not (decision.reason == "deleted" and not request.attempts) and not _follows_revoked(ledger, request):
        telling.tell(ledger, request, text)


def _follows_revoked(ledger: Ledger, request: Request) -> bool:
    return request.reason == "revoked" and request.frozen is None and outbox.is_being_told(ledger, request)


def _hold(request: Request, doubt: Step | None, text: str) -> Awaiting:
    return Awaiting(
        ticket=telling.ticket(request),
        kind="unknown_effect" if doubt else "hold",
        step=doubt.name if doubt else "",
        label=doubt.label if doubt else "",
        arguments=doubt.arguments if doubt else {},
        approvers=doubt.approvers if doubt else "sender",
        text=text,
    )


def writes_done(request: Request, record: Sequence[Step]) -> list[str]:
    """For the agent: every write of this request, and of those that it took over."""
    inherited = [done for part in request.joined or () for done in part.get("done", ())]
    return inherited + [
        f"{step.label} {to_json(step.arguments)[:LONGEST_ARGUMENTS]}" + " (it reported an error)" * _erred(step)
        for step in _writes(record)
    ]


def _writes(record: Sequence[Step]) -> list[Step]:
    return [step for step in record if step.effect != "read" and step.state in ("done", "settled")]


def _erred(step: Step) -> bool:
    return bool(step.result and step.result.get("error"))


def regain(ledger: Ledger, request: Request, reason: str = "question_withdrawn") -> None:
    """Brings a request back to `running` after a question that its live agent asked."""
    if request.state == "asking":
        ledger.move(request, "queued", reason)
    if request.state == "queued":
        ledger.move(request, "running")


def take_from_dead(ledger: Ledger, settings: Settings) -> None:
    """Frees the conversation of a claim that nobody is working under."""
    conversation = ledger.conversation
    worker, current = conversation.worker, conversation.current
    conversation.worker, conversation.current, conversation.nudged = None, None, False
    if current:
        request = ledger.request(current)
        regain(ledger, request)
        recover(ledger, settings, request, Failure(WORKER_DIED, f"worker {worker} was lost during the attempt"))
