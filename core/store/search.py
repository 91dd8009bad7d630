"""Finding requests for an operator.

A text index would slow every message down. So a search reads the requests from the newest back for a short
while, and says where the next call goes on.
"""

import time
from dataclasses import dataclass, replace

import sqlalchemy as sa

from core.store import requests, tables
from core.store.records import Conversation, Entry
from core.store.requests import Filter, Found, conditions
from core.store.tables import conversations, journal
from core.text import storable

STRETCH = 2500  # requests that one statement reads
SECONDS = 0.07

_r = tables.requests.c


@dataclass
class Results:
    found: list[Found]
    before: str | None  # where to go on; None once the oldest request has been read


def scan(
    connection: sa.Connection, wanted: Filter, words: list[str], limit: int, before: str | None = None
) -> Results:
    """Newest first. Each word must be in the message, the reply or the sender's name or id, in any case."""
    deadline = time.monotonic() + SECONDS
    indexed = conditions(replace(wanted, channel=None, sender=None, reason=None))
    tests = conditions(replace(wanted, channel=None)) + [_has(connection, storable(word)) for word in words]
    matches = sa.select(_r.id).where(*tests)
    if wanted.channel:  # not a join, which SQLite would begin with every conversation
        its = conversations.c.id == _r.conversation_id, conversations.c.channel == storable(wanted.channel)
        matches = matches.where(sa.exists().where(*its))
    ids: list[str] = []
    while True:
        older = [_r.id < storable(before)] if before else []
        stretch = sa.select(_r.id).where(*indexed, *older).order_by(_r.id.desc())
        before = connection.scalar(stretch.offset(STRETCH).limit(1))
        within = matches.where(*older, *([_r.id >= before] if before else []))
        ids += connection.scalars(within.order_by(_r.id.desc()).limit(limit + 1 - len(ids)))
        if len(ids) > limit:
            return Results(_by_id(connection, ids[:limit]), ids[limit - 1])
        if before is None or time.monotonic() > deadline:
            return Results(_by_id(connection, ids), before)


def _has(connection: sa.Connection, word: str) -> sa.ColumnElement[bool]:
    columns = _r.text, _r.new_text, _r.reply, _r.sender_name, _r.sender
    if connection.dialect.name != "sqlite":
        return sa.or_(*(column.icontains(word, autoescape=True) for column in columns))
    if word.isascii() or word.lower() == word.upper():
        return sa.or_(*(column.contains(word, autoescape=True) for column in columns))
    # SQLite's LIKE ignores the case of ASCII letters only.
    pattern = "".join(map(_either_case, word))
    return sa.or_(*(column.op("GLOB", is_comparison=True)(f"*{pattern}*") for column in columns))


def _either_case(letter: str) -> str:
    forms = "".join(form for form in {letter, letter.lower(), letter.upper()} if len(form) == 1)
    return f"[{forms}]" if len(forms) > 1 or letter in "*?[" else letter


def oldest(connection: sa.Connection, wanted: Filter, limit: int) -> list[Found]:
    """Oldest first, and not by channel."""
    first = sa.select(_r.id).where(*conditions(wanted)).order_by(_r.id).limit(limit)
    return _by_id(connection, list(connection.scalars(first)))[::-1]


def dialogue(connection: sa.Connection, conversation_id: str, limit: int) -> list[Found]:
    """The last requests since the conversation began afresh, oldest first."""
    row = connection.execute(sa.select(conversations).filter_by(id=conversation_id)).first()
    if row is None:
        return []
    since = _r.conversation_id == conversation_id, _r.id > Conversation(*row).fresh_after
    return requests.load(connection, list(since), limit)[::-1]


def with_failures(connection: sa.Connection, found: list[Found]) -> list[Found]:
    """Gives each request the failures from its journal."""
    by_id = {one.request.id: one for one in found}
    entries = sa.select(journal).where(journal.c.request_id.in_(by_id), journal.c.kind == "failure")
    for row in connection.execute(entries.order_by(journal.c.seq)):
        by_id[row.request_id].journal.append(Entry(*row))
    return found


def _by_id(connection: sa.Connection, ids: list[str]) -> list[Found]:
    return requests.load(connection, [_r.id.in_(ids)], len(ids))
