"""One transaction that changes many conversations, in a number of statements that does not grow with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from config.errors import ReplyqError
from core.errors import NotFound
from core.store.dialects import among, clock
from core.store.direct import Lookup
from core.store.directory import Directory
from core.store.flush import flush
from core.store.ledger import Ledger, Said, Shared
from core.store.records import Conversation, Outgoing, Receipt, Request, Revisions
from core.store.rows import Rows
from core.store.tables import conversations, outbox, pauses, receipts, requests, revisions
from core.text import to_json

T = TypeVar("T")

# Every statement here is a lookup by index, and is planned once. A queue's tables are often tiny at that
# moment, and a plan that scans them would be kept as they grow.
PLANNER_SETTINGS = "; SET LOCAL plan_cache_mode = force_generic_plan" + "".join(
    f"; SET LOCAL {setting} = off"
    for setting in ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
)


@dataclass(frozen=True, slots=True)
class Change(Generic[T]):
    """`apply` runs under the conversation's lock. It may run again after a rollback: change only rows."""

    conversation_id: str
    apply: Callable[[Ledger], T]
    create: Conversation | None = None  # the row to insert if there is none
    receipt: str | None = None  # a dedup key to load beforehand


class Rollback(Exception):
    """Some changes raised. The others must run again without them."""

    def __init__(self, errors: dict[int, Exception]) -> None:
        self.errors = errors


def _front(table: sa.Table, waiting: str, *under_way: str) -> sa.CompoundSelect[Any]:
    """The rows that are under way, and the first that waits, of each conversation."""
    # Literal, so that a plan that is made once can use the partial indexes.
    states = [sa.literal_column(f"'{state}'", sa.Text) for state in (waiting, *under_way)]
    line = table.alias("line")
    first = (
        sa.select(line.c.id)
        .where(
            line.c.conversation_id == conversations.c.id, line.c.ended_at.is_(None), line.c.state == states[0]
        )
        .order_by(line.c.state, line.c.id)
        .suffix_with("LIMIT 1")
        .correlate(conversations)
    )
    # One branch for each state: given a list of them, PostgreSQL would read through every backlog.
    theirs = sa.select(table).where(among(table.c.conversation_id), table.c.ended_at.is_(None))
    firsts = sa.select(first.scalar_subquery()).where(among(conversations.c.id))
    return sa.union_all(
        *(theirs.where(table.c.state == state) for state in states[1:]),
        sa.select(table).where(table.c.id.in_(firsts)),
    )


_pause = sa.select(sa.func.max(pauses.c.until)).where(
    pauses.c.channel == conversations.c.channel,
    pauses.c.chat.in_([conversations.c.chat, sa.literal_column("''")]),
)
_LOCK = Lookup(
    sa.select(conversations, _pause.scalar_subquery(), clock(), revisions)
    .join_from(conversations, revisions, sa.true())
    .where(among(conversations.c.id))
    .order_by(conversations.c.id)
    .with_for_update(of=conversations, key_share=True)
)
_REQUESTS = Lookup(_front(requests, "queued", "running", "waiting", "asking"))
_OUTGOING = Lookup(_front(outbox, "pending", "sending"))
_RECEIPTS = Lookup(sa.select(receipts).where(among(receipts.c.id)))
_HISTORY = Lookup(
    sa.select(
        requests.c.conversation_id,
        requests.c.id,
        sa.func.coalesce(requests.c.heard, requests.c.text),
        requests.c.reply,
    )
    .join_from(conversations, requests)
    .where(among(conversations.c.id), requests.c.turn > conversations.c.turns - sa.bindparam("turns"))
    .order_by(requests.c.turn)
)


class Batch:
    def __init__(self, connection: sa.Connection, changes: Sequence[Change[Any]], directory: Directory) -> None:
        self._connection = connection
        self._changes = changes
        self._ledgers: dict[str, Ledger] = {}
        self.shared = Shared(Rows(connection), 0, directory)

    def apply(self, *, ringing: bool, stamp: Callable[[Rows], None] | None) -> list[Any]:
        """Returns each change's result; a `NotFound` in place of it if its conversation does not exist."""
        self._lock()
        self._load()
        results: list[Any] = []
        errors: dict[int, Exception] = {}
        spoiled = set()
        for number, change in enumerate(self._changes):
            ledger = self._ledgers.get(change.conversation_id)
            if ledger is None:
                results.append(NotFound("there is no such conversation"))
            elif ledger not in spoiled:
                try:
                    results.append(change.apply(ledger))
                except sa.exc.SQLAlchemyError:
                    raise
                except Exception as error:
                    errors[number] = error
                    spoiled.add(ledger)
                    if not isinstance(error, ReplyqError):
                        break  # its half-made rows could spoil a flush for the others
        if errors:
            raise Rollback(errors)
        for ledger in self._ledgers.values():
            ledger.settle(ringing)
        if stamp:
            stamp(self.shared.rows)  # last, since the worker's heartbeat needs that row too
        self.shared.rows.flush(last=True)
        self._fill_histories()
        return results

    def _lock(self) -> None:
        wanted = {change.conversation_id for change in self._changes}
        self._lock_existing(wanted)
        missing = {
            change.conversation_id: vars(change.create)
            for change in self._changes
            if change.create and change.conversation_id not in self._ledgers
        }
        if missing:
            flush(
                self._connection, [("ensure", conversations, [missing[key].copy() for key in sorted(missing)])]
            )
            self._lock_existing(set(missing))

    def _lock_existing(self, ids: set[str]) -> None:
        shared, width = self.shared, len(conversations.columns)
        found = _LOCK(self._connection, ids=to_json(list(ids)))
        if found and not self._ledgers:
            shared.now = found[-1][width + 1]
            shared.directory = shared.directory.at(self._connection, Revisions(*found[-1][width + 2 :]))
        for row in found:
            conversation = shared.rows.track(Conversation(*row[:width]))
            self._ledgers[conversation.id] = Ledger(shared, conversation, row[width] or 0)

    def _load(self) -> None:
        ledgers = self._ledgers
        if ids := [key for key, ledger in ledgers.items() if ledger.conversation.live]:
            for request in self._tracked(Request, _REQUESTS, ids):
                ledgers[request.conversation_id].requests[request.id] = request
        if ids := [key for key, ledger in ledgers.items() if ledger.conversation.unsent]:
            for message in self._tracked(Outgoing, _OUTGOING, ids):
                ledgers[message.conversation_id].outgoing[message.id] = message
        if ids := [change.receipt for change in self._changes if change.receipt]:
            self.shared.receipts = {row.id: row for row in self._tracked(Receipt, _RECEIPTS, ids)}

    def _tracked(self, kind: type[T], lookup: Lookup, ids: list[str]) -> list[T]:
        return [self.shared.rows.track(kind(*row)) for row in lookup(self._connection, ids=to_json(ids))]

    def _fill_histories(self) -> None:
        if histories := self.shared.histories:
            found = _HISTORY(self._connection, ids=to_json(list(histories)), turns=self.shared.history_turns)
            for conversation_id, *said in found:
                histories[conversation_id].append(Said(*said))
