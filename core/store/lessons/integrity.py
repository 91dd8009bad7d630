"""Tells a sound projection from a damaged one, so that a loss is never passed off as "no lessons"."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
import sqlalchemy as sa

from core.errors import Refused
from core.rules.lessons.evaluator import RETRIEVABLE, Lesson
from core.store.lessons import index
from core.store.lessons.tables import IS_RETRIEVABLE, Head, events, heads, lessons, spreads

PAGE = 5000

_GLANCE = sa.select(
    sa.select(sa.func.max(events.c.seq)).scalar_subquery(),
    sa.exists().select_from(lessons).where(sa.text(IS_RETRIEVABLE)),
    sa.exists().select_from(index.entries),
    sa.exists().select_from(spreads),
    sa.exists().select_from(lessons),
)


class Damaged(Refused):
    def __init__(self, fault: str) -> None:
        super().__init__(f"the lessons are damaged: {fault}; run `replyq lessons rebuild`")
        self.fault = fault


@contextmanager
def watching() -> Iterator[None]:
    """Turns a missing table or column, or an unreadable value, into `Damaged`."""
    try:
        yield
    except json.JSONDecodeError:
        raise Damaged("a lesson cannot be read") from None
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        missing = getattr(error.orig, "sqlstate", None) in ("42P01", "42703") or cause.startswith("no such ")
        index_broken = getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_CORRUPT_VTAB
        if missing or index_broken or isinstance(error, sa.exc.IntegrityError):
            raise Damaged(cause) from None
        raise


def seal(lesson: Lesson) -> int:
    return zlib.crc32(orjson.dumps(lesson))


def sealed(connection: sa.Connection, query: sa.Executable, parameters: Any = None) -> list[Lesson]:
    """Runs a query for whole lessons, and checks each."""
    found = []
    for *values, expected in connection.execute(query, parameters).all():
        found.append(lesson := Lesson(*values))
        if seal(lesson) != expected:
            raise Damaged(f"lesson {lesson.id} does not match its checksum")
    return found


def glance(connection: sa.Connection) -> Head | None:
    """The checks that take constant time. None if nothing was ever written."""
    row = connection.execute(sa.select(heads)).first()
    last, *present, any_lesson = connection.execute(_GLANCE).one()
    if row is None:
        if last or any_lesson:
            raise Damaged("the projection's head is missing")
        return None
    head = Head(*row)
    if head.fault:
        raise Damaged(head.fault)
    if head.seq != (last or 0):
        raise Damaged(f"the log ends at event {last or 0}, and the projection at {head.seq}")
    if (head.retrievable and not all(present)) or (head.seals and not any_lesson):
        raise Damaged("the lessons or their search index are missing")
    return head


def audit(connection: sa.Connection) -> Head | None:
    """Reads every lesson."""
    if (head := glance(connection)) is None:
        return None
    seals = retrievable = 0
    page = sa.select(lessons).order_by(lessons.c.number).limit(PAGE)
    found = sealed(connection, page)
    while found:
        seals += sum(map(seal, found))
        retrievable += sum(lesson.status in RETRIEVABLE for lesson in found)
        found = sealed(connection, page.where(lessons.c.number > found[-1].number))
    if (seals, retrievable) != (head.seals, head.retrievable):
        raise Damaged("some lessons are missing")
    indexed = connection.scalar(sa.select(sa.func.count()).select_from(index.entries))
    postings = connection.scalar(sa.select(sa.func.sum(spreads.c.lessons))) or 0
    if (indexed, postings) != (head.retrievable, head.postings):
        raise Damaged("the search index does not match the lessons")
    return head
