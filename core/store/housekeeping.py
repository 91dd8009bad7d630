"""Everything else that would grow without end: transcripts, if they are to go, and small leftovers."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from config.memory import RetentionSettings
from core.rules.retention import DAY
from core.store.database import Database
from core.store.people import CODE_SECONDS
from core.store.requests import id_at
from core.store.schedules import schedules
from core.store.schema import Condition
from core.store.tables import (
    conversations,
    leases,
    outbox,
    pauses,
    people,
    pruned,
    receipts,
    requests,
    tallies,
)
from core.store.tallies import ALL_TIME

RECEIPT_DAYS = 7
TALLY_DAYS = 30
SPENT_SCHEDULE_DAYS = 7


def tidy(database: Database, settings: RetentionSettings, now: float, size: int) -> Iterator[tuple[str, int]]:
    """Deletes in transactions of at most `size` rows. After each, it yields what it deleted and how many."""
    for name, order, conditions in _leftovers(settings, now):
        for count in _delete(database, order, conditions, size):
            yield name, count


def _leftovers(
    settings: RetentionSettings, now: float
) -> Iterator[tuple[str, sa.Column[Any], list[Condition]]]:
    """Each kind's name, the indexed column along which it is walked, and what makes a row due."""
    r, c, o = requests.c, conversations.c, outbox.c
    idle_since = now - DAY
    if settings.transcript_days is not None:
        said_before = now - settings.transcript_days * DAY
        idle_since = max(idle_since, said_before)
        yield "transcripts", r.id, [r.id < id_at(said_before), r.ended_at < said_before, pruned]
    still_open = sa.exists().where(r.id == receipts.c.request_id, r.ended_at.is_(None))
    yield "dedup_keys", receipts.c.at, [receipts.c.at < now - RECEIPT_DAYS * DAY, ~still_open]
    yield "notices", o.id, [o.request_id.is_(None), o.ended_at < now]
    empty = [~sa.exists().where(table.c.conversation_id == c.id) for table in (requests, outbox)]
    unclaimed = c.worker.is_(None), c.courier.is_(None), c.live == 0, c.unsent == 0
    yield "conversations", c.id, [c.last_id < id_at(idle_since), *unclaimed, *empty]
    spent = schedules.c.due_at.is_(None), schedules.c.fired_at < now - SPENT_SCHEDULE_DAYS * DAY
    yield "schedules", schedules.c.id, [*spent, schedules.c.source != "config"]
    yield "pauses", pauses.c.until, [pauses.c.until < now]
    yield "leases", leases.c.id, [leases.c.expires_at < now - DAY]
    yield "pairing_codes", people.c.at, [people.c.state == "pending", people.c.at < now - CODE_SECONDS]
    yield "tallies", tallies.c.slot, [tallies.c.slot > ALL_TIME, tallies.c.slot < int(now - TALLY_DAYS * DAY)]


def _delete(database: Database, order: sa.Column[Any], due: list[Condition], size: int) -> Iterator[int]:
    table = order.table
    keys = list(table.primary_key)
    page = query = sa.select(order.label("place"), *keys).where(*due).order_by(order).limit(size)
    while True:
        with database.connect() as connection:
            found = connection.execute(query).all()
        if not found:
            return
        with database.transaction() as connection:
            # The delete checks again, once the locks are held. A row that is in use waits for the next round.
            free = sa.select(*keys).where(_one_of(keys, [row[1:] for row in found]))
            held = connection.execute(free.with_for_update(skip_locked=True)).all()
            deleted = (
                connection.execute(table.delete().where(_one_of(keys, held), *due)).rowcount if held else 0
            )
        yield deleted
        if len(found) < size or not deleted:
            return
        query = page.where(order >= found[-1].place)


def _one_of(keys: list[sa.Column[Any]], rows: Sequence[Sequence[Any]]) -> Condition:
    if len(keys) == 1:
        return keys[0].in_([row[0] for row in rows])
    return sa.tuple_(*keys).in_([tuple(row) for row in rows])
