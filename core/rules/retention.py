"""Whether a record is kept or pruned, and why."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from config.memory import RetentionSettings
from core.rules.states import IN_LINE, State

DAY = 86400
SIZE_LIMIT_DAYS = 1  # however large, a record is there to be looked at for this long

Standing = Literal["memory", "active", "blocked", "completed"]
Reason = Literal[
    "memory_store_separate",
    "active_runtime_protected",
    "blocked_runtime_protected",
    "high_risk_requires_disposition",
    "completed_low_risk_ttl",
    "completed_size_limit",
    "completed_within_candidate_limits",
]


@dataclass(frozen=True, slots=True)
class Record:
    standing: Standing
    age_days: float = 0  # since its end
    size: int = 0
    high_risk: bool = False
    disposed: bool = False


class Verdict(NamedTuple):
    action: Literal["keep", "prune"]
    reason: Reason


def age_limit(settings: RetentionSettings) -> float:
    """In days. A runtime record holds what was said too, so it cannot outlive the transcript."""
    transcript = settings.transcript_days
    return settings.completed_days if transcript is None else min(settings.completed_days, transcript)


def standing_of(
    state: State, age_days: float, settings: RetentionSettings, *, unsent: bool, undelivered: bool
) -> Standing:
    if state in IN_LINE or unsent:
        return "active"
    can_come_back = state == "failed" or undelivered
    if state in ("asking", "held") or (can_come_back and age_days <= age_limit(settings)):
        return "blocked"
    return "completed"


def decide(record: Record, settings: RetentionSettings) -> Verdict:
    if record.standing == "memory":
        return Verdict("keep", "memory_store_separate")
    if record.standing == "active":
        return Verdict("keep", "active_runtime_protected")
    if record.standing == "blocked":
        return Verdict("keep", "blocked_runtime_protected")
    if record.high_risk and not record.disposed:
        return Verdict("keep", "high_risk_requires_disposition")
    if record.age_days > age_limit(settings):
        return Verdict("prune", "completed_low_risk_ttl")
    if record.size > settings.max_bytes and record.age_days >= SIZE_LIMIT_DAYS:
        return Verdict("prune", "completed_size_limit")
    return Verdict("keep", "completed_within_candidate_limits")
