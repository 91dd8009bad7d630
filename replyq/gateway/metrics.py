"""`/metrics`. Every figure comes from the store, so any gateway reports the whole installation."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import TYPE_CHECKING, get_args

from fastapi import APIRouter, Depends
from fastapi.responses import PlainTextResponse

from config.settings import Settings
from core.flow.admission import Refusal
from core.flow.intake import in_time
from core.rules.recovery import Budget
from core.rules.states import MOVES
from core.store import overview, spend_report
from core.store.database import Connection
from core.store.requests import Filter
from core.store.spend import DAY
from core.store.tallies import BUCKETS
from replyq.gateway.errors import problems
from replyq.gateway.services import Gateway, require_token

if TYPE_CHECKING:
    from prometheus_client import Metric

router = APIRouter(dependencies=[Depends(require_token)], responses=problems(401, 503))

STAGES = ("queue", "turn", "answer", "delivery")
HOLDS = ("unknown_effect", "incomplete_proof", "edited", "scope_changed")


class Exposition(PlainTextResponse):
    media_type = "text/plain; version=0.0.4; charset=utf-8"


@router.get("/metrics", response_class=Exposition)
async def metrics(gateway: Gateway) -> Exposition:
    """In Prometheus's text format."""
    async with in_time():
        return Exposition(await gateway.database.aread(_scrape, gateway.settings))


class _Snapshot(list["Metric"]):
    def collect(self) -> Iterable["Metric"]:
        return self


def _scrape(connection: Connection, settings: Settings) -> bytes:
    from prometheus_client import generate_latest

    totals = overview.totals(connection)
    return generate_latest(_Snapshot([*_gauges(connection, settings), *_counters(totals), _stages(totals)]))


def _family(name: str, meaning: str, values: float | Mapping[str, float], label: str = "") -> "Metric":
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    if not isinstance(values, Mapping):
        return kind(f"replyq_{name}", meaning, values)
    family = kind(f"replyq_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _gauges(connection: Connection, settings: Settings) -> Iterator["Metric"]:
    pulse = overview.pulse(connection)
    yield _family("backlog", "Requests that are queued, running or waiting for a retry.", pulse.backlog.size)
    yield _family("backlog_oldest_age_seconds", "Time since the oldest of them arrived.", pulse.backlog.age)
    sizes: dict[str, float] = {state: pile.size for state, pile in pulse.open.items()}
    yield _family("requests", "Requests that have not ended.", sizes, "state")
    ages: dict[str, float] = {state: pile.age for state, pile in pulse.open.items()}
    yield _family("oldest_age_seconds", "Time since the oldest request in a state arrived.", ages, "state")
    holds = dict.fromkeys(HOLDS, 0) | overview.count_by(connection, "reason", Filter(state="held"))
    yield _family("holds", "Requests that wait for a person's decision.", holds, "reason")
    yield _family("outbox", "Replies and notices that are still to be sent.", pulse.unsent.size)
    yield _family("outbox_oldest_age_seconds", "Time since the oldest of them was written.", pulse.unsent.age)

    workers = {agent.queue: len(pulse.serving(agent.queue)) for agent in settings.agents.values()}
    yield _family("workers", "Live workers.", workers, "queue")
    yield _family("beat_up", "1 if the sweep has run lately.", pulse.is_sweeping)
    channels = {name: pulse.receiver_error(name) is None for name in settings.channels}
    yield _family("channel_up", "1 if a gateway listens to the channel without an error.", channels, "channel")

    spent = spend_report.by(connection, ("project",), int(pulse.now // DAY)).items()
    costs = {str(key[0]): usage.cost for key, usage in spent}
    yield _family("spend_today_usd", "Cost since midnight UTC.", costs, "project")
    tokens = {str(key[0]): usage.input_tokens + usage.output_tokens for key, usage in spent}
    yield _family("spend_today_tokens", "Tokens since midnight UTC.", tokens, "project")


def _counters(totals: dict[str, float]) -> Iterator["Metric"]:
    # Every series is there from the start, or `increase()` would miss its first event.
    def each(prefix: str, names: Iterable[str]) -> dict[str, float]:
        return {name: totals.get(f"{prefix}.{name}", 0) for name in names}

    yield _family("received_total", "Messages that became requests.", totals.get("received", 0))
    yield _family("refused_total", "Messages that were refused.", each("refused", get_args(Refusal)), "reason")
    yield _family("transitions_total", "Moves of a request into a state.", each("state", MOVES), "state")
    yield _family("attempt_failures_total", "Attempts that broke.", totals.get("failure", 0))
    budgets = dict.fromkeys((*get_args(Budget), "manual"))
    yield _family("retries_total", "Attempts after the first.", each("retry", budgets), "budget")
    ends = each("delivery", ("sent", "failed"))
    yield _family("deliveries_total", "Replies and notices that were sent, or given up.", ends, "outcome")


def _stages(totals: dict[str, float]) -> "Metric":
    from prometheus_client.core import HistogramMetricFamily

    family = HistogramMetricFamily("replyq_stage_seconds", "How long each stage took.", labels=["stage"])
    bounds = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
    for stage in STAGES:
        counts = accumulate(totals.get(f"seconds.{stage}.{number}", 0) for number in range(len(bounds)))
        family.add_metric(
            [stage], list(zip(bounds, counts, strict=True)), totals.get(f"seconds.{stage}.sum", 0)
        )
    return family
