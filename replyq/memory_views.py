"""Lessons and schedules as the API and the command line show them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field

from core.flow.memory import Availability, Retrieval
from core.rules.lessons.evaluator import Event, Lesson, Status
from core.rules.lessons.incoming import as_written
from core.store.schedules import Schedule, Source


class TransitionView(BaseModel):
    status: Status
    reason: str
    event_id: str
    at: datetime
    evaluator: str


class LessonView(BaseModel):
    lesson_id: str
    status: Status
    project: str
    fingerprint: str
    tool: str | None
    rule: str
    opened_at: datetime
    last_failed_at: datetime
    failure_runs: int
    unassisted_successes: int
    transitions: list[TransitionView]

    @classmethod
    def of(cls, lesson: Lesson, **more: Any) -> Self:
        return cls.model_validate(vars(lesson) | {"lesson_id": lesson.id} | more)


class LessonDetail(LessonView):
    events: list[dict[str, Any]] = Field(description="In the form that an import takes.")


class RetrievalView(BaseModel):
    status: Availability
    lessons: list[LessonView]
    detail: str | None = Field(description="When UNAVAILABLE: what is damaged, and the repair.")


class ScheduleView(BaseModel):
    id: str
    source: Source
    channel: str
    conversation: str
    thread: str
    sender: str
    text: str
    agent: str | None
    cron: str | None
    at: datetime | None
    timezone: str
    due_at: datetime | None = Field(description="Null once it has nothing left to fire.")
    fired_at: datetime | None
    request_id: str | None = Field(description="Of the last firing.")
    refusal: str | None = Field(description="Why the last firing made no request.")


def lesson_detail(lesson: Lesson, events: Sequence[Event]) -> LessonDetail:
    return LessonDetail.of(lesson, events=[as_written(event) for event in events])


def retrieval(found: Retrieval) -> RetrievalView:
    lessons = [LessonView.of(lesson) for lesson in found.lessons]
    return RetrievalView(status=found.status, lessons=lessons, detail=found.detail)


def schedule(stored: Schedule) -> ScheduleView:
    return ScheduleView.model_validate(vars(stored) | {"conversation": stored.chat})
