"""The figures of all runs, their medians, and how replyq compares."""

import json
import os
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from rich.table import Table

from bench.figures import MORE_IS_BETTER, Figures


@dataclass
class Series:
    workload: str
    name: str
    unit: str
    runs: dict[str, list[float]] = field(default_factory=dict)  # by target

    @property
    def medians(self) -> dict[str, float]:
        return {target: median(values) for target, values in self.runs.items()}

    @property
    def more_is_better(self) -> bool:
        return self.unit in MORE_IS_BETTER

    def lead(self) -> tuple[float, str] | None:
        """How many times better replyq is than the best rival, and which that is. Below 1, it is worse."""
        rivals = self.medians
        ours = rivals.pop("replyq", None)
        if not (ours and rivals and all(rivals.values())):
            return None
        best = (max if self.more_is_better else min)(rivals, key=rivals.__getitem__)
        return (ours / rivals[best] if self.more_is_better else rivals[best] / ours), best


@dataclass
class Results:
    scale: float
    machine: str = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    series: list[Series] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, workload: str, target: str, figures: Figures) -> None:
        known = {(series.workload, series.name): series for series in self.series}
        for figure, value in figures.items():
            if (series := known.get((workload, figure.name))) is None:
                self.series.append(series := Series(workload, figure.name, figure.unit))
            series.runs.setdefault(target, []).append(value)

    def table(self, workload: str) -> Table:
        rows = [series for series in self.series if series.workload == workload]
        targets = list(dict.fromkeys(target for series in rows for target in series.runs))
        table = Table("", "", *targets, *["replyq's lead"] * (len(targets) > 1), box=None)
        for series in rows:
            lead = series.lead()
            cells = (_cell(series.runs.get(target, [])) for target in targets)
            table.add_row(series.name, series.unit, *cells, *([f"{lead[0]:.2f}x {lead[1]}"] if lead else []))
        return table

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text())
        return cls(**saved | {"series": [Series(**series) for series in saved["series"]]})


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cell(values: list[float]) -> str:
    extremes = f" ({rounded(min(values))} to {rounded(max(values))})" if len(values) > 1 else ""
    return rounded(median(values)) + extremes if values else ""
