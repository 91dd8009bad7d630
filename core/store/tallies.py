"""Counters that all processes add to, for metrics and charts."""

from bisect import bisect_left
from collections.abc import Mapping

import sqlalchemy as sa

from core.store.dialects import now
from core.store.ledger import Ledger
from core.store.records import Tally
from core.store.rows import Rows

SLOT_SECONDS = 300
ALL_TIME = 0
BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800)


def time_stage(ledger: Ledger, stage: str, seconds: float) -> None:
    """Counts `seconds.STAGE.N` for the first of BUCKETS that holds it (one past the last: above all)."""
    ledger.count(f"seconds.{stage}.{bisect_left(BUCKETS, seconds)}")
    ledger.count(f"seconds.{stage}.sum", max(seconds, 0))


def add(connection: sa.Connection, amounts: Mapping[str, float]) -> None:
    rows = Rows(connection)
    for slot in (ALL_TIME, int(now(connection) // SLOT_SECONDS * SLOT_SECONDS)):
        for name, amount in amounts.items():
            rows.accumulate(Tally(slot, name, amount))
    rows.flush(last=True)
