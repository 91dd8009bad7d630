"""`python -m bench.memory`: pruning, importing and retrieval, on PostgreSQL."""

import itertools
import json
import random
import signal
import string
from collections.abc import Iterator
from contextlib import closing
from time import perf_counter
from typing import Any

import click
import uvloop
from rich.console import Console
from rich.table import Table

from bench.figures import Figure, Figures, percentile
from bench.programs import Installation
from bench.pruning import Command, Round, prune
from bench.results import rounded
from bench.rig import Rig
from bench.world import Wrong
from config.settings import Settings
from core.flow.memory import Memory
from core.store.migrations import open_store

VOCABULARY = 20_000
QUERIES = 500


class Prose:
    """Made-up words, as unevenly common as real ones."""

    def __init__(self) -> None:
        self._dice = dice = random.Random(0)
        self._words = ["".join(dice.choices(string.ascii_lowercase, k=7)) for _ in range(VOCABULARY)]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def sentence(self, words: int) -> str:
        return " ".join(self._dice.choices(self._words, cum_weights=self._weights, k=words))

    def failures(self, lessons: int) -> Iterator[dict[str, Any]]:
        """Two for each lesson, which verifies it: the dearest kind of import."""
        for number in range(lessons):
            lesson = {"lesson_id": f"lesson-{number}", "fingerprint": f"shop|case{number}"}
            lesson |= {"type": "failure_observed", "actual_rule": self.sentence(12)}
            for day in (1, 2):
                run = f"run-{number}-{day}"
                event = {"event_id": run, "run_id": run, "occurred_at": f"2026-01-0{day}"}
                yield lesson | event | {"evidence_refs": [f"ci/{run}"]}


def lessons(rig: Rig) -> Figures:
    """`replyq lessons import` of 100,000 events, twice; then searches among the 100,000 lessons they verify."""
    count, prose = rig.scaled(100_000), Prose()
    events = prose.failures(count)
    with rig.database() as url, closing(Installation(rig.new_folder(), {"database_url": url})) as app:
        app.cli("migrate")
        imports = []
        for _ in range(2):
            (file := app.folder / "events.jsonl").write_text(
                "\n".join(map(json.dumps, itertools.islice(events, count)))
            )
            began = perf_counter()
            if app.cli("lessons", "import", file, "--json").json["added"] != count:
                raise Wrong("some events were not imported")
            imports.append(perf_counter() - began)
        settings = Settings.model_validate({"database_url": url})
        with closing(open_store(settings)) as database:
            memory, searches = Memory(settings, database), []
            for number in range(QUERIES):
                text, began = prose.sentence(2 + number % 30), perf_counter()
                if not memory.retrieve("shop", text).lessons and count >= VOCABULARY:
                    raise Wrong(f"nothing was found for {text!r}")
                searches.append(perf_counter() - began)
    return {
        Figure("import into an empty store", "s"): imports[0],
        Figure("import of as many more", "s"): imports[1],
        Figure("retrieval p50", "ms"): percentile(searches, 50) * 1000,
        Figure("retrieval p99", "ms"): percentile(searches, 99) * 1000,
    }


@click.command()
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies every size.")
@click.option("--only", type=click.Choice(["lessons", "prune"]))
def main(scale: float, only: str | None) -> None:
    """Measure pruning, importing and retrieval on PostgreSQL."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped then too
    with Rig(scale) as rig:
        figures = {} if only == "prune" else lessons(rig)
        for way in () if only == "lessons" else (Round, Command):
            figures |= uvloop.run(prune(rig, way))
    table = Table("figure", "value", "unit", title=f"At scale {scale:g}")
    for figure, value in figures.items():
        table.add_row(figure.name, str(rounded(value)), figure.unit)
    Console().print(table)


if __name__ == "__main__":
    main()
