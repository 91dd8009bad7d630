"""Tokens and cost: by day, by project and by sender."""

from collections.abc import Iterable

from core.store import spend_report
from core.store.spend import DAY, Usage
from replyq.console.charts import Chart, Series
from replyq.console.rendering import dollars, number
from replyq.console.visits import Context, Look, page
from replyq.views import moment

SPANS = {"1": "Today", "7": "7 days", "30": "30 days"}
CHART_DAYS = 30
SENDERS = 20
SENDER_DAYS = 7  # ranking the senders sorts a row for each of them and each day


def gather(look: Look) -> Context:
    connection, today = look.connection, int(look.pulse.now // DAY)
    span = look.visit["span"] if look.visit["span"] in SPANS else "1"
    first_day = today + 1 - int(span)
    days = range(today + 1 - CHART_DAYS, today + 1)
    daily = spend_report.by(connection, ("day", "project"), days[0]).items()
    usages = [_total(usage for key, usage in daily if key[0] == day) for day in days]
    projects: dict[tuple[str | int, ...], Usage] = {}
    for (day, project), usage in daily:
        if int(day) >= first_day:
            projects[project,] = _total([projects.get((project,), Usage()), usage])
    sender_days = min(int(span), SENDER_DAYS)
    periods = [f"{moment(day * DAY):%b} {moment(day * DAY).day}" for day in days]
    costs = [usage.cost for usage in usages]
    tokens = [usage.input_tokens + usage.output_tokens for usage in usages]
    output = [usage.output_tokens for usage in usages]
    return {
        "spans": SPANS,
        "span": span,
        "charts": [
            Chart(
                "Cost",
                dollars(costs[-1]),
                f"today, {dollars(sum(costs))} in {CHART_DAYS} days",
                [Series("cost", "main", costs)],
                periods,
                dollars,
            ),
            Chart(
                "Tokens",
                number(tokens[-1]),
                f"today, {number(sum(tokens))} in {CHART_DAYS} days",
                [Series("all tokens", "faint", tokens), Series("output", "main", output)],
                periods,
                number,
            ),
        ],
        "projects": dict(sorted(projects.items(), key=lambda item: -item[1].cost)),
        "sender_days": sender_days,
        "senders": spend_report.by(connection, ("channel", "sender"), today + 1 - sender_days, SENDERS),
    }


def _total(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*usages, strict=True)))


ROUTES = [page("/spend", "spend.html", gather)]
