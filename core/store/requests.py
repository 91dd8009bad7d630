"""Queries on requests: under a conversation's lock, and for operators."""

from collections import defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from core.errors import NotFound
from core.rules.states import State
from core.store.ledger import Ledger
from core.store.records import Conversation, Entry, Outgoing, Request
from core.store.tables import conversations, journal, outbox, pruned, requests
from core.text import storable

_r = requests.c
_QUEUED = _r.ended_at.is_(None), _r.state == "queued"


def count_queued(ledger: Ledger, sender: str | None = None) -> int:
    ledger.rows.flush()
    queued = sa.select(sa.func.count()).where(_r.conversation_id == ledger.conversation.id, *_QUEUED)
    return ledger.rows.connection.execute(queued.where(_r.sender == sender) if sender else queued).scalar_one()


def first_queued(ledger: Ledger, sender: str) -> Request | None:
    return next(iter(ledger.find(*_QUEUED, _r.sender == sender, limit=1)), None)


def of_album(ledger: Ledger, sender: str, album: str) -> Request | None:
    return next(
        iter(ledger.find(_r.ended_at.is_(None), _r.sender == sender, _r.album == album, newest=True, limit=1)),
        None,
    )


def bot_turns_since(ledger: Ledger, since: float) -> int:
    """Turns that bots have had in a row, over the whole chat: each of them may open a thread of its own."""
    ledger.rows.flush()
    mine, others = ledger.conversation, conversations.c
    recent = others.chat == mine.chat, others.channel == mine.channel, others.last_id >= id_at(since)
    elsewhere = sa.select(sa.func.sum(others.bot_turns)).where(*recent, others.id != mine.id)
    return mine.bot_turns + int(ledger.rows.connection.scalar(elsewhere) or 0)


def id_at(moment: float) -> str:
    """Below the id of everything that was made since."""
    return f"{min(max(int(moment * 1e6), 0), 16**13 - 1):013x}"


def latest(ledger: Ledger, limit: int) -> list[Request]:
    return ledger.find(limit=limit, newest=True)


def is_pruned(ledger: Ledger, request: Request) -> bool:
    return request.ended_at is not None and bool(ledger.find(_r.id == request.id, pruned))


@dataclass(frozen=True)
class Filter:
    state: State | None = None
    conversation: str | None = None  # its id, or the chat's own name
    channel: str | None = None
    sender: str | None = None
    reason: str | None = None
    undelivered: bool = False
    since: float | None = None


@dataclass
class Found:
    request: Request
    conversation: Conversation
    pruned: bool
    outgoing: list[Outgoing] = field(default_factory=list)
    journal: list[Entry] = field(default_factory=list)


def page(connection: sa.Connection, wanted: Filter, limit: int, before: str | None = None) -> list[Found]:
    """Newest first."""
    return load(connection, [*conditions(wanted), *([_r.id < storable(before)] if before else [])], limit)


def identify(connection: sa.Connection, wanted: Filter) -> list[tuple[str, str]]:
    """The id of each unpruned match and of its conversation, newest first."""
    matches = sa.select(_r.id, _r.conversation_id).join_from(requests, conversations).where(*conditions(wanted))
    return [(row[0], row[1]) for row in connection.execute(matches.where(~pruned).order_by(_r.id.desc()))]


def in_state(state: State) -> list[sa.ColumnElement[bool]]:
    """Worded for the index of unanswered requests."""
    return [_r.state == state, *([] if state == "answered" else [_r.turn.is_(None)])]


def conditions(wanted: Filter) -> list[sa.ColumnElement[bool]]:
    equal = (_r.sender, wanted.sender), (_r.reason, wanted.reason)
    found = [
        column == storable(value)
        for column, value in (*equal, (conversations.c.channel, wanted.channel))
        if value
    ]
    if wanted.state:
        found += in_state(wanted.state)
    if wanted.conversation:
        name = storable(wanted.conversation)
        named = conversations.alias("named")
        found.append(
            _r.conversation_id.in_(
                sa.select(named.c.id).where(sa.or_(named.c.id == name, named.c.chat == name))
            )
        )
    if wanted.undelivered:
        found.append(
            _r.id.in_(sa.select(outbox.c.request_id).where(outbox.c.state == sa.literal_column("'failed'")))
        )
    if wanted.since:
        found.append(_r.id >= id_at(wanted.since))
    return found


def get(connection: sa.Connection, request_id: str) -> Found:
    found = load(connection, [_r.id == storable(request_id)], 1)
    if not found:
        raise NotFound(f"there is no request {storable(request_id)}")
    request = found[0].request
    entries = sa.select(journal).where(journal.c.request_id == request.id, journal.c.seq <= request.entries)
    found[0].journal = [Entry(*row) for row in connection.execute(entries.order_by(journal.c.seq))]
    return found[0]


def states(connection: sa.Connection, ids: list[str]) -> dict[str, State]:
    return {row.id: row.state for row in connection.execute(sa.select(_r.id, _r.state).where(_r.id.in_(ids)))}


def conversation_of(connection: sa.Connection, request_id: str) -> Conversation:
    owner = sa.select(conversations).join_from(requests, conversations).where(_r.id == storable(request_id))
    if (row := connection.execute(owner).first()) is None:
        raise NotFound(f"there is no request {storable(request_id)}")
    return Conversation(*row)


def load(connection: sa.Connection, where: list[sa.ColumnElement[bool]], limit: int) -> list[Found]:
    statement = sa.select(requests, conversations, pruned).join_from(requests, conversations).where(*where)
    width = len(requests.columns)
    rows = connection.execute(statement.order_by(_r.id.desc()).limit(limit)).all()
    sent: dict[str, list[Outgoing]] = defaultdict(list)
    if rows:
        theirs = sa.select(outbox).where(outbox.c.request_id.in_([row[0] for row in rows]))
        for row in connection.execute(theirs.order_by(outbox.c.id)):
            sent[row.request_id].append(Outgoing(*row))
    return [Found(Request(*row[:width]), Conversation(*row[width:-1]), row[-1], sent[row[0]]) for row in rows]
