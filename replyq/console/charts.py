"""Bar charts as plain numbers, which a template draws as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from core.store.tallies import BUCKETS


class Series(NamedTuple):
    name: str
    tone: str
    values: Sequence[float]


@dataclass(frozen=True)
class Chart:
    """Later series are drawn in front of earlier ones."""

    title: str
    figure: str
    remark: str
    series: Sequence[Series]
    periods: Sequence[str]
    write: Callable[[float], str]
    ticks: Sequence[float] = ()  # where the axis may end; by default at a round number

    @property
    def top(self) -> float:
        highest = max(value for series in self.series for value in series.values)
        if not highest:
            return 0
        power = 10 ** math.floor(math.log10(highest))
        rounds = [power * step for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)]
        return float(next(tick for tick in (*self.ticks, *rounds) if tick >= highest))


def quantile(counts: Sequence[float], share: float) -> float:
    """Estimated from the counts in BUCKETS, as Prometheus does it. 0 if there are none."""
    rank = sum(counts) * share
    for low, high, count, reached in zip((0, *BUCKETS), BUCKETS, counts, accumulate(counts), strict=False):
        if count and reached >= rank:
            return high - (high - low) * (reached - rank) / count
    return BUCKETS[-1] if rank else 0
