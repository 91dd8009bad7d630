"""The first page: who is waiting, how the parts are, and the last hours in charts."""

from typing import NamedTuple

from core.rules.states import State
from core.store import overview, requests, spend
from core.store.records import Request
from core.store.requests import Filter
from core.store.tallies import BUCKETS
from replyq.console import findings
from replyq.console.charts import Chart, Series, quantile
from replyq.console.rendering import duration, number
from replyq.console.visits import Context, Look, page


class Span(NamedTuple):
    label: str
    bar_seconds: int
    bars: int


SPANS = {"3h": Span("3 hours", 300, 36), "24h": Span("24 hours", 1800, 48), "7d": Span("7 days", 14400, 42)}
EXPLAINED: tuple[State, ...] = ("held", "asking", "failed", "waiting")
TIMES = [f"seconds.answer.{bucket}" for bucket in range(len(BUCKETS) + 1)]
COUNTS = ["received", "state.answered", "failure", "state.failed"]
ROUND_SECONDS = (0.1, 0.2, 0.5, 1, 2, 4, 6, 10, 20, 30, 60, 120, 240, 600, 1200, 1800)


def gather(look: Look) -> Context:
    pulse, settings = look.pulse, look.visit.settings
    span = look.visit["span"] if look.visit["span"] in SPANS else "24h"
    broken = list(dict.fromkeys(findings.broken_parts(pulse, settings)))
    examples: dict[str, Request] = {
        state: found.request
        for state in EXPLAINED
        for found in requests.page(look.connection, Filter(state=state), 1)
    }
    flower = settings.flower
    return {
        "headline": findings.headline(pulse, broken, look.strangers),
        "findings": [*broken, *findings.waiting_people(pulse, examples), *findings.at_the_door(look.strangers)],
        "spans": {name: one.label for name, one in SPANS.items()},
        "span": span,
        "charts": _charts(look, SPANS[span]),
        "spent": spend.today(look.connection),
        "is_new": not overview.totals(look.connection),
        "flower": settings.broker_url and (flower.url or f"http://{_flower_host(look)}:{flower.port}"),
    }


def _flower_host(look: Look) -> str:
    host = look.visit.settings.flower.host
    if host in ("0.0.0.0", "::"):
        host = look.visit.request.url.hostname or "127.0.0.1"
    return f"[{host}]" if ":" in host else host


def _charts(look: Look, span: Span) -> list[Chart]:
    start = (int(look.pulse.now // span.bar_seconds) + 1 - span.bars) * span.bar_seconds
    bars = overview.series(look.connection, COUNTS + TIMES, start, span.bar_seconds, span.bars)
    periods = [f"{duration(back * span.bar_seconds)} ago" for back in range(span.bars, 1, -1)] + ["now"]
    received, answered, broke, failed = ([bar[name] for bar in bars] for name in COUNTS)
    times = [[bar[name] for name in TIMES] for bar in bars]
    all_times = [sum(bucket) for bucket in zip(*times, strict=True)]
    return [
        Chart(
            "Traffic",
            number(sum(received)),
            f"received, {number(sum(answered))} answered",
            [Series("received", "faint", received), Series("answered", "main", answered)],
            periods,
            number,
            (2,),
        ),
        Chart(
            "Time to answer",
            duration(quantile(all_times, 0.5)) if any(all_times) else "0",
            f"median, 95% within {duration(quantile(all_times, 0.95))}" if any(all_times) else "answered",
            [
                Series("95th percentile", "faint", [quantile(counts, 0.95) for counts in times]),
                Series("median", "main", [quantile(counts, 0.5) for counts in times]),
            ],
            periods,
            duration,
            ROUND_SECONDS,
        ),
        Chart(
            "Failures",
            number(sum(failed)),
            f"failed, {number(sum(broke))} attempts broke",
            [Series("broken attempts", "warn", broke), Series("failed requests", "bad", failed)],
            periods,
            number,
            (2,),
        ),
    ]


ROUTES = [page("/", "overview.html", gather)]
