"""The sweep: frees what dead workers held, and rings for whatever is due. It makes every lost ring harmless."""

import asyncio
from functools import partial

import structlog

from config.settings import Settings
from core.flow import delivery, recovery, vigil
from core.flow.worker import Worker
from core.store import due, leases
from core.store.ledger import Ledger

BEAT = "beat"
BEAT_SECONDS = 10

log = structlog.get_logger()


async def sweep(worker: Worker, busy_queues: list[str], only: str | None = None) -> None:
    """With `only`, that one conversation is all it touches."""
    database = worker.database
    for lease in await database.aread(leases.alive, "worker"):
        if vigil.has_died(lease.id):
            await database.awrite(leases.release, lease.id, lease.id)
    if worker.lease.can_judge_others and (abandoned := await database.aread(due.abandoned, only)):
        await database.awrite(due.forget_rings)  # the dead worker may have taken rings that it never claimed
        reap = partial(_reap, settings=worker.settings)
        outcomes = await asyncio.gather(
            *(worker.committer.change(key, reap) for key in abandoned), return_exceptions=True
        )
        for key, outcome in zip(abandoned, outcomes, strict=True):
            if outcome:
                log.error("takeover_failed", conversation_id=key, exc_info=outcome)
    worker.bell(await database.awrite(due.ring_due, busy_queues, only))
    if only is None:
        await database.awrite(leases.hold, BEAT, BEAT, BEAT, BEAT_SECONDS, {})


def _reap(ledger: Ledger, settings: Settings) -> None:
    conversation, connection = ledger.conversation, ledger.rows.connection
    if conversation.courier and not leases.is_alive(connection, conversation.courier):
        delivery.take_from_dead(ledger)
    if conversation.worker and not leases.is_alive(connection, conversation.worker):
        recovery.take_from_dead(ledger, settings)
