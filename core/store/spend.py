"""Tokens and cost, by UTC day."""

from typing import NamedTuple

import sqlalchemy as sa

from core.store.dialects import now
from core.store.ledger import Ledger
from core.store.records import Request, Spend
from core.store.tables import spend

DAY = 86400


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0


def add(ledger: Ledger, request: Request, usage: Usage) -> None:
    request.input_tokens += usage.input_tokens
    request.output_tokens += usage.output_tokens
    request.cost += usage.cost
    day = int(ledger.now // DAY)
    ledger.rows.accumulate(Spend(day, request.project, ledger.conversation.channel, request.sender, *usage))


def today(connection: sa.Connection, /, **whose: str) -> Usage:
    """Of a `project`, or of a `channel` and `sender`."""
    sums = (sa.func.coalesce(sa.func.sum(spend.c[name]), 0) for name in Usage._fields)
    rows = sa.select(*sums).select_from(spend).filter_by(day=int(now(connection) // DAY), **whose)
    tokens_in, tokens_out, cost = connection.execute(rows).one()
    return Usage(int(tokens_in), int(tokens_out), float(cost))
