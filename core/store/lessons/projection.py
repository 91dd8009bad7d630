"""The one writer of the log. It appends and projects in one transaction, under one lock.

So the log's order is the order in which events were evaluated, however many processes write, and a replay
gives the same lessons.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import sqlalchemy as sa

from core.errors import Refused
from core.rules.lessons.evaluator import OPEN, RETRIEVABLE, Evaluator, Event, Lesson, Vote, vote_of
from core.rules.lessons.runs import events_of
from core.store.batch import PLANNER_SETTINGS
from core.store.database import Database
from core.store.dialects import among, exclude_others
from core.store.flush import Write, flush
from core.store.lessons import index, reports
from core.store.lessons.integrity import Damaged, glance, seal, sealed, watching
from core.store.lessons.tables import PROJECTION, Head, events, heads, lessons
from core.store.tables import revisions
from core.text import to_json

CHUNK = 5000
REPORTS_AT_ONCE = 500
MOST_UNSAVED_TERMS = 100_000
_LOCK = 0x6C6573736F6E

_KNOWN_IDS = sa.select(events.c.id).where(among(events.c.id))
_OF_LESSONS = sa.select(events).where(among(events.c.lesson_id)).order_by(events.c.lesson_id, events.c.seq)
_OF_RUNS = sa.select(events).where(among(events.c.run_id))
_LESSONS = sa.select(lessons).where(among(lessons.c.id))
_OF_TOOLS = sa.select(lessons).where(
    lessons.c.project == sa.bindparam("project"), lessons.c.tool.is_not(None), among(lessons.c.tool)
)


class Projection:
    def __init__(self, connection: sa.Connection, evaluator: Evaluator) -> None:
        self.connection = connection
        self._evaluator = evaluator
        self._head = Head(evaluator.version)
        self._announce = False
        self._counts: Counter[str] = Counter()  # changes to the number of lessons with each term

    def open(self) -> None:
        head = glance(self.connection)
        self._head, self._announce = head or self._head, head is None
        if self._head.evaluator != self._evaluator.version:
            self.rebuild()

    def close(self) -> None:
        self._save_counts()
        if self._head.seq:
            self.connection.execute(heads.delete())
            self.connection.execute(heads.insert(), vars(self._head))
        if self._announce:
            announce(self.connection)

    def append(self, incoming: Sequence[Event]) -> int:
        """Returns how many were new."""
        # Only the order within a lesson matters. Together, its events cost one write of its row.
        ordered = [event for its_events in _by_lesson(incoming).values() for event in its_events]
        return sum(self._append(ordered[start : start + CHUNK]) for start in range(0, len(ordered), CHUNK))

    def take_reports(self) -> bool:
        """Turns the oldest reports of runs into events. Returns whether more may be waiting."""
        taken = reports.take(self.connection, REPORTS_AT_ONCE)
        known = cache(self._of_tools)
        pending: list[Event] = []
        opening = False
        for report in taken:
            about = report.project, to_json(report.tools)
            # Appended in bulk, except where the events so far decide which lesson this report is about.
            if opening or (report.failed and any(lesson.status in OPEN for lesson in known(*about))):
                self.append(pending)
                pending.clear()
                known.cache_clear()
            made = list(events_of(report, known(*about)))
            opening = not {event.lesson_id for event in made} <= {lesson.id for lesson in known(*about)}
            pending += made
        self.append(pending)
        return len(taken) == REPORTS_AT_ONCE

    def _of_tools(self, project: str, tools: str) -> list[Lesson]:
        found = sealed(self.connection, _OF_TOOLS, {"project": project, "ids": tools})
        return sorted(found, key=lambda lesson: lesson.number)

    def rebuild(self) -> None:
        connection = self.connection
        inspector = sa.inspect(connection)
        for table in PROJECTION:
            if inspector.has_table(table.name):
                if {column["name"] for column in inspector.get_columns(table.name)} == set(table.c.keys()):
                    connection.execute(table.delete())
                    continue
                table.drop(connection)
            table.create(connection)
        index.empty(connection)
        last = connection.scalar(sa.select(sa.func.max(events.c.seq))) or 0
        self._head, self._announce = Head(self._evaluator.version, last), True
        for after in range(0, last, CHUNK):
            page = sa.select(events).where(events.c.seq.between(after + 1, after + CHUNK))
            self._project(self._events(page.order_by(events.c.seq)), after)

    def _append(self, incoming: Sequence[Event]) -> int:
        seen = set(self.connection.scalars(_KNOWN_IDS, {"ids": to_json([event.id for event in incoming])}))
        fresh, after = [], self._head.seq
        for event in incoming:
            if event.id not in seen:
                seen.add(event.id)
                self._head.seq = event.seq = self._head.seq + 1
                fresh.append(event)
        if fresh:
            self._project(fresh, after)
            flush(self.connection, [("insert", events, [vars(event).copy() for event in fresh])])
        return len(fresh)

    def _project(self, fresh: Sequence[Event], after: int) -> None:
        """`fresh` are the events that follow number `after` in the log."""
        new = _by_lesson(fresh)
        before = {one.id: one for one in sealed(self.connection, _LESSONS, {"ids": to_json(list(new))})}
        unopened = [lesson_id for lesson_id in new if lesson_id not in before]
        early = _by_lesson(self._events(_OF_LESSONS.where(events.c.seq <= after), unopened))
        runs = {event.run_id for event in fresh if event.lesson_id in before}
        votes: dict[str, list[Vote]] = defaultdict(list)
        for event in self._events(_OF_RUNS, runs):
            if event.seq <= after and (vote := vote_of(event)):
                votes[event.lesson_id].append(vote)
        changes = []
        for lesson_id, its_events in new.items():
            if old := before.get(lesson_id):
                lesson: Lesson | None = self._evaluator.advance(old, its_events, votes[lesson_id])
            else:
                lesson = self._evaluator.replay(early[lesson_id] + its_events)
            if lesson and lesson != old:
                changes.append((old, lesson))
        self._save(changes)

    def _save(self, changes: Sequence[tuple[Lesson | None, Lesson]]) -> None:
        head = self._head
        inserts: Write = ("insert", lessons, [])
        updates: Write = ("update", lessons, [])
        leaving, entering = [], []
        for old, new in changes:
            row = vars(new) | {"seal": seal(new)}
            (updates if old else inserts)[2].append(row)
            head.seals += row["seal"] - (seal(old) if old else 0)
            was = old if old and old.status in RETRIEVABLE else None
            if not (was and new.status in RETRIEVABLE and was.rule == new.rule):
                leaving += [was] if was else []
                entering += [new] if new.status in RETRIEVABLE else []
        flush(self.connection, [write for write in (inserts, updates) if write[2]])
        index.change(self.connection, leaving, entering, self._counts)
        if len(self._counts) > MOST_UNSAVED_TERMS:
            self._save_counts()
        head.retrievable += len(entering) - len(leaving)
        self._announce |= bool(leaving or entering)

    def _save_counts(self) -> None:
        index.add_counts(self.connection, self._counts)
        self._head.postings += self._counts.total()
        self._counts.clear()

    def _events(self, query: sa.Executable, ids: Iterable[str] = ()) -> list[Event]:
        return [Event(*row) for row in self.connection.execute(query, {"ids": to_json(list(ids))}).all()]


def _by_lesson(found: Iterable[Event]) -> dict[str, list[Event]]:
    grouped: dict[str, list[Event]] = defaultdict(list)
    for event in found:
        grouped[event.lesson_id].append(event)
    return grouped


def announce(connection: sa.Connection) -> None:
    """Tells every process that what it knows about the lessons is out of date."""
    connection.execute(revisions.update().values(lessons=revisions.c.lessons + 1))


@contextmanager
def locked(database: Database, patience: float = 0) -> Iterator[sa.Connection]:
    """With `patience`, waits no more than that many seconds for another writer, then raises `StoreDown`."""
    settings = f"{PLANNER_SETTINGS}; SET LOCAL lock_timeout = {int(patience * 1000)}"
    with database.connect() as connection, database.begin(connection, settings):
        exclude_others(connection, _LOCK)
        yield connection


@contextmanager
def writing(database: Database, evaluator: Evaluator, patience: float = 0) -> Iterator[Projection]:
    with locked(database, patience) as connection, watching():
        projection = Projection(connection, evaluator)
        projection.open()
        yield projection
        projection.close()


def rebuild(database: Database, evaluator: Evaluator) -> None:
    try:
        with locked(database) as connection, watching():
            projection = Projection(connection, evaluator)
            projection.rebuild()
            projection.close()
    except Damaged as damage:
        raise Refused(
            f"the log itself is damaged: {damage.fault}; restore lesson_events from a backup"
        ) from None


def condemn(connection: sa.Connection, fault: str) -> None:
    """Keeps what only a full audit could see, so that runs see it too."""
    connection.execute(heads.update().values(fault=fault))
    announce(connection)
