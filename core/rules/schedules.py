"""When a scheduled message is next due."""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

POSTPONE_SECONDS = 300


def next_firing(cron: str, timezone: str, after: float) -> float | None:
    """Counted from the present, so that any number of firings missed in an outage become one.

    A time of day that daylight saving skips fires when the clocks have changed; one that it repeats fires once.
    """
    times = (moment.timestamp() for moment in CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(timezone))))
    # In the repeated hour, cronsim can answer with that hour's first pass.
    return next((moment for moment in times if moment > after), None)


def after_firing(cron: str | None, timezone: str, now: float, *, crowded_out: bool) -> float | None:
    """A firing that met a rate or backlog limit is tried again, unless the next one comes sooner."""
    following = next_firing(cron, timezone, now) if cron else None
    return min(now + POSTPONE_SECONDS, following or float("inf")) if crowded_out else following


def local(moment: float, timezone: str) -> str:
    """For a model, which is bad at working out weekdays."""
    return datetime.fromtimestamp(moment, ZoneInfo(timezone)).strftime(f"%A %Y-%m-%d %H:%M:%S ({timezone})")
