"""The recovery rule: repeat only what the record proves safe, within budgets that nothing refills."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from core.rules.journal import EntryFacts, Proof, read_journal
from core.rules.steps import StepFacts, began_work, is_unknown, may_have_written

Budget = Literal["quota", "preparation", "continuation", "resume"]

WORKER_DIED = "worker_died"
RESUMES = 3
CONTINUATIONS = 1
LONGEST_RETRY_AFTER = 86400


@dataclass(frozen=True, kw_only=True)
class Facts:
    journal: Sequence[EntryFacts]
    journal_length: int
    steps: Sequence[StepFacts]
    delays: Sequence[float]
    stop: str | None = None  # stopped, deleted, interrupted or revoked
    edited: bool = False
    scope_changed: bool = False
    resubmitted: bool = False


@dataclass(frozen=True)
class Retry:
    at: float
    budget: Budget
    reason: str


@dataclass(frozen=True)
class Halt:
    state: Literal["held", "stopped", "superseded", "failed"]
    reason: str


def decide(facts: Facts) -> Retry | Halt:
    """What becomes of a request whose attempt was cut short. The same facts always give the same answer."""
    if any(map(is_unknown, facts.steps)):
        return Halt("held", "unknown_effect")
    if facts.stop:
        return Halt("stopped", facts.stop)
    proof = read_journal(facts.journal, facts.journal_length)
    if not proof.complete:
        return Halt("held", "incomplete_proof")
    if facts.edited:
        return Halt("held", "edited")
    failure = proof.failure
    if facts.scope_changed or (failure and failure.data["kind"] == "gone"):
        return Halt("held", "scope_changed")
    if failure is None:
        return Halt("held", "incomplete_proof")
    if facts.resubmitted and not any(map(may_have_written, facts.steps)):
        return Halt("superseded", "resubmitted")
    if failure.data["kind"] == "permanent":
        return Halt("failed", failure.data["cause"])
    return _retry(facts, proof, failure)


def _retry(facts: Facts, proof: Proof, failure: EntryFacts) -> Retry | Halt:
    cause, retry_after = failure.data["cause"], failure.data.get("retry_after")
    budget = _budget(failure, began=any(map(began_work, facts.steps)))
    size = {"resume": RESUMES, "continuation": CONTINUATIONS}.get(budget, len(facts.delays))
    spent = proof.spent[budget]
    if spent >= size:
        return Halt("failed", "budget_spent")
    if retry_after is not None:
        at = failure.at + min(max(retry_after, 0), LONGEST_RETRY_AFTER)
        return Retry(max(at, proof.kept_due_at or at), budget, cause)
    if proof.kept_due_at is not None:
        return Retry(proof.kept_due_at, budget, cause)
    rung = facts.delays[min(spent, len(facts.delays) - 1)]
    return Retry(failure.at + (0 if cause == WORKER_DIED else rung), budget, cause)


def _budget(failure: EntryFacts, began: bool) -> Budget:
    if failure.data["kind"] == "quota":
        return "quota"
    if failure.data["cause"] == WORKER_DIED:
        return "resume"
    if not began:
        return "preparation"
    return "continuation" if failure.data["kind"] == "continuation" else "resume"


def is_suspect(journal: Sequence[EntryFacts]) -> bool:
    """Two workers died while running it, so it may be what kills them."""
    return sum(entry.kind == "failure" and entry.data["cause"] == WORKER_DIED for entry in journal) >= 2
