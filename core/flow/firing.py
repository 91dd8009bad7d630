"""Puts the scheduled messages that are due into the ordinary queue."""

import asyncio
from functools import partial

import structlog

from core.channels.protocol import Message
from core.flow.admission import Admission, Arrival
from core.flow.scheduling import sync_config
from core.flow.worker import Worker
from core.rules.schedules import after_firing
from core.store import schedules
from core.store.batch import Change
from core.store.ledger import Ledger
from core.store.schedules import Schedule
from core.text import digest

MOST_PER_TICK = 500
# Without it, an agent takes "remind me to call Bo" for a new wish, and schedules it again.
DUE_NOW = "[A message that you scheduled for this person is due now. Act on it.]\n"

log = structlog.get_logger()


class Firing:
    """A firing and its schedule's next due time are one commit, so any number of beats make one request."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._admission = Admission(worker.settings)
        self._synced = False

    async def tick(self) -> None:
        worker = self._worker
        if not self._synced:
            await worker.database.awrite(sync_config, worker.settings)
            self._synced = True
        if due := await worker.database.aread(schedules.due, MOST_PER_TICK):
            changes = [
                Change(one.conversation_id, partial(self._fire, seen=one), one.conversation, _receipt(one))
                for one in due
            ]
            outcomes = await asyncio.gather(*worker.committer.submit(changes), return_exceptions=True)
            for one, outcome in zip(due, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    log.error("firing_failed", schedule=one.id, exc_info=outcome)

    def _fire(self, ledger: Ledger, seen: Schedule) -> None:
        if (schedule := schedules.take(ledger, seen)) is None:
            return
        message = Message(
            chat=schedule.chat,
            thread=schedule.thread,
            id="",  # there is no message to reply to
            sender=schedule.sender,
            sender_name=schedule.sender_name,
            text=DUE_NOW * (schedule.source == "agent") + schedule.text,
            group=schedule.is_group,
        )
        arrival = Arrival(message, _receipt(seen), agent=schedule.agent, scheduled=True)
        admitted = self._admission.admit(ledger, arrival)
        crowded_out = admitted.refusal in ("too_fast", "backlog_full")
        schedule.due_at = after_firing(schedule.cron, schedule.timezone, ledger.now, crowded_out=crowded_out)
        schedule.fired_at, schedule.request_id = ledger.now, admitted.request_id
        schedule.refusal = admitted.refusal


def _receipt(schedule: Schedule) -> str:
    return digest("schedule", schedule.id, schedule.conversation_id, repr(schedule.due_at))
