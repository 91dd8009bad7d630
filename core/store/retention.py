"""Gathers the facts for the retention rule, and deletes the runtime records that it lets go."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from config.memory import RetentionSettings
from core.rules.retention import DAY, SIZE_LIMIT_DAYS, Record, Verdict, age_limit, decide, standing_of
from core.rules.states import State
from core.store.batch import PLANNER_SETTINGS
from core.store.database import Database
from core.store.dialects import among
from core.store.tables import blobs, conversations, journal, outbox, requests, steps
from core.text import to_json

_r = requests.c


def _has_outgoing(condition: str) -> sa.ColumnElement[bool]:
    return sa.exists().where(outbox.c.request_id == _r.id, sa.text(f"outbox.{condition}"))


# A disposition covers only what its operator could see, and a retry ends the request anew.
_disposed = sa.func.coalesce(_r.disposed_at >= _r.ended_at, sa.false())
_unpruned = _r.ended_at.is_not(None), _r.pruned_at.is_(None)
_FLAGS = _r.risky, _disposed, _has_outgoing("ended_at IS NULL"), _has_outgoing("state = 'failed'")
_FACTS = sa.select(_r.id, _r.conversation_id, _r.state, _r.ended_at, _r.size, *_FLAGS)

_LOCK = (
    sa.select(conversations.c.id)
    .where(among(conversations.c.id))
    .order_by(conversations.c.id)
    .with_for_update(key_share=True)
)
_RUNTIME = ("frozen", "files", "joined", "awaiting", "draft", "partial", "trace", "new_text")
_MARK = (
    requests.update()
    .where(among(_r.id), sa.func.coalesce(_r.pruned_at, 0) == 0)  # worded to rule out the partial index
    .values(pruned_at=sa.bindparam("now"), size=0, quote="", **dict.fromkeys(_RUNTIME, sa.null()))
    .returning(_r.id)
)
_DELETES = [table.delete().where(among(table.c.request_id)) for table in (journal, steps, blobs, outbox)]


class Facts(NamedTuple):
    id: str
    conversation_id: str
    state: State
    ended_at: float | None
    size: int
    risky: bool
    disposed: bool
    unsent: bool
    undelivered: bool

    def verdict(self, settings: RetentionSettings, now: float) -> Verdict:
        age = 0 if self.ended_at is None else (now - self.ended_at) / DAY
        standing = standing_of(self.state, age, settings, unsent=self.unsent, undelivered=self.undelivered)
        return decide(Record(standing, age, self.size, self.risky, self.disposed), settings)

    @property
    def is_final(self) -> bool:
        """Neither a retry nor a resend can bring it back."""
        return not (self.state == "failed" or self.undelivered)


def _limits(settings: RetentionSettings, now: float) -> tuple[sa.ColumnElement[bool], sa.ColumnElement[bool]]:
    """Whether a record is over the age limit, and whether it is over the size limit."""
    large = sa.and_(_r.size > settings.max_bytes, _r.ended_at <= now - SIZE_LIMIT_DAYS * DAY)
    return _r.ended_at < now - age_limit(settings) * DAY, large


def census(connection: sa.Connection, settings: RetentionSettings, now: float) -> list[tuple[Facts, int, int]]:
    """Groups the runtime records that the rule cannot tell apart: one of each, their number and their bytes."""
    traits = [_r.state, *_FLAGS, *_limits(settings, now)]
    named = [trait.label(f"trait{number}") for number, trait in enumerate(traits)]
    each = sa.select(*named, _r.ended_at, _r.size).where(_r.pruned_at.is_(None)).subquery()
    *shared, ended_at, size = each.c
    # The youngest and smallest of a group is on the same side of each limit as the rest.
    totals = sa.func.max(ended_at), sa.func.min(size), sa.func.count(), sa.func.sum(size)
    return [
        (Facts("", "", state, end, least, risky, disposed, unsent, undelivered), count, int(total))
        for state, risky, disposed, unsent, undelivered, _, _, end, least, count, total in connection.execute(
            sa.select(*shared, *totals).group_by(*shared)
        )
    ]


def candidates(database: Database, settings: RetentionSettings, now: float, size: int) -> Iterator[list[Facts]]:
    """Pages of the records that are over a limit, oldest first. Nothing is locked."""
    oldest_kept = now - min(age_limit(settings), SIZE_LIMIT_DAYS) * DAY
    over = _FACTS.where(*_unpruned, _r.ended_at <= oldest_kept, sa.or_(*_limits(settings, now)))
    over = over.where(sa.or_(~_r.risky, _disposed)).order_by(_r.ended_at, _r.id).limit(size)
    query = over
    while True:
        with database.connect() as connection:
            page = [Facts(*row) for row in connection.execute(query).all()]
        yield page
        if len(page) < size:
            return
        last = page[-1]
        query = over.where(_r.ended_at >= last.ended_at, sa.or_(_r.ended_at > last.ended_at, _r.id > last.id))


def prune(
    database: Database, settings: RetentionSettings, now: float, page: Sequence[Facts]
) -> list[tuple[Facts, Verdict]]:
    """Prunes those of a page that the rule lets go, and returns them.

    One that could have come back since is judged again under its conversation's lock, which a retry and a
    resend hold too. The others need no lock, so pruning does not hold up a conversation that is in use.
    """
    doomed = [facts for facts in page if facts.verdict(settings, now).action == "prune"]
    pruned = []
    if final := [facts for facts in doomed if facts.is_final]:
        with database.connect() as connection, database.begin(connection, PLANNER_SETTINGS):
            pruned += _delete(connection, settings, now, final)
    if unsure := [facts for facts in doomed if not facts.is_final]:
        with database.connect() as connection, database.begin(connection, PLANNER_SETTINGS):
            connection.execute(_LOCK, _ids([facts.conversation_id for facts in unsure]))
            present = connection.execute(_FACTS.where(among(_r.id)), _ids([facts.id for facts in unsure]))
            pruned += _delete(connection, settings, now, [Facts(*row) for row in present.all()])
    return pruned


def _delete(
    connection: sa.Connection, settings: RetentionSettings, now: float, records: Sequence[Facts]
) -> list[tuple[Facts, Verdict]]:
    judged = {facts.id: (facts, facts.verdict(settings, now)) for facts in records}
    doomed = sorted(key for key, (_, verdict) in judged.items() if verdict.action == "prune")
    marked = connection.scalars(_MARK, _ids(doomed) | {"now": now}).all()
    for delete in _DELETES:
        connection.execute(delete, _ids(marked))
    return [judged[key] for key in marked]


def _ids(ids: Sequence[str]) -> dict[str, Any]:
    return {"ids": to_json(ids)}


def undisposed(connection: sa.Connection, ended_before: float, after: str, limit: int) -> list[tuple[str, str]]:
    """High-risk records that have ended, in order of id: each one's id and its conversation's."""
    waiting = *_unpruned, _r.risky, ~_disposed, _r.ended_at < ended_before, _r.id > after
    query = sa.select(_r.id, _r.conversation_id).where(*waiting).order_by(_r.id).limit(limit)
    return [(row.id, row.conversation_id) for row in connection.execute(query)]
