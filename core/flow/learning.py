"""Lessons: what a run is told, and what a run teaches."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from config.settings import Settings
from core.agents.protocol import Action, Json
from core.errors import Failure
from core.flow.memory import Memory, Retrieval
from core.flow.turn import RecordedTurn
from core.rules.lessons.relevance import briefing
from core.rules.lessons.runs import Report, calls_of
from core.rules.steps import began_work
from core.store.database import Database, outwait
from core.store.ledger import Ledger
from core.store.lessons import reports
from core.store.records import Request, Step

STEP = "lessons"
# A write raises the revision, but damage does not. So "nothing to retrieve" is believed only this long.
EMPTY_SECONDS = 2


class Recaller:
    """One process's way to the lessons. A project that has none costs its runs no query."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._revision = 0
        self._catching_up = asyncio.Lock()
        self._empty_until: dict[str, float] = {}

    async def retrieve(self, revision: int, request: Request, text: str) -> Retrieval:
        if revision > self._revision:
            async with self._catching_up:
                if revision > self._revision:
                    await asyncio.to_thread(self._memory.catch_up)
                    self._revision, self._empty_until = revision, {}
        empty_until = self._empty_until  # replaced, not cleared: a late answer must not outlive its revision
        if time.monotonic() < empty_until.get(request.project, 0):
            return Retrieval("EMPTY")
        found = await asyncio.to_thread(
            self._memory.retrieve, request.project, text, with_tools=bool(request.tools)
        )
        if found.status in ("EMPTY", "UNINITIALIZED"):
            empty_until[request.project] = time.monotonic() + EMPTY_SECONDS
        return found


_recallers: dict[Database, Recaller] = {}


async def recall(turn: RecordedTurn, text: str) -> str:
    """The lessons for this run's prompt. They are a step, so that every attempt is told the same."""
    run = turn.attempt.run
    if not (revision := run.directory.revisions.lessons):
        return ""
    if isinstance(given := turn.recorded(STEP), dict):
        return str(given["text"])
    if any(map(began_work, turn.attempt.steps.values())):
        return ""
    if turn.database not in _recallers:
        _recallers[turn.database] = Recaller(Memory(turn.attempt.settings, turn.database))
    found = await outwait(partial(_recallers[turn.database].retrieve, revision, run.request, text))
    if found.status == "UNAVAILABLE":
        raise Failure("lessons_unavailable", str(found.detail))
    if not found.lessons:
        return ""
    ids, told = [lesson.id for lesson in found.lessons], briefing(found.lessons)

    async def chosen() -> Json:
        return {"lessons": ids, "text": told}

    # `last` spares it a commit of its own.
    await turn.step(STEP, Action(f"recalling lessons {', '.join(ids)}"), chosen, last=lambda _: True)
    return told


def observe(ledger: Ledger, settings: Settings, request: Request, steps: Sequence[Step]) -> None:
    """Reports an attempt's tool calls, in the commit that concludes it."""
    tools, failed = calls_of(steps, in_doubt=request.reason == "unknown_effect")
    if failed or (tools and ledger.directory.revisions.lessons):
        injected = [
            one for step in steps if step.name == STEP and step.result for one in step.result["lessons"]
        ]
        report = Report(ledger.new_id(), ledger.now, request.id, request.project, tools, failed, injected)
        reports.leave(ledger, report)
