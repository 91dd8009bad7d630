"""Gathers the facts for the retention rule, and deletes the runtime records that it lets go."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import sqlalchemy as sa

from config.memory import RetentionSettings
from core.rules.retention import DAY, SIZE_LIMIT_DAYS, Record, Verdict, age_limit, decide, standing_of
from core.rules.states import State
from core.store.batch import PLANNER_SETTINGS
from core.store.database import Database
from core.store.dialects import among, exclude_others
from core.store.requests import id_at
from core.store.tables import blobs, conversations, first_entry, journal, outbox, pruned, requests, steps
from core.text import to_json

# Pruning and forgetting reach a request's rows in different orders, and would deadlock.
ERASING_LOCK = 0x7265706C7972

_r = requests.c


def _has_outgoing(condition: str) -> sa.ColumnElement[bool]:
    return sa.exists().where(outbox.c.request_id == _r.id, sa.text(f"outbox.{condition}"))


# A disposition covers only what its operator could see, and a retry ends the request anew.
_disposed = sa.func.coalesce(_r.disposed_at >= _r.ended_at, sa.false())
_FLAGS = _r.risky, _disposed, _has_outgoing("ended_at IS NULL"), _has_outgoing("state = 'failed'")
# Few requests end with any of these. The others' rows are left alone, because an update touches every index.
_RUNTIME = _r.frozen, _r.files, _r.joined, _r.draft, _r.partial, _r.trace, _r.new_text
_untidy = sa.or_(_r.quote != "", *(column.is_not(None) for column in _RUNTIME))
_FACTS = sa.select(_r.id, _r.conversation_id, _r.state, _r.ended_at, _r.size, *_FLAGS, _untidy).where(
    among(_r.id)
)

# Never waits: a change that waited behind it would hold up its whole committer.
_LOCK = (
    sa.select(conversations.c.id)
    .where(among(conversations.c.id))
    .with_for_update(key_share=True, skip_locked=True)
)
_DELETE_JOURNAL = journal.delete().where(among(journal.c.request_id)).returning(journal.c.request_id)
_DELETES = [table.delete().where(among(table.c.request_id)) for table in (steps, blobs, outbox)]
_TIDY = requests.update().where(among(_r.id)).values({_r.quote: ""} | dict.fromkeys(_RUNTIME, sa.null()))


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
    untidy: bool = False

    def verdict(self, settings: RetentionSettings, now: float) -> Verdict:
        age = 0 if self.ended_at is None else (now - self.ended_at) / DAY
        standing = standing_of(self.state, age, settings, unsent=self.unsent, undelivered=self.undelivered)
        return decide(Record(standing, age, self.size, self.risky, self.disposed), settings)

    @property
    def is_final(self) -> bool:
        """Neither a retry nor a resend can bring it back."""
        return not (self.state == "failed" or self.undelivered)


class Judged(NamedTuple):
    facts: Facts
    verdict: Verdict


def _limits(settings: RetentionSettings, now: float) -> tuple[sa.ColumnElement[bool], sa.ColumnElement[bool]]:
    """Whether a record is over the age limit, and whether it is over the size limit."""
    large = sa.and_(_r.size > settings.max_bytes, _r.ended_at <= now - SIZE_LIMIT_DAYS * DAY)
    return _r.ended_at < now - age_limit(settings) * DAY, large


def census(connection: sa.Connection, settings: RetentionSettings, now: float) -> list[tuple[Facts, int, int]]:
    """Groups the runtime records that the rule cannot tell apart: one of each, their number and their bytes."""
    traits = [_r.state, *_FLAGS, *_limits(settings, now)]
    named = [trait.label(f"trait{number}") for number, trait in enumerate(traits)]
    each = sa.select(*named, _r.ended_at, _r.size).join_from(journal, requests).where(first_entry).subquery()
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
    due = sa.or_(*_limits(settings, now)), sa.or_(~_r.risky, _disposed)
    # Each side is searched where there is least to pass over: few old requests still have a journal.
    split = id_at(now - age_limit(settings) * DAY)
    is_due = sa.select(_r.id).where(_r.id == journal.c.request_id, *due).scalar_subquery().is_not(None)
    old = sa.select(journal.c.request_id).where(journal.c.request_id < split, first_entry, is_due)
    young = sa.select(_r.id).where(_r.id >= split, *due, ~pruned)
    for ids in chain(_pages(database, old, size), _pages(database, young, size)):
        yield database.read(_facts, ids)


def _pages(database: Database, ids: sa.Select[Any], size: int) -> Iterator[Sequence[str]]:
    (key,) = ids.selected_columns
    query = first = ids.order_by(key).limit(size)
    while page := database.read(lambda connection, query: connection.scalars(query).all(), query):
        yield page
        query = first.where(key > page[-1])


def prune(database: Database, settings: RetentionSettings, now: float, page: Sequence[Facts]) -> list[Judged]:
    """Prunes those of a page that the rule lets go, and returns them.

    One that could have come back since is judged again under its conversation's lock, which a retry and a
    resend hold too; if that is taken, it waits for the next round. The others need no lock.
    """
    doomed = _doomed((facts for facts in page if facts.is_final), settings, now)
    unsure = _doomed((facts for facts in page if not facts.is_final), settings, now)
    with database.connect() as connection, database.begin(connection, PLANNER_SETTINGS):
        exclude_others(connection, ERASING_LOCK)
        if unsure:
            doomed |= _doomed(_under_lock(connection, [facts for facts, _ in unsure.values()]), settings, now)
        mine = set(
            connection.scalars(_DELETE_JOURNAL, _ids(doomed)).all()
        )  # another pruner may have been first
        ids = _ids(mine)
        for delete in _DELETES:
            connection.execute(delete, ids)
        connection.execute(_TIDY, _ids(key for key in mine if doomed[key].facts.untidy))
    return [doomed[key] for key in mine]


def _under_lock(connection: sa.Connection, records: Sequence[Facts]) -> list[Facts]:
    """The present facts of those whose conversation could be locked."""
    locked = set(connection.scalars(_LOCK, _ids(facts.conversation_id for facts in records)))
    return _facts(connection, (facts.id for facts in records if facts.conversation_id in locked))


def _facts(connection: sa.Connection, ids: Iterable[str]) -> list[Facts]:
    return list(map(Facts._make, connection.execute(_FACTS, _ids(ids)).all()))


def _doomed(records: Iterable[Facts], settings: RetentionSettings, now: float) -> dict[str, Judged]:
    judged = (Judged(facts, facts.verdict(settings, now)) for facts in records)
    return {one.facts.id: one for one in judged if one.verdict.action == "prune"}


def _ids(ids: Iterable[str]) -> dict[str, Any]:
    return {"ids": to_json(sorted(ids))}


def undisposed(connection: sa.Connection, ended_before: float, after: str, limit: int) -> list[tuple[str, str]]:
    """High-risk records that have ended, in order of id: each one's id and its conversation's."""
    waiting = _r.risky, ~_disposed, _r.ended_at < ended_before, _r.id > after
    query = sa.select(_r.id, _r.conversation_id).where(*waiting).order_by(_r.id).limit(limit)
    return [(row.id, row.conversation_id) for row in connection.execute(query)]
