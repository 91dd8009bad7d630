"""What is remembered, and for how long."""

from pydantic import PositiveInt

from config.base import Days, Section


class RetentionSettings(Section):
    completed_days: Days = 30
    max_bytes: PositiveInt = 100_000
    transcript_days: Days | None = None


class LessonSettings(Section):
    failure_runs: PositiveInt = 2
