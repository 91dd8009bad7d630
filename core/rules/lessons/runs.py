"""What a run's tool calls teach. Only tool names, kinds of error and argument names leave the run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict

from core.rules.lessons.evaluator import OPEN, RETRIEVABLE, Event, Lesson
from core.rules.steps import StepFacts
from core.text import digest

# The call was never made, and by no fault of the agent's.
NOT_FAILURES = ("denied", "vetoed", "hook_failed")
MOST_ARGUMENTS = 12
# A schema can leave its keys to the model, which may then fill them with anything.
_ARGUMENT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")

_ADVICE = {
    "unknown_tool": "Earlier runs called a tool that does not exist. Use only the tools that are offered.",
    "invalid_arguments": "Earlier runs called {call} with invalid arguments. Check them against its schema.",
    "no_result": "In earlier runs {call} broke off without a result. Do not count on it to finish.",
}
_GENERAL_ADVICE = "In earlier runs {call} failed with {error}. Check its arguments first, and then its result."


class ToolStep(StepFacts, Protocol):
    @property
    def name(self) -> str: ...
    @property
    def arguments(self) -> Mapping[str, Any]: ...
    @property
    def result(self) -> Mapping[str, Any] | None: ...
    @property
    def failures(self) -> int: ...


class FailedCall(TypedDict):
    step: str
    tool: str
    error: str
    arguments: list[str]


@dataclass
class Report:
    """What one attempt did with tools. It waits in the store until it is turned into events."""

    id: str
    at: float
    request_id: str
    project: str
    tools: list[str]
    failed: list[FailedCall]
    injected: list[str]


def calls_of(steps: Sequence[ToolStep], *, in_doubt: bool) -> tuple[list[str], list[FailedCall]]:
    """The tools that were called, and the calls that failed. `in_doubt`: the run is held for a lost call."""
    tools: dict[str, None] = {}
    failed = []
    for step in steps:
        if step.kind != "tool":
            continue
        lost = step.failures or (in_doubt and step.state == "begun")
        error = (step.result or {}).get("error") or ("no_result" if lost else None)
        if error not in NOT_FAILURES and (error or step.state == "done"):
            tools[step.label] = None
            if error:
                # A lesson reaches everyone's prompt, so it holds only names that the tool itself declares.
                declared = step.arguments.keys() - set(step.result.get("made_up", ())) if step.result else set()
                names = sorted(filter(_ARGUMENT_NAME.fullmatch, declared))[:MOST_ARGUMENTS]
                failed.append(FailedCall(step=step.name, tool=step.label, error=error, arguments=names))
    return list(tools), failed


def events_of(report: Report, known: Sequence[Lesson]) -> Iterator[Event]:
    """`known` are the lessons of the project's tools. A further attempt gives the same events the same ids."""
    run, failing = report.request_id, set()
    for call in report.failed:
        fingerprint = f"{report.project}|{call['tool']}|{call['error']}"
        failing.add(fingerprint)
        advice = _ADVICE.get(call["error"], _GENERAL_ADVICE)
        data = {
            "project": report.project,
            "fingerprint": fingerprint,
            "tool": call["tool"],
            "actual_rule": advice.format(call=f"{call['tool']}({', '.join(call['arguments'])})", **call),
            "evidence_refs": [f"request {run}, step {call['step']}"],
            "error": call["error"],
            "arguments": call["arguments"],
        }
        event_id = digest(run, call["step"], fingerprint)
        yield Event(event_id, _lesson_for(fingerprint, known), "failure_observed", run, report.at, data)
    for lesson in known:
        if lesson.tool in report.tools and lesson.status in (*OPEN, *RETRIEVABLE):
            outcome = "failure" if lesson.fingerprint in failing else "success"
            exposure = {"eligible": True, "outcome": outcome, "lesson_injected": lesson.id in report.injected}
            yield Event(digest(run, lesson.id, outcome), lesson.id, "exposure", run, report.at, exposure)


def _lesson_for(fingerprint: str, known: Sequence[Lesson]) -> str:
    """Only an operator revives an expired lesson, so a fault that comes back opens a new one."""
    alike = [lesson for lesson in known if lesson.fingerprint == fingerprint]
    standing = (lesson.id for lesson in alike if lesson.status != "expired")
    return next(standing, digest(fingerprint, str(len(alike)))[:16])
