"""Who spent what. Days are UTC days since 1970, as in `core.store.spend`."""

import sqlalchemy as sa

from core.store.spend import Usage
from core.store.tables import spend


def by(
    connection: sa.Connection, columns: tuple[str, ...], first_day: int, limit: int | None = None
) -> dict[tuple[str | int, ...], Usage]:
    """The usage since that day for each value of the columns, the dearest first."""
    keys = [spend.c[name] for name in columns]
    tokens_in, tokens_out, cost = (sa.func.sum(spend.c[name]) for name in Usage._fields)
    sums = sa.select(*keys, tokens_in, tokens_out, cost).where(spend.c.day >= first_day).group_by(*keys)
    rows = connection.execute(sums.order_by(cost.desc(), tokens_in.desc()).limit(limit))
    return {tuple(row[:-3]): Usage(int(row[-3]), int(row[-2]), row[-1]) for row in rows}
