"""What a lesson's events make of it. The same events in the same order always give the same lesson."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict

from config.memory import LessonSettings

# Raise it with any change to what events mean: stores then replay their logs by themselves.
VERSION = 1
DAY = 86400

Status = Literal["candidate", "probationary", "verified", "enforced", "expired", "rejected", "deprecated"]
EventType = Literal["failure_observed", "guard_evidence", "exposure", "operator_action"]
Action = Literal["reword", "enforce", "probation", "reject", "deprecate", "export"]

OPEN: tuple[Status, ...] = ("candidate", "probationary")
RETRIEVABLE: tuple[Status, ...] = ("verified", "enforced")
OPERATOR_MOVES: dict[str, Status] = {
    "enforce": "enforced",
    "probation": "probationary",
    "reject": "rejected",
    "deprecate": "deprecated",
}


@dataclass
class Event:
    """A line of the log. Never rewritten."""

    id: str
    lesson_id: str
    type: EventType
    run_id: str
    at: float
    data: dict[str, Any]
    seq: int = 0  # its place in the log, from 1 and without gaps


class Transition(TypedDict):
    status: Status
    reason: str
    event_id: str
    at: float
    evaluator: str


@dataclass
class Lesson:
    id: str
    number: int  # the `seq` of its first failure
    project: str
    fingerprint: str
    tool: str | None
    rule: str
    status: Status
    last_failed_at: float
    transitions: list[Transition]
    # These start again when it is put on probation.
    opened_at: float
    failure_runs: int = 0
    has_evidence: bool = False
    unassisted_successes: int = 0


# A lesson, a run, and what that run has been counted as.
Vote = tuple[str, str, Literal["failure", "success"]]


def vote_of(event: Event) -> Vote | None:
    data = event.data
    if event.type == "failure_observed":
        return event.lesson_id, event.run_id, "failure"
    if event.type == "exposure" and data["eligible"] and data["outcome"] == "success":
        return None if data["lesson_injected"] else (event.lesson_id, event.run_id, "success")
    return None


class Evaluator:
    def __init__(self, thresholds: LessonSettings) -> None:
        self._limits = limits = thresholds
        self.version = (
            f"v{VERSION} runs={limits.failure_runs} successes={limits.successes_to_expire}"
            f" days={limits.days_to_expire:g}"
        )

    def replay(self, events: list[Event]) -> Lesson | None:
        """From all of one lesson's events. Those that came before its first failure count right after it."""
        first = next((event for event in events if event.type == "failure_observed"), None)
        if first is None:
            return None
        rest = (event for event in events if event is not first)
        return self.advance(self._opened(first), [first, *rest], ())

    def advance(self, lesson: Lesson, events: Iterable[Event], earlier: Iterable[Vote]) -> Lesson:
        """`earlier` holds the votes that the runs of these events have cast before."""
        lesson, votes = replace(lesson), set(earlier)
        for event in events:
            vote = vote_of(event)
            counts = vote is not None and vote not in votes
            if event.type == "operator_action":
                self._obey(lesson, event)
            elif event.type == "failure_observed":
                self._weigh_failure(lesson, event, counts)
            elif event.type == "guard_evidence":
                self._weigh_guard(lesson, event)
            elif counts and (lesson.id, event.run_id, "failure") not in votes:
                self._weigh_success(lesson, event)
            if vote:
                votes.add(vote)
        return lesson

    def _opened(self, event: Event) -> Lesson:
        data = event.data
        rule = data.get("actual_rule") or data["fingerprint"]
        facts = data["project"], data["fingerprint"], data.get("tool"), rule
        lesson = Lesson(event.lesson_id, event.seq, *facts, "candidate", event.at, [], event.at)
        self._move(lesson, "candidate", "first_failure", event)
        return lesson

    def _weigh_failure(self, lesson: Lesson, event: Event, new_run: bool) -> None:
        lesson.last_failed_at = max(lesson.last_failed_at, event.at)
        if lesson.rule == lesson.fingerprint:
            lesson.rule = event.data.get("actual_rule") or lesson.rule
        lesson.failure_runs += new_run
        lesson.has_evidence |= bool(event.data["evidence_refs"])
        if lesson.status in OPEN and lesson.has_evidence and lesson.failure_runs >= self._limits.failure_runs:
            self._move(lesson, "verified", "independent_recurrence", event)

    def _weigh_guard(self, lesson: Lesson, event: Event) -> None:
        proof = ("fail_before", "pass_after", "reproducible", "evidence_refs")
        if lesson.status in OPEN and all(event.data[name] for name in proof):
            self._move(lesson, "verified", "guard_evidence", event)

    def _weigh_success(self, lesson: Lesson, event: Event) -> None:
        if lesson.status not in OPEN or event.at < lesson.opened_at:
            return
        lesson.unassisted_successes += 1
        old_enough = event.at - lesson.opened_at >= self._limits.days_to_expire * DAY
        if old_enough and lesson.unassisted_successes >= self._limits.successes_to_expire:
            self._move(lesson, "expired", "unassisted_successes", event)

    def _obey(self, lesson: Lesson, event: Event) -> None:
        action = event.data["action"]
        if action == "reword":
            lesson.rule = event.data["rule"]
        elif action in OPERATOR_MOVES:
            self._move(lesson, OPERATOR_MOVES[action], f"operator_{action}", event)
        if action == "probation":
            lesson.opened_at, lesson.has_evidence = event.at, False
            lesson.failure_runs = lesson.unassisted_successes = 0

    def _move(self, lesson: Lesson, status: Status, reason: str, event: Event) -> None:
        move = Transition(status=status, reason=reason, event_id=event.id, at=event.at, evaluator=self.version)
        lesson.status, lesson.transitions = status, [*lesson.transitions, move]
