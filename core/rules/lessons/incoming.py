"""Events as other systems write them: in a file, or in a call to the API."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from config.errors import ReplyqError
from core.rules.lessons.evaluator import Action, Event
from core.rules.registry import DEFAULT_PROJECT

Name = Annotated[str, StringConstraints(min_length=1, max_length=255, pattern=r"^[^\x00]*$")]
Text = Annotated[str, StringConstraints(min_length=1, max_length=4000, pattern=r"^[^\x00]*$")]
References = Annotated[list[Text], Field(max_length=100)]

_COLUMNS = {"event_id", "lesson_id", "type", "run_id", "occurred_at"}
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2000, 2200))
_GAP = re.compile(r"[\s,]*")


class _Incoming(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    event_id: Name
    lesson_id: Name
    run_id: Name
    occurred_at: datetime = Field(description="A date, or a time. UTC, unless it has an offset.")


class FailureObserved(_Incoming):
    type: Literal["failure_observed"]
    fingerprint: Text
    project: Name | None = Field(None, description="By default, the fingerprint up to its first `|`.")
    tool: Name | None = Field(None, description="With it, runs that call this tool are exposures.")
    actual_rule: Text | None = Field(None, description="What agents are told.")
    evidence_refs: References = []

    @model_validator(mode="after")
    def _has_project(self) -> Self:
        first, bar, _ = self.fingerprint.partition("|")
        self.project = self.project or (bar and first.strip()[:255]) or DEFAULT_PROJECT
        return self


class GuardEvidence(_Incoming):
    type: Literal["guard_evidence"]
    fail_before: bool
    pass_after: bool
    reproducible: bool
    evidence_refs: References = []


class Exposure(_Incoming):
    type: Literal["exposure"]
    eligible: bool
    outcome: Literal["success", "failure", "unknown"]
    lesson_injected: bool


class OperatorAction(_Incoming):
    type: Literal["operator_action"]
    run_id: Name = "operator"
    action: Action
    rule: Text | None = None
    by: Name | None = None
    note: Text | None = None

    @model_validator(mode="after")
    def _rewording_has_rule(self) -> Self:
        if self.action == "reword" and not self.rule:
            raise ValueError("rule: a rewording needs the new text")
        return self


Incoming = Annotated[FailureObserved | GuardEvidence | Exposure | OperatorAction, Field(discriminator="type")]
_INCOMING: TypeAdapter[Incoming] = TypeAdapter(Incoming)


def as_event(one: Incoming) -> Event:
    data = {name: value for name, value in vars(one).items() if name not in _COLUMNS and value is not None}
    at = one.occurred_at if one.occurred_at.tzinfo else one.occurred_at.replace(tzinfo=UTC)
    return Event(one.event_id, one.lesson_id, one.type, one.run_id, at.timestamp(), data)


def as_written(event: Event) -> dict[str, Any]:
    """The form that `parse` reads."""
    names = {"event_id": event.id, "type": event.type, "lesson_id": event.lesson_id, "run_id": event.run_id}
    return names | {"occurred_at": datetime.fromtimestamp(event.at, UTC).isoformat()} | event.data


def checked(value: Any, place: str) -> Event:
    try:
        event = as_event(_INCOMING.validate_python(value))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"][1:]))
        advice = problem["msg"].removeprefix("Value error, ")
        if problem["type"].startswith("union_tag"):
            key, advice = "type", "must be failure_observed, guard_evidence, exposure or operator_action"
        elif problem["type"].startswith("datetime"):
            advice = "must be like 2026-01-31 or 2026-01-31T09:00:00Z"
        elif problem["type"] == "string_pattern_mismatch":
            advice = "must not hold a NUL character"
        raise ReplyqError(": ".join(filter(None, (place, key, advice)))) from None
    if not _EARLIEST <= event.at < _LATEST:  # 20260131 would be read as Unix seconds
        raise ReplyqError(f"{place}: occurred_at: must be like 2026-01-31, and between the years 2000 and 2200")
    return event


def parse(content: bytes) -> list[Event]:
    """Reads JSON Lines, a JSON array, or an object with an array `events`. An error names its line."""
    try:
        return [checked(value, f"line {line}") for line, value in _values(content.decode("utf-8-sig"))]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ReplyqError(f"line {line}: not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ReplyqError(f"line {error.lineno}: not valid JSON: {error.msg} at column {error.colno}") from None


def _values(text: str) -> Iterator[tuple[int, Any]]:
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    first = next(filter(None, map(str.strip, lines)), "")
    if first.startswith("[") or first == "{" or re.match(r'\{.*?"events"\s*:\s*\[', first):
        yield from _of_document(text)
        return
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield number, _loaded(line, number)
            except json.JSONDecodeError as error:
                error.lineno = number
                raise


def _of_document(text: str) -> Iterator[tuple[int, Any]]:
    document = _loaded(text, 1)
    events = document.get("events") if isinstance(document, dict) else document
    opening = re.search(r"\[" if events is document else r'"events"\s*:\s*\[', text)
    if not (opening and isinstance(events, list)):
        yield 1, document
        return
    # The array is walked again, only to learn the line on which each event starts.
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, opening.end()
    for value in events:
        start = gap.end() if (gap := _GAP.match(text, end)) else end
        line, counted = line + text.count("\n", counted, start), start
        yield line, value
        end = decoder.raw_decode(text, start)[1]


def _loaded(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        raise ReplyqError(f"line {line}: nested too deeply, or holds too long a number") from None
