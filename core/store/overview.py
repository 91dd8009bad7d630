"""The state of the whole queue, for the console and the metrics. No query here reads the answered requests."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import sqlalchemy as sa

from core.rules.states import IN_LINE, LIVE, State
from core.store import leases
from core.store.dialects import now
from core.store.people import has_valid_code
from core.store.records import Lease
from core.store.requests import Filter, conditions, in_state
from core.store.tables import outbox, requests, tallies
from core.store.tallies import ALL_TIME

OPEN: tuple[State, ...] = (*LIVE, "held")
# Nothing ends a failure, so it asks for attention this long after its message came.
RECENT_DAYS = 3

_r = requests.c


class Pile(NamedTuple):
    size: int = 0
    age: float = 0  # of the oldest, in seconds


@dataclass(frozen=True)
class Pulse:
    now: float
    open: dict[State, Pile]
    unsent: Pile
    failed: int  # of the recent requests
    undelivered_by_state: Counter[str]  # likewise
    alive: list[Lease]

    @property
    def backlog(self) -> Pile:
        piles = [self.open[state] for state in IN_LINE]
        return Pile(sum(pile.size for pile in piles), max(pile.age for pile in piles))

    @property
    def undelivered(self) -> int:
        return self.undelivered_by_state.total()

    @property
    def needing_someone(self) -> int:
        twice = sum(self.undelivered_by_state[state] for state in ("held", "asking", "failed"))
        return self.open["held"].size + self.open["asking"].size + self.failed + self.undelivered - twice

    @property
    def is_sweeping(self) -> bool:
        return bool(self.holding("beat"))

    def holding(self, role: str) -> list[Lease]:
        return [lease for lease in self.alive if lease.role == role]

    def serving(self, queue: str) -> list[Lease]:
        return [lease for lease in self.holding("worker") if queue in lease.detail["queues"]]

    def receiver_error(self, channel: str) -> str | None:
        lease = next((lease for lease in self.alive if lease.id == leases.receiver(channel)), None)
        return lease.detail.get("error") if lease else "no gateway is listening"


def recent(moment: float) -> float:
    return moment - RECENT_DAYS * 86400


def pulse(connection: sa.Connection) -> Pulse:
    moment = now(connection)

    def pile(size: int, oldest: float | None) -> Pile:
        return Pile(size, max(moment - (oldest or moment), 0))

    def measure(state: State) -> sa.Select[int, float]:
        first = sa.select(_r.created_at).where(*in_state(state)).order_by(_r.state, _r.id).limit(1)
        return sa.select(sa.func.count(), first.correlate(None).scalar_subquery()).where(*in_state(state))

    unsent = sa.select(sa.func.count(), sa.func.min(outbox.c.queued_at)).where(outbox.c.ended_at.is_(None))
    return Pulse(
        moment,
        {state: pile(*connection.execute(measure(state)).one()) for state in OPEN},
        pile(*connection.execute(unsent).one()),
        count_by(connection, "state", Filter(state="failed", since=recent(moment))).total(),
        count_by(connection, "state", Filter(undelivered=True, since=recent(moment))),
        [lease for lease in leases.listing(connection) if lease.expires_at > moment],
    )


def count_by(connection: sa.Connection, column: Literal["state", "reason"], wanted: Filter) -> Counter[str]:
    """The filter must not name a channel."""
    matches = sa.select(_r[column], sa.func.count()).where(*conditions(wanted)).group_by(_r[column])
    return Counter({value or "": size for value, size in connection.execute(matches)})


def strangers(connection: sa.Connection) -> int:
    """How many people wait with a pairing code."""
    return connection.execute(sa.select(sa.func.count()).where(has_valid_code)).scalar_one()


def totals(connection: sa.Connection) -> dict[str, float]:
    return {row.name: row.value for row in connection.execute(sa.select(tallies).filter_by(slot=ALL_TIME))}


def series(
    connection: sa.Connection, names: Sequence[str], start: int, seconds: int, periods: int
) -> list[dict[str, float]]:
    """The named tallies, summed over each of `periods` stretches of time. A missing name reads as 0."""
    within = tallies.c.slot >= start, tallies.c.slot < start + seconds * periods, tallies.c.name.in_(names)
    period = ((tallies.c.slot - start) // seconds).label("period")
    sums = sa.select(period, tallies.c.name, sa.func.sum(tallies.c.value)).where(*within)
    found: list[dict[str, float]] = [defaultdict(float) for _ in range(periods)]
    for number, name, value in connection.execute(sums.group_by("period", tallies.c.name)):
        found[int(number)][name] = value
    return found
