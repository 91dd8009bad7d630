"""Gathers the facts for the retention rule, and deletes the runtime records that it lets go."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import sqlalchemy as sa

from config.memory import RetentionSettings
from core.rules.retention import DAY, SIZE_LIMIT_DAYS, Record, Verdict, age_limit, decide, standing_of
from core.store.batch import PLANNER_SETTINGS
from core.store.database import Database
from core.store.dialects import among, exclude_others
from core.store.requests import id_at
from core.store.schema import Condition
from core.store.tables import blobs, conversations, first_entry, journal, outbox, pruned, requests, steps
from core.text import to_json

# One pruner at a time, and none beside `forget`, which reaches a request's rows in another order.
ERASING_LOCK = 0x7265706C7972


_r = requests.c


def _has_outgoing(condition: str) -> Condition:
    return sa.exists().where(outbox.c.request_id == _r.id, sa.text(f"outbox.{condition}"))


# A disposition covers only what its operator could see, and a retry ends the request anew.
_disposed = sa.func.coalesce(_r.disposed_at >= _r.ended_at, sa.false())
_FLAGS = _r.risky, _disposed, _has_outgoing("ended_at IS NULL"), _has_outgoing("state = 'failed'")
# Few requests end with any of these. The others' rows are left alone, because an update touches every index.
_RUNTIME = _r.frozen, _r.files, _r.joined, _r.draft, _r.partial, _r.trace, _r.new_text
_untidy = sa.or_(_r.quote != "", *(column.is_not(None) for column in _RUNTIME))

# Never waits: a change that waited behind it would hold up its whole committer.
_LOCK = (
    sa.select(conversations.c.id)
    .where(conversations.c.id.in_(sa.select(_r.conversation_id).where(among(_r.id))))
    .with_for_update(key_share=True, skip_locked=True)
)
_DELETES = [table.delete().where(among(table.c.request_id)) for table in (journal, steps, blobs, outbox)]
_TIDY = requests.update().where(among(_r.id)).values({_r.quote: ""} | dict.fromkeys(_RUNTIME, sa.null()))


class Group(NamedTuple):
    """Runtime records that the rule cannot tell apart. Judging them as one spares the worker's interpreter."""

    verdict: Verdict
    records: int
    bytes: int
    ids: list[str]
    is_final: bool  # neither a retry nor a resend can bring them back
    is_untidy: bool


def _limits(settings: RetentionSettings, now: float) -> tuple[Condition, Condition]:
    """Whether a record is over the age limit, and whether it is over the size limit."""
    large = sa.and_(_r.size > settings.max_bytes, _r.ended_at <= now - SIZE_LIMIT_DAYS * DAY)
    return _r.ended_at < now - age_limit(settings) * DAY, large


def _grouping(settings: RetentionSettings, now: float, *which: Condition, named: bool) -> sa.Select[Any]:
    traits = [_r.state, *_FLAGS, _untidy, *_limits(settings, now)]
    labelled = [trait.label(f"trait{number}") for number, trait in enumerate(traits)]
    *shared, key, ended_at, size = sa.select(*labelled, _r.id, _r.ended_at, _r.size).where(*which).subquery().c
    # The youngest and smallest of a group is on the same side of each limit as the rest.
    totals = sa.func.max(ended_at), sa.func.min(size), sa.func.count(), sa.func.sum(size)
    ids = sa.func.aggregate_strings(key, " ") if named else sa.literal("")
    return sa.select(*shared, *totals, ids).group_by(*shared)


def _judged(rows: Iterable[Sequence[Any]], settings: RetentionSettings, now: float) -> Iterator[Group]:
    for state, risky, disposed, unsent, undelivered, untidy, _, _, end, least, count, total, ids in rows:
        age = 0 if end is None else (now - end) / DAY
        standing = standing_of(state, age, settings, unsent=unsent, undelivered=undelivered)
        verdict = decide(Record(standing, age, least, risky, disposed), settings)
        yield Group(verdict, count, int(total), ids.split(), not (state == "failed" or undelivered), untidy)


