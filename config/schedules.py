"""A scheduled message: as a `[schedules.NAME]` table, and as the API and agents give it."""

from datetime import UTC, datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from config.base import Id, Section


def _cron(expression: str) -> str:
    try:
        if next(CronSim(expression, datetime.now(UTC)), None) is None:
            raise ValueError("this never comes round")
    except CronSimError as error:
        raise ValueError(f'{error}; write minute, hour, day, month and weekday, like "30 9 * * MON"') from None
    return " ".join(expression.split())


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError('must be the name of a time zone, like "Europe/Berlin" or "UTC"') from None
    return name


def _plausible(moment: datetime) -> datetime:
    if not 1970 < moment.year < 2200:
        raise ValueError("must be between the years 1970 and 2200")
    return moment


class Timing(Section):
    cron: Annotated[Id, AfterValidator(_cron)] | None = None
    at: Annotated[datetime, AfterValidator(_plausible)] | None = Field(
        None, description="For one firing. In `timezone`, unless it has an offset."
    )
    timezone: Annotated[Id, AfterValidator(_zone)] = "UTC"

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.cron is None) == (self.at is None):
            raise ValueError("give either cron, to repeat, or at, to fire once")
        return self

    @property
    def once_at(self) -> float | None:
        return (
            self.at.replace(tzinfo=self.at.tzinfo or ZoneInfo(self.timezone)).timestamp() if self.at else None
        )


class ScheduleSettings(Timing):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
    channel: Id = "api"
    conversation: Id = Field(description="The chat's id on its platform; in the channel `api`, any name.")
    thread: Annotated[str, StringConstraints(max_length=255)] = ""
    group: bool = False
    sender: Id = Field(description="Whose message it is. It has this sender's access at the time it fires.")
    agent: Id | None = None
