"""What a workload reports."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median
from time import perf_counter

MORE_IS_BETTER = ("replies/s",)


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str


Figures = dict[Figure, float]


def percentile(values: Iterable[float], percent: float) -> float:
    """By nearest rank, so it is always a value that was seen."""
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def median_ms(work: Callable[[], object], times: int = 5) -> float:
    samples = []
    for _ in range(times):
        began = perf_counter()
        work()
        samples.append(1000 * (perf_counter() - began))
    return median(samples)
