"""Each workload is a function from a rig to figures. Its docstring is its title in the report."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bench.figures import Figures
from bench.workloads import versus


@dataclass(frozen=True)
class Workload:
    measure: Callable[..., Awaitable[Figures] | Figures]
    rivals: bool = False  # it takes the name of a target
    repeats_itself: bool = False  # its figures are medians already, so it runs once


WORKLOADS = {
    workload.measure.__name__: workload
    for workload in (
        Workload(versus.throughput, rivals=True),
        Workload(versus.latency, rivals=True),
        Workload(versus.slow, rivals=True),
        Workload(versus.crash, rivals=True),
        Workload(versus.spread, rivals=True),
    )
}
