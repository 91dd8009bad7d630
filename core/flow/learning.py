"""Lessons: what a run teaches, and what a run is told."""

from collections.abc import Sequence

from config.settings import Settings
from core.flow.turn import RecordedTurn
from core.store.ledger import Ledger
from core.store.records import Request, Step


async def recall(turn: RecordedTurn, text: str) -> str:
    return ""


def observe(ledger: Ledger, settings: Settings, request: Request, steps: Sequence[Step]) -> None:
    pass
