"""The lessons as a whole: for runs, operators and other systems. Every call blocks."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from config.settings import Settings
from core.errors import Refused, StoreDown
from core.rules.lessons.evaluator import OPERATOR_MOVES, Action, Evaluator, Event, Lesson, Status
from core.store.database import Database
from core.store.dialects import now
from core.store.lessons import projection, queries, reports
from core.store.lessons.integrity import Damaged, audit, glance, watching

# Nothing was ever written; nothing is retrievable; something is; the projection is damaged.
Availability = Literal["UNINITIALIZED", "EMPTY", "AVAILABLE", "UNAVAILABLE"]

PATIENCE_SECONDS = 0.5
SHOWN_EXPOSURES = 50


@dataclass(frozen=True)
class Health:
    status: Availability
    detail: str
    events: int = 0
    lessons: dict[Status, int] = field(default_factory=dict)
    evaluator: str | None = None


@dataclass(frozen=True)
class Retrieval:
    status: Availability
    lessons: Sequence[Lesson] = ()
    detail: str | None = None  # what is damaged, and the repair


class Memory:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._evaluator = Evaluator(settings.lessons)

    def add(self, events: Sequence[Event]) -> int:
        """All or none, in the order of their times. Returns how many were new."""
        if not events:
            return 0
        with projection.writing(self._database, self._evaluator) as log:
            return log.append(sorted(events, key=lambda event: event.at))

    def catch_up(self) -> bool:
        """Takes in what runs have reported. Returns whether more may be waiting.

        It does not outwait a long import or a rebuild, and leaves damage for the next query to report.
        """
        with contextlib.suppress(StoreDown, Damaged):
            if self._database.read(reports.any_waiting):
                with projection.writing(self._database, self._evaluator, PATIENCE_SECONDS) as log:
                    return log.take_reports()
        return False

    def rebuild(self) -> Health:
        projection.rebuild(self._database, self._evaluator)
        return self.health()

    def health(self) -> Health:
        """Audits every lesson. Once it has found damage, runs are refused their lessons too."""
        self.catch_up()
        try:
            with queries.reading(self._database) as connection:
                head, counts = audit(connection), queries.counts(connection)
        except Damaged as damage:
            self._confirm_damage()
            return Health("UNAVAILABLE", str(damage))
        if head is None:
            return Health("UNINITIALIZED", "no event was ever written; the first one sets the lessons up")
        if head.evaluator != self._evaluator.version:
            return self.rebuild()
        detail = f"{head.retrievable} of {sum(counts.values())} lessons can be retrieved"
        return Health("AVAILABLE" if head.retrievable else "EMPTY", detail, head.seq, counts, head.evaluator)

    def _confirm_damage(self) -> None:
        """Looks again under the writers' lock, since a rebuild may have just mended it."""
        with contextlib.suppress(Damaged), projection.locked(self._database) as connection, watching():
            try:
                audit(connection)
            except Damaged as damage:
                projection.condemn(connection, damage.fault)

    def retrieve(self, project: str, text: str, *, with_tools: bool = True) -> Retrieval:
        """What a run in this project would be told for this message."""
        try:
            with queries.reading(self._database) as connection:
                if glance(connection) is None:
                    return Retrieval("UNINITIALIZED")
                found = queries.relevant(connection, project, text, with_tools=with_tools)
        except Damaged as damage:
            return Retrieval("UNAVAILABLE", detail=str(damage))
        return Retrieval("EMPTY") if found is None else Retrieval("AVAILABLE", found)

    def listing(
        self,
        project: str | None = None,
        status: Status | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> list[Lesson]:
        """Newest first. `before` is the `number` of the last one on the page before."""
        self.catch_up()
        with queries.reading(self._database) as connection:
            glance(connection)
            return queries.listing(connection, project, status, limit, before)

    def inspect(self, lesson_id: str, *, whole: bool = False) -> tuple[Lesson, list[Event]]:
        """A lesson and its events. Unless `whole`, only the latest exposures are among them."""
        self.catch_up()
        with queries.reading(self._database) as connection:
            glance(connection)
            lesson = queries.get(connection, lesson_id)
            return lesson, queries.evidence(connection, lesson.id, None if whole else SHOWN_EXPOSURES)

    def act(
        self, lesson_id: str, action: Action, by: str, *, rule: str | None = None, note: str | None = None
    ) -> tuple[Lesson, list[Event]]:
        """Records an operator's action. Returns the lesson as it then is: for an export, with every event."""
        from core.rules.lessons.incoming import checked

        self.catch_up()
        with projection.writing(self._database, self._evaluator) as log:
            lesson = queries.get(log.connection, lesson_id)
            if OPERATOR_MOVES.get(action) == lesson.status:
                raise Refused(f"lesson {lesson.id} is already {lesson.status}")
            event = {
                "event_id": secrets.token_hex(12),
                "type": "operator_action",
                "lesson_id": lesson.id,
                "occurred_at": datetime.fromtimestamp(now(log.connection), UTC),
            }
            log.append([checked(event | {"action": action, "by": by, "rule": rule, "note": note}, action)])
        return self.inspect(lesson.id, whole=action == "export")
