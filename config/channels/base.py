"""Settings that every channel has."""

from typing import Literal

from config.base import Id, Section


class CommonChannelSettings(Section):
    allow: tuple[Id, ...] = ()
    admins: tuple[Id, ...] = ()
    allow_bots: bool = False
    agent: str | None = None
    stream: bool = True
    typing: bool = True
    busy: Literal["queue", "collect", "steer", "interrupt"] = "queue"
    language: Literal["en", "zh"] = "en"
    notices: dict[str, str] = {}
