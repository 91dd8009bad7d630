"""The rows that one transaction has loaded or made, and the writing of what changed in them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

import sqlalchemy as sa

from core.store.flush import Verb, Write, flush, key_columns
from core.store.schema import TABLES, metadata

R = TypeVar("R")
Writes = dict[tuple[Verb, type], list[dict[str, Any]]]


class Rows:
    """A unit of work, like the ORM's session but several times cheaper: the queue's speed rests on it."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self._known: dict[tuple[type, Any], tuple[Any, dict[str, Any]]] = {}  # each row, and its stored values
        self._new: list[Any] = []
        self._leaving: set[tuple[type, Any]] = set()
        self._sums: dict[tuple[type, Any], dict[str, Any]] = {}

    def track(self, record: R) -> R:
        """Takes a record as the database has it, and will write whatever is changed in it."""
        kind: type = type(record)
        known: R = self._known.setdefault((kind, _key_of(kind)(record)), (record, vars(record).copy()))[0]
        return known

    def load(self, kind: type[R], statement: sa.Executable) -> list[R]:
        """Runs a query for whole rows. One that is already known keeps its identity and its changes."""
        return [self.track(kind(*row)) for row in self.connection.execute(statement).all()]

    def query(self, kind: type[R], statement: sa.Executable) -> list[R]:
        """Like `load`, for a query that must see this transaction's own changes."""
        self.flush()
        return self.load(kind, statement)

    def add(self, record: R) -> R:
        self._new.append(record)
        return record

    def make_way(self, siblings: Iterable[Any], successor: Any, state: str) -> None:
        """A unique index allows one of them in `state`, and checks row by row: who leaves is written first."""
        for record in siblings:
            kind: type = type(record)
            key = kind, _key_of(kind)(record)
            if record is not successor and key in self._known and self._known[key][1]["state"] == state:
                self._leaving.add(key)

    def accumulate(self, record: Any) -> None:
        """Adds the record's numbers to those of the stored row with its key."""
        kind: type = type(record)
        values = vars(record).copy()
        total = self._sums.setdefault((kind, _key_of(kind)(record)), values)
        if total is not values:
            for name in values.keys() - key_columns(TABLES[kind]):
                total[name] += values[name]

    def flush(self, *, last: bool = False) -> None:
        """Sums are shared between conversations, so they are written last and in order, against deadlocks."""
        if self._leaving:
            self._write(self._updates(self._leaving))
            self._leaving.clear()
        writes = self._updates(self._known)
        for record in self._new:
            kind = type(record)
            writes["insert", kind].append(vars(record).copy())
            if not last:
                self.track(record)
        self._new.clear()
        if last:
            for kind, key in sorted(self._sums, key=lambda item: (item[0].__name__, item[1])):
                writes["add", kind].append(self._sums.pop((kind, key)))
        self._write(writes)

    def _updates(self, keys: Iterable[tuple[type, Any]]) -> Writes:
        writes: Writes = defaultdict(list)
        for key in keys:
            record, stored = self._known[key]
            if (values := vars(record)) != stored:
                names = key_columns(TABLES[key[0]])
                changed = {
                    name: value for name, value in values.items() if value != stored[name] or name in names
                }
                stored.update(changed)
                writes["update", key[0]].append(changed)
        return writes

    def _write(self, writes: Writes) -> None:
        ordered: list[Write] = [
            (verb, TABLES[kind], writes[verb, kind]) for verb, kind in sorted(writes, key=_rank)
        ]
        flush(self.connection, ordered)


@cache
def _key_of(kind: type) -> "attrgetter[Any]":
    return attrgetter(*key_columns(TABLES[kind]))


@cache
def _rank(write: tuple[Verb, type]) -> tuple[int, str]:
    verb, kind = write
    return metadata.sorted_tables.index(TABLES[kind]), verb
