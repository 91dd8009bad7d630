"""What is remembered, and for how long."""

from pydantic import PositiveInt

from config.base import Days, Seconds, Section


class RetentionSettings(Section):
    completed_days: Days = 30
    max_bytes: PositiveInt = 100_000
    transcript_days: Days | None = None
    interval: Seconds = 3600


class LessonSettings(Section):
    """The evaluator's thresholds."""

    failure_runs: PositiveInt = 2
    successes_to_expire: PositiveInt = 3
    days_to_expire: Days = 7
