"""What a request's journal proves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from core.rules.states import MOVES, State

# An entry's kind is the state that the request moved to, or one of these.
REMARKS = frozenset({
    "received", "edited", "stop_asked", "hurried", "joined", "afresh", "failure", "notice", "note", "disposed",
    "step_began", "step_done", "step_failed", "send_failed", "undelivered", "resent",
})  # fmt: skip


class EntryFacts(Protocol):
    @property
    def seq(self) -> int: ...
    @property
    def at(self) -> float: ...
    @property
    def kind(self) -> str: ...
    @property
    def data(self) -> Mapping[str, Any]: ...


@dataclass
class Proof:
    complete: bool
    spent: Counter[str] = field(default_factory=Counter)  # attempts, by the budget that paid for them
    failure: EntryFacts | None = None  # of the latest attempt
    kept_due_at: float | None = None  # set if that attempt was a person's early try


def read_journal(entries: Sequence[EntryFacts], length: int) -> Proof:
    """`length` is the count that the request itself keeps, so that a lost tail shows too."""
    proof = Proof(complete=[entry.seq for entry in entries] == list(range(1, length + 1)))
    state: State = "queued"
    due_at = None
    for entry in entries:
        moved = next((target for target in MOVES[state] if target == entry.kind), None)
        if moved is None and entry.kind not in REMARKS:
            proof.complete = False
        state = moved or state
        if entry.kind == "failure":
            proof.failure = entry
        elif entry.kind == "waiting":
            due_at = entry.data.get("due_at")
        elif entry.kind == "running" and "budget" in entry.data:
            proof.spent[entry.data["budget"]] += 1
            proof.failure = None
            proof.kept_due_at = due_at if entry.data.get("early") else None
    return proof
