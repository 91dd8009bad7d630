"""Scheduled messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from core.store.dialects import clock, upsert
from core.store.ledger import Ledger
from core.store.records import Conversation
from core.store.schema import Key, index, table
from core.text import storable

Source = Literal["config", "operator", "agent"]


@dataclass
class Schedule:
    id: Key
    source: Source
    conversation_id: Key  # which need not exist yet
    channel: str
    chat: str
    thread: str
    is_group: bool
    sender: str
    sender_name: str
    text: str
    agent: str | None
    cron: str | None
    at: float | None
    timezone: str
    due_at: float | None  # None once it has nothing left to fire
    fired_at: float | None = None
    request_id: str | None = None  # of the last firing
    refusal: str | None = None  # why the last firing made no request

    @property
    def conversation(self) -> Conversation:
        return Conversation.of(self.channel, self.chat, self.thread, self.is_group)


schedules = table(
    "schedules",
    Schedule,
    ("id",),
    sa.CheckConstraint("(cron IS NULL) <> (at IS NULL)", name="repeats_or_fires_once"),
    index("schedules_due", "due_at", where="due_at IS NOT NULL"),
    index("schedules_of_conversation", "conversation_id", "sender"),
)
_s = schedules.c
_TIMING = ("cron", "at", "timezone")
_HISTORY = ("due_at", "fired_at", "request_id", "refusal")


def _load(connection: sa.Connection, query: sa.Executable) -> list[Schedule]:
    return [Schedule(*row) for row in connection.execute(query)]


def add(connection: sa.Connection, schedule: Schedule) -> Schedule:
    """Returns the stored one, which is an earlier one if its id was taken."""
    connection.execute(upsert(connection, schedules).on_conflict_do_nothing(), vars(schedule))
    return listing(connection, id=schedule.id)[0]


def listing(
    connection: sa.Connection, /, *, conversation: str | None = None, **wanted: str | None
) -> list[Schedule]:
    """The next to fire first. `conversation` is a conversation's id or a chat's; `wanted` names columns."""
    equal = {name: storable(value) for name, value in wanted.items() if value is not None}
    query = sa.select(schedules).filter_by(**equal).order_by(_s.due_at.nulls_last(), _s.id)
    if conversation:
        query = query.where(sa.literal(storable(conversation)).in_([_s.conversation_id, _s.chat]))
    return _load(connection, query)


def remove(connection: sa.Connection, /, **wanted: str) -> int:
    equal = {name: storable(value) for name, value in wanted.items()}
    return connection.execute(schedules.delete().filter_by(**equal)).rowcount


def due(connection: sa.Connection, limit: int) -> list[Schedule]:
    return _load(connection, sa.select(schedules).where(_s.due_at <= clock()).order_by(_s.due_at).limit(limit))


def take(ledger: Ledger, seen: Schedule) -> Schedule | None:
    """The schedule, locked and tracked, unless it has fired, changed or gone since it was seen."""
    same = {"id": seen.id, "due_at": seen.due_at, "conversation_id": seen.conversation_id}
    query = sa.select(schedules).filter_by(**same).with_for_update(skip_locked=True)
    found = ledger.rows.load(Schedule, query)
    return found[0] if found and found[0].due_at == seen.due_at else None


def sync(connection: sa.Connection, configured: Sequence[Schedule]) -> None:
    """Makes the config's schedules the stored ones. One whose timing is unchanged keeps its due time."""
    connection.execute(
        schedules.delete().where(_s.source == "config", _s.id.not_in([schedule.id for schedule in configured]))
    )
    row = upsert(connection, schedules)
    same_timing = sa.and_(*(_s[name].is_not_distinct_from(row.excluded[name]) for name in _TIMING))
    kept = {name: sa.case((same_timing, _s[name]), else_=row.excluded[name]) for name in _HISTORY}
    fresh = {column.name: row.excluded[column.name] for column in schedules.c if not column.primary_key}
    for schedule in sorted(configured, key=lambda schedule: schedule.id):
        connection.execute(row.on_conflict_do_update(index_elements=["id"], set_=fresh | kept), vars(schedule))
