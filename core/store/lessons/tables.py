"""`lesson_events` is the truth. All else here but the reports can be made again from it."""

from dataclasses import dataclass

import sqlalchemy as sa

from core.rules.lessons.evaluator import Event, Lesson
from core.rules.lessons.runs import Report
from core.store.schema import Key, index, table


@dataclass
class Head:
    """One row, written with every change of the projection, so that a loss or a stray edit shows."""

    evaluator: str
    seq: int = 0  # of the last event that is in the projection
    retrievable: int = 0
    seals: int = 0  # the sum of the lessons' seals
    postings: int = 0  # the sum of the terms' counts
    fault: str | None = None  # what an audit found
    id: int = 1


@dataclass
class Spread:
    """How many retrievable lessons have a term."""

    term: Key
    lessons: int


IS_RETRIEVABLE = "status IN ('verified', 'enforced')"
IS_STANDING = "(status = 'enforced' OR (status = 'verified' AND tool IS NOT NULL))"

reports = table("lesson_reports", Report, ("id",))

events = table(
    "lesson_events",
    Event,
    ("seq",),
    index("lesson_events_by_id", "id", unique=True),
    index("lesson_events_of_lesson", "lesson_id", "seq"),
    index("lesson_events_of_run", "run_id"),
)

lessons = table(
    "lessons",
    Lesson,
    ("id",),
    sa.Column("seal", sa.BigInteger(), nullable=False),  # a checksum of the other columns
    index("lessons_by_number", "number", unique=True),
    index("lessons_of_tool", "project", "tool", where="tool IS NOT NULL"),
    index("lessons_retrievable", "project", where=IS_RETRIEVABLE),
    index("lessons_standing", "project", "status", "last_failed_at", where=IS_STANDING),
)

spreads = table("lesson_terms", Spread, ("term",))
heads = table("lesson_head", Head, ("id",))

PROJECTION = (lessons, spreads, heads)