def census(connection: sa.Connection, settings: RetentionSettings, now: float) -> list[Group]:
    """Every runtime record, in groups that do not name their members."""
    everything = _grouping(settings, now, journal.c.request_id == _r.id, first_entry, named=False)
    return list(_judged(connection.execute(everything), settings, now))


def candidates(
    database: Database, settings: RetentionSettings, now: float, size: int
) -> Iterator[Sequence[str]]:
    """Pages of the ids of records that are over a limit, oldest first. Nothing is locked."""
    due = sa.or_(*_limits(settings, now)), sa.or_(~_r.risky, _disposed)
    # Each side is searched where there is least to pass over: few old requests still have a journal.
    split = id_at(now - age_limit(settings) * DAY)
    is_due = sa.select(_r.id).where(_r.id == journal.c.request_id, *due).scalar_subquery().is_not(None)
    old = sa.select(journal.c.request_id).where(journal.c.request_id < split, first_entry, is_due)
    young = sa.select(_r.id).where(_r.id >= split, *due, ~pruned)
    return chain(_pages(database, old, size), _pages(database, young, size))


def _pages(database: Database, ids: sa.Select[Any], size: int) -> Iterator[Sequence[str]]:
    (key,) = ids.selected_columns
    query, after = ids.where(key > sa.bindparam("after")).order_by(key).limit(size), ""
    while True:
        with database.connect() as connection:
            page = connection.scalars(query, {"after": after}).all()
        if not page:
            return
        yield page
        after = page[-1]


class Pruner:
    """Prunes by the rule as it stands at one moment."""

    def __init__(self, database: Database, settings: RetentionSettings, now: float) -> None:
        self._database, self._settings, self._now = database, settings, now
        self._groups = _grouping(settings, now, among(_r.id), ~pruned, named=True)
        self._locked_groups = _grouping(
            settings, now, among(_r.id), among(_r.conversation_id, "locked"), named=True
        )

    def prune(self, page: Sequence[str]) -> list[Group]:
        """Prunes those of a page that the rule lets go, and returns them.

        One that could come back is judged again under its conversation's lock, which a retry and a resend
        hold too; if that is taken, it waits for the next round. The others need no lock.
        """
        with self._database.connect() as connection, self._database.begin(connection, PLANNER_SETTINGS):
            exclude_others(connection, ERASING_LOCK)
            groups = self._doomed(connection.execute(self._groups, _ids(page)))
            doomed = [group for group in groups if group.is_final]
            if unsure := [group for group in groups if not group.is_final]:
                ids = _members(unsure)
                locked = to_json(connection.scalars(_LOCK, ids).all())
                doomed += self._doomed(connection.execute(self._locked_groups, ids | {"locked": locked}))
            ids = _members(doomed)
            for delete in _DELETES:
                connection.execute(delete, ids)
            connection.execute(_TIDY, _members(group for group in doomed if group.is_untidy))
        return doomed

    def _doomed(self, rows: Iterable[Sequence[Any]]) -> list[Group]:
        return [group for group in _judged(rows, self._settings, self._now) if group.verdict.action == "prune"]


def _members(groups: Iterable[Group]) -> dict[str, Any]:
    return _ids([key for group in groups for key in group.ids])


def _ids(ids: Sequence[str]) -> dict[str, Any]:
    return {"ids": to_json(ids)}


def undisposed(connection: sa.Connection, ended_before: float, after: str, limit: int) -> list[tuple[str, str]]:
    """High-risk records that have ended, in order of id: each one's id and its conversation's."""
    waiting = _r.risky, ~_disposed, _r.ended_at < ended_before, _r.id > after
    query = sa.select(_r.id, _r.conversation_id).where(*waiting).order_by(_r.id).limit(limit)
    return [(row.id, row.conversation_id) for row in connection.execute(query)]
