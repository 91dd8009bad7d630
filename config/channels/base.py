"""Settings that every channel has."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from config.base import Id, Section
from config.wording import checked_overrides


class CommonChannelSettings(Section):
    allow: tuple[Id, ...] = ()
    admins: tuple[Id, ...] = ()
    allow_bots: bool = False
    agent: str | None = None
    stream: bool = True
    typing: bool = True
    busy: Literal["queue", "collect", "steer", "interrupt"] = "queue"
    language: Literal["en", "zh"] = "en"
    notices: Annotated[dict[str, str], AfterValidator(checked_overrides)] = {}
