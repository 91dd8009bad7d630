"""The rows that one transaction has loaded or made, and the writing of what changed in them."""

from collections import defaultdict
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

import sqlalchemy as sa

from core.store.flush import Verb, Write, flush, key_columns
from core.store.schema import TABLES, metadata

R = TypeVar("R")


class Rows:
    """A unit of work, like the ORM's session but several times cheaper: the queue's speed rests on it."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self._known: dict[tuple[type, Any], tuple[Any, dict[str, Any]]] = {}  # each row, and its stored values
        self._new: list[Any] = []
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
        writes: dict[tuple[Verb, type], list[dict[str, Any]]] = defaultdict(list)
        for (kind, _), (record, stored) in self._known.items():
            values = vars(record)
            if values != stored:
                keys = key_columns(TABLES[kind])
                changed = {
                    name: value for name, value in values.items() if value != stored[name] or name in keys
                }
                stored.update(changed)
                writes["update", kind].append(changed)
        for record in self._new:
            kind = type(record)
            writes["insert", kind].append(vars(record).copy())
            if not last:
                self.track(record)
        self._new.clear()
        if last:
            for kind, key in sorted(self._sums, key=lambda item: (item[0].__name__, item[1])):
                writes["add", kind].append(self._sums.pop((kind, key)))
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
