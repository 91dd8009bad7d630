"""Scheduled messages."""

from config.settings import Settings
from core.store.ledger import Ledger
from core.store.records import Json, Request


def for_agent(ledger: Ledger, request: Request, settings: Settings, key: str, wish: Json) -> Json:
    raise NotImplementedError
