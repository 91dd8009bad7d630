"""The statements of every commit go straight to the driver: SQLAlchemy's results would double their cost."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

import sqlalchemy as sa

from core.store.schema import JsonText


def execute(connection: sa.Connection, sql: str, parameters: Any = (), *, many: bool = False) -> Any:
    """Returns the driver's cursor, and raises what SQLAlchemy would."""
    dialect, cursors = connection.dialect, connection.info.setdefault("cursors", {})
    try:
        if (
            sql not in cursors
        ):  # psycopg keeps a cursor's converters for as long as its statement stays the same
            cursors[sql] = connection.connection.cursor()
        return (cursors[sql].executemany if many else cursors[sql].execute)(sql, parameters)
    except dialect.loaded_dbapi.Error as error:
        if cut := dialect.is_disconnect(error, connection.connection, None):
            connection.invalidate(error)
        kind = dialect.loaded_dbapi.Error
        raise sa.exc.DBAPIError.instance(
            None, None, error, kind, connection_invalidated=cut, dialect=dialect
        ) from None


class Lookup:
    """A query that is compiled once. Its only parameters are those that each call names."""

    def __init__(self, statement: sa.SelectBase) -> None:
        self._statement = statement
        self._compiled = cache(self._compile)

    def __call__(self, connection: sa.Connection, **parameters: Any) -> list[list[Any]]:
        sql, order, converters = self._compiled(connection.dialect)
        values = [parameters[name] for name in order] if order else parameters
        rows = [list(row) for row in execute(connection, sql, values).fetchall()]
        for place, convert in converters:
            for row in rows:
                if row[place] is not None:
                    row[place] = convert(row[place])
        return rows

    def _compile(
        self, dialect: sa.Dialect
    ) -> tuple[str, list[str] | None, list[tuple[int, Callable[[Any], Any]]]]:
        compiled = self._statement.compile(dialect=dialect)
        converters: list[tuple[int, Callable[[Any], Any]]] = []
        for place, column in enumerate(self._statement.selected_columns):
            if isinstance(column.type, JsonText):
                converters.append((place, json.loads))
            elif isinstance(column.type, sa.Boolean) and not dialect.supports_native_boolean:
                converters.append((place, bool))
        return str(compiled), compiled.positiontup, converters
