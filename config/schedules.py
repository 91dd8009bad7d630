"""Settings of a `[schedules.NAME]` table."""

from config.base import Section


class ScheduleSettings(Section):
    text: str
