"""Reads of the lessons. Each sees one moment of the store, and raises `Damaged` rather than mislead."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from core.errors import NotFound
from core.rules.lessons import relevance
from core.rules.lessons.evaluator import Event, Lesson, Status
from core.store.batch import PLANNER_SETTINGS
from core.store.database import Database
from core.store.lessons import index
from core.store.lessons.integrity import Damaged, sealed, watching
from core.store.lessons.tables import IS_STANDING, events, lessons
from core.text import storable

# Only a bitmap scan can read a GIN index.
_SNAPSHOT = f"BEGIN ISOLATION LEVEL REPEATABLE READ{PLANNER_SETTINGS}; SET LOCAL enable_bitmapscan = on"
_BY_NUMBER = sa.select(lessons).where(lessons.c.number.in_(sa.bindparam("numbers", expanding=True)))
_STANDING = (
    sa.select(lessons)
    .where(lessons.c.project == sa.bindparam("project"), lessons.c.status == sa.bindparam("status"))
    .where(sa.text(IS_STANDING))
    .order_by(lessons.c.last_failed_at.desc())
    .limit(relevance.MOST_LESSONS)
)


@contextmanager
def reading(database: Database) -> Iterator[sa.Connection]:
    with database.connect() as connection, watching():
        connection.exec_driver_sql("BEGIN" if database.is_sqlite else _SNAPSHOT)
        try:
            yield connection
        finally:
            connection.rollback()


def relevant(connection: sa.Connection, project: str, text: str, *, with_tools: bool) -> list[Lesson] | None:
    """None if the project has nothing retrievable.

    Lessons that share words with the text come first. Free places go to enforced ones, and then to those about
    tools, since a message seldom names the tool that it will need.
    """
    everything = relevance.term(project)
    spread = index.spread_of(connection, [everything, *relevance.query_terms(project, text)])
    if not (total := spread.pop(everything, 0)):
        return None
    numbers = relevance.best(index.matches(connection, spread), spread, total)
    found = {one.number: one for one in sealed(connection, _BY_NUMBER, {"numbers": numbers})} if numbers else {}
    if len(found) < len(numbers) or (spread and not numbers):
        raise Damaged("the search index does not match the lessons")
    chosen = [found[number] for number in numbers]
    for status in ("enforced", "verified") if with_tools else ("enforced",):
        if len(chosen) < relevance.MOST_LESSONS:
            standing = sealed(connection, _STANDING, {"project": project, "status": status})
            chosen += [lesson for lesson in standing if lesson not in chosen]
    return chosen[: relevance.MOST_LESSONS]


def listing(
    connection: sa.Connection,
    project: str | None = None,
    status: Status | None = None,
    limit: int | None = None,
    before: int | None = None,
) -> list[Lesson]:
    """Newest first. `before` is the `number` of the last one on the page before."""
    query = sa.select(lessons).order_by(lessons.c.number.desc()).limit(limit)
    wanted = {"project": project and storable(project), "status": status}
    query = query.filter_by(**{name: value for name, value in wanted.items() if value})
    return sealed(connection, query.where(lessons.c.number < before) if before else query)


def counts(connection: sa.Connection) -> dict[Status, int]:
    by_status = sa.select(lessons.c.status, sa.func.count()).group_by(lessons.c.status)
    return {row[0]: row[1] for row in connection.execute(by_status)}


def get(connection: sa.Connection, lesson_id: str) -> Lesson:
    if found := sealed(connection, sa.select(lessons).filter_by(id=storable(lesson_id))):
        return found[0]
    raise NotFound(f"there is no lesson {storable(lesson_id)}")


def evidence(connection: sa.Connection, lesson_id: str, most_exposures: int | None = None) -> list[Event]:
    """A lesson's events, oldest first. Exposures can be countless, so only the latest may be wanted."""
    its = sa.select(events).filter_by(lesson_id=lesson_id).order_by(events.c.seq.desc())
    exposed = events.c.type == "exposure"
    queries = its.where(~exposed), its.where(exposed).limit(most_exposures)
    return sorted((Event(*row) for query in queries for row in connection.execute(query)), key=lambda e: e.seq)


def log_size(connection: sa.Connection) -> tuple[int, int]:
    """The number of events, and the characters of their data."""
    totals = sa.select(sa.func.count(), sa.func.sum(sa.func.length(events.c.data, type_=sa.BigInteger)))
    count, size = connection.execute(totals).one()
    return count, int(size or 0)
