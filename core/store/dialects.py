"""The few pieces of SQL that differ between SQLite and PostgreSQL."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class clock(FunctionElement[float]):
    """The database's time in Unix seconds: the one clock that all processes share."""

    type = sa.Double()
    inherit_cache = True


@compiles(clock, "postgresql")
def _postgresql_clock(element: clock, compiler: SQLCompiler, **options: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


@compiles(clock, "sqlite")
def _sqlite_clock(element: clock, compiler: SQLCompiler, **options: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


class _among(FunctionElement[bool]):
    inherit_cache = True


@compiles(_among)
def _compile_among(element: _among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({values}))"
    return f"{column} = ANY (ARRAY(SELECT json_array_elements_text({values}::json)))"


def among(column: sa.ColumnElement[Any], parameter: str = "ids") -> sa.ColumnElement[bool]:
    """`column IN ...` for a JSON array of strings, so that one prepared statement serves any number of them."""
    return _among(column, sa.bindparam(parameter, type_=sa.Text))


def upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def exclude_others(connection: sa.Connection, key: int) -> None:
    """One transaction at a time for each key. SQLite has only one writer anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))


def now(connection: sa.Connection) -> float:
    return connection.execute(sa.select(clock())).scalar_one()
