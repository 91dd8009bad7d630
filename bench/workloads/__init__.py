"""Each workload is a function from a rig to figures. Its docstring is its title in the report."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bench.figures import Figures
from bench.workloads import alone, operating, stored, turns, versus


@dataclass(frozen=True)
class Workload:
    measure: Callable[..., Awaitable[Figures] | Figures]
    rivals: bool = False  # it takes the name of a target
    repeats_itself: bool = False  # it takes many samples in one run, so it runs once


WORKLOADS = {
    workload.measure.__name__: workload
    for workload in (
        Workload(versus.throughput, rivals=True),
        Workload(versus.latency, rivals=True),
        Workload(versus.slow, rivals=True),
        Workload(versus.crash, rivals=True),
        Workload(versus.spread, rivals=True),
        Workload(alone.flood),
        Workload(alone.embedded),
        Workload(alone.workers, repeats_itself=True),
        Workload(alone.cost),
        Workload(turns.tools, repeats_itself=True),
        Workload(turns.webhooks, repeats_itself=True),
        Workload(turns.wide, repeats_itself=True),
        Workload(operating.operating, repeats_itself=True),
        Workload(stored.large),
        Workload(stored.sweep, repeats_itself=True),
    )
}
