"""Makes a table from a dataclass, so that each column is declared once."""

import dataclasses
import json
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import sqlalchemy as sa
from sqlalchemy.schema import SchemaItem

from core.text import to_json

metadata = sa.MetaData(
    naming_convention={"pk": "%(table_name)s_pk", "fk": "%(table_name)s_%(column_0_name)s_fk"}
)
TABLES: dict[type, sa.Table] = {}

# Compared byte by byte on every database, whatever its locale.
Key = Annotated[str, "key"]

Condition = sa.ColumnElement[bool]


class JsonText(sa.TypeDecorator[Any]):
    """JSON kept as text: jsonb would reorder a tool's arguments, and refuse an escaped NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else to_json(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


_TYPES: dict[Any, sa.types.TypeEngine[Any]] = {
    Key: sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
    str: sa.Text(),
    int: sa.BigInteger(),
    float: sa.Double(),
    bool: sa.Boolean(),
    bytes: sa.LargeBinary(),
}


def table(name: str, record: type, primary_key: tuple[str, ...], *items: SchemaItem) -> sa.Table:
    """`X | None` is nullable, a `Literal` becomes a CHECK, and a list or a dict is JSON."""
    hints = get_type_hints(record, include_extras=True)
    columns: list[SchemaItem] = []
    for field in dataclasses.fields(record):
        hint = hints[field.name]
        options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        if get_origin(hint := options[0]) is Literal:
            values = ", ".join(f"'{value}'" for value in get_args(hint))
            columns.append(sa.CheckConstraint(f"{field.name} IN ({values})", name=f"{name}_{field.name}_known"))
            hint = str
        kind = _TYPES.get(hint, JsonText())
        columns.append(sa.Column(field.name, kind, nullable=NoneType in options, autoincrement=False))
    TABLES[record] = sa.Table(name, metadata, *columns, sa.PrimaryKeyConstraint(*primary_key), *items)
    return TABLES[record]


def index(name: str, *columns: str, where: str | None = None, unique: bool = False) -> sa.Index:
    condition = sa.text(where) if where else None
    return sa.Index(name, *columns, unique=unique, postgresql_where=condition, sqlite_where=condition)


def belongs_to(column: str, parent: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{parent}.id"], ondelete="CASCADE")
