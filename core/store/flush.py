"""Writes a transaction's rows: in one statement on PostgreSQL, in one per table on SQLite."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import orjson
import sqlalchemy as sa

from core.store.direct import execute
from core.store.schema import JsonText
from core.text import to_json

# update: each row holds its key and the columns that changed. add: its numbers are added to the stored row's.
# ensure: inserted unless its key is taken.
Verb = Literal["insert", "update", "add", "ensure"]
Write = tuple[Verb, sa.Table, list[dict[str, Any]]]


def flush(connection: sa.Connection, writes: Sequence[Write]) -> None:
    """`writes` name parents before their children. The rows are used up."""
    for _, table, rows in writes:
        for column in _json_columns(table):
            for row in rows:
                if row.get(column) is not None:
                    row[column] = to_json(row[column])
    if connection.dialect.name == "sqlite":
        for verb, table, rows in writes:
            shapes: dict[tuple[str, ...], list[dict[str, Any]]] = {}
            for row in rows:
                shapes.setdefault(tuple(row), []).append(row)
            for columns, alike in shapes.items():
                execute(connection, _on_sqlite(verb, table, columns), alike, many=True)
    elif writes:
        statement = _on_postgresql(tuple((verb, table) for verb, table, _ in writes))
        execute(connection, statement, tuple(orjson.dumps(rows).decode() for _, _, rows in writes))


@cache
def key_columns(table: sa.Table) -> tuple[str, ...]:
    return tuple(str(column.name) for column in table.primary_key)


@cache
def _json_columns(table: sa.Table) -> tuple[str, ...]:
    return tuple(str(column.name) for column in table.columns if isinstance(column.type, JsonText))


def _value_columns(table: sa.Table) -> list[str]:
    return [column.name for column in table.columns if not column.primary_key]


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


def _on_conflict(verb: Verb, table: sa.Table) -> str:
    if verb != "add":
        return " ON CONFLICT DO NOTHING" if verb == "ensure" else ""
    sums = ", ".join(f'"{name}" = {table.name}."{name}" + excluded."{name}"' for name in _value_columns(table))
    return f" ON CONFLICT ({_listed(key_columns(table))}) DO UPDATE SET {sums}"


@cache
def _on_sqlite(verb: Verb, table: sa.Table, columns: tuple[str, ...]) -> str:
    if verb == "update":
        keys = key_columns(table)
        changes = ", ".join(f'"{name}" = :{name}' for name in columns if name not in keys)
        match = " AND ".join(f'"{name}" = :{name}' for name in keys)
        return f"UPDATE {table.name} SET {changes} WHERE {match}"
    values = ", ".join(f":{name}" for name in columns)
    return f"INSERT INTO {table.name} ({_listed(columns)}) VALUES ({values})" + _on_conflict(verb, table)


@cache
def _on_postgresql(writes: tuple[tuple[Verb, sa.Table], ...]) -> str:
    clauses = (f"w{number} AS ({_clause(*write)})" for number, write in enumerate(writes))
    return f"WITH {', '.join(clauses)} SELECT"


def _clause(verb: Verb, table: sa.Table) -> str:
    if verb == "update":
        columns = _listed(_value_columns(table))
        match = " AND ".join(
            f"""stored."{key.name}" = (patch ->> '{key.name}'){"::bigint" * isinstance(key.type, sa.Integer)}"""
            for key in table.primary_key
        )
        return (
            f"UPDATE {table.name} stored SET ({columns})"
            f" = (SELECT {columns} FROM jsonb_populate_record(stored, patch))"
            f" FROM jsonb_array_elements(%s::jsonb) patch WHERE {match}"
        )
    rows = f"SELECT * FROM json_populate_recordset(NULL::{table.name}, %s::json)"
    return f"INSERT INTO {table.name} {rows}" + _on_conflict(verb, table)
