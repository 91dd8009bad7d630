"""What a workload reports."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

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
