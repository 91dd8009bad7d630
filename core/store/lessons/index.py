"""The full-text index of retrievable lessons: a tsvector under GIN on PostgreSQL, FTS5 on SQLite."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

import sqlalchemy as sa

from core.rules.lessons.evaluator import Lesson
from core.rules.lessons.relevance import MOST_LESSONS, term, terms_of
from core.store.dialects import among
from core.store.flush import flush
from core.store.lessons.tables import spreads
from core.text import to_json

MOST_MATCHES = 300
MOST_COMMON_TERMS = 4

entries = sa.table("lesson_search", sa.column("rowid", sa.BigInteger), sa.column("terms", sa.Text))

_EMPTY = {
    "sqlite": (
        "DROP TABLE IF EXISTS lesson_search",
        "CREATE VIRTUAL TABLE lesson_search USING fts5(terms, detail=none)",
    ),
    # Not dropped, which would stall every search until the rebuild commits.
    "postgresql": (
        "CREATE TABLE IF NOT EXISTS lesson_search (rowid bigint PRIMARY KEY, terms tsvector NOT NULL)",
        "DELETE FROM lesson_search",
        "CREATE INDEX IF NOT EXISTS lesson_search_terms ON lesson_search USING gin (terms)"
        " WITH (gin_pending_list_limit = 256)",
    ),
}
_ADD = {
    "sqlite": "INSERT INTO lesson_search (rowid, terms) SELECT key, value FROM json_each(:rows)",
    "postgresql": "INSERT INTO lesson_search SELECT key::bigint, value::tsvector"
    " FROM json_each_text(CAST(:rows AS json))",
}
_MATCH = {
    "sqlite": "SELECT rowid, terms FROM lesson_search WHERE lesson_search MATCH :query LIMIT :most",
    "postgresql": "SELECT rowid, array_to_string(tsvector_to_array(terms), ' ') FROM lesson_search"
    " WHERE terms @@ CAST(:query AS tsquery) LIMIT :most",
}
_JOINERS = {"sqlite": (" OR ", " AND "), "postgresql": (" | ", " & ")}
_SPREAD = sa.select(spreads).where(among(spreads.c.term), spreads.c.lessons > 0)


def empty(connection: sa.Connection) -> None:
    for statement in _EMPTY[connection.dialect.name]:
        connection.exec_driver_sql(statement)


def change(
    connection: sa.Connection, leaving: Sequence[Lesson], entering: Sequence[Lesson], counts: Counter[str]
) -> None:
    """Notes in `counts` how the terms' spread has changed, for `add_counts`."""
    rows = {}
    for lesson in entering:
        terms = terms_of(lesson)
        counts.update([*terms, term(lesson.project)])
        rows[lesson.number] = " ".join(terms)
    for lesson in leaving:
        counts.subtract([*terms_of(lesson), term(lesson.project)])
    if leaving:
        connection.execute(entries.delete().where(entries.c.rowid.in_([lesson.number for lesson in leaving])))
    if rows:
        connection.execute(sa.text(_ADD[connection.dialect.name]), {"rows": to_json(rows)})


def add_counts(connection: sa.Connection, counts: Counter[str]) -> None:
    if changed := [{"term": name, "lessons": counts[name]} for name in sorted(counts) if counts[name]]:
        flush(connection, [("add", spreads, changed)])


def spread_of(connection: sa.Connection, terms: Sequence[str]) -> dict[str, int]:
    return {row.term: row.lessons for row in connection.execute(_SPREAD, {"ids": to_json(terms)})}


def matches(connection: sa.Connection, spread: Mapping[str, int]) -> dict[int, list[str]]:
    """The terms of the likeliest lessons, by number. The work does not grow with the number of lessons.

    It takes every lesson that has one of the rarer terms. If that gives too few, it takes those that have
    several of the common ones at once.
    """
    any_of, all_of = _JOINERS[connection.dialect.name]
    ordered = sorted(spread, key=lambda name: (spread[name], name))
    rare = sum(total <= MOST_MATCHES for total in accumulate(spread[name] for name in ordered))
    common = ordered[rare : rare + MOST_COMMON_TERMS]
    queries = [any_of.join(ordered[:rare]), *(all_of.join(common[:size]) for size in range(len(common), 0, -1))]
    found: dict[int, list[str]] = {}
    for query in filter(None, queries):
        rows = connection.execute(
            sa.text(_MATCH[connection.dialect.name]), {"query": query, "most": MOST_MATCHES}
        )
        found |= {number: terms.split() for number, terms in rows.all()}
        if len(found) >= MOST_LESSONS:
            break
    return found
