"""How a run hands over what it learnt, from a commit that many conversations share: without any wait."""

from dataclasses import replace

import sqlalchemy as sa

from core.rules.lessons.runs import Report
from core.store.ledger import Ledger
from core.store.lessons.tables import reports
from core.store.tables import revisions

_unlocked = sa.select(revisions.c.id).with_for_update(skip_locked=True).correlate(None).scalar_subquery()
_ANNOUNCE = (
    revisions.update()
    .where(revisions.c.id == _unlocked)
    .values(lessons=revisions.c.lessons + 1)
    .returning(revisions.c.lessons)
)


def leave(ledger: Ledger, report: Report) -> None:
    """A failure is announced, so that the very next run takes it in. If that would wait, beat takes it in."""
    ledger.rows.add(report)
    if report.failed and (revision := ledger.rows.connection.scalar(_ANNOUNCE)):
        # The conversation's next run may begin in this same commit.
        known = ledger.directory
        ledger.directory = replace(known, revisions=replace(known.revisions, lessons=revision))


def any_waiting(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().select_from(reports))))


def take(connection: sa.Connection, most: int) -> list[Report]:
    oldest = sa.select(reports.c.id).order_by(reports.c.id).limit(most).correlate(None)
    taken = connection.execute(reports.delete().where(reports.c.id.in_(oldest)).returning(reports))
    return sorted((Report(*row) for row in taken), key=lambda report: report.id)
