"""What the sweep looks for. Each query reads only what is due or claimed, however large the store is."""

from typing import Any

import sqlalchemy as sa

from config.settings import ASK_CHANNEL
from core.store.dialects import among, clock
from core.store.ledger import Ring
from core.store.tables import conversations, leases, revisions
from core.text import to_json

MOST_RINGS = 1000
RING_AGAIN_SECONDS = 2
# While the broker still has a backlog, the first ring is most likely in it.
RING_AGAIN_SECONDS_IF_BUSY = 60
# `replyq ask` serves its own conversation. A server steps in only when that process is clearly gone.
ASK_HEAD_START = 30

_c = conversations.c


def abandoned(connection: sa.Connection, only: str | None) -> list[str]:
    """Conversations with a claim whose worker's lease has run out."""
    alive = sa.select(leases.c.id).where(leases.c.expires_at > clock())
    claims = [
        sa.select(_c.id).where(holder.is_not(None), holder.not_in(alive)) for holder in (_c.worker, _c.courier)
    ]
    found = connection.scalars(sa.union(*claims))
    return [conversation_id for conversation_id in found if only in (None, conversation_id)]


def news(connection: sa.Connection, worker: str) -> tuple[list[str], tuple[int, int]]:
    """The worker's conversations that were nudged, and the revisions of the registry and of access."""
    nudged = list(connection.scalars(sa.select(_c.id).where(_c.worker == worker, _c.nudged)))
    registry, access = connection.execute(sa.select(revisions.c.registry, revisions.c.access)).one()
    return nudged, (registry, access)


def forget_rings(connection: sa.Connection) -> None:
    """Has the sweep ring again for those that have waited longest, even if the broker has a backlog."""
    _mark(connection, _c.due_at, [], {"rung_at": sa.null()})


def ring_due(connection: sa.Connection, busy_queues: list[str], only: str | None) -> list[Ring]:
    """Marks what is due as rung, so that two sweeps do not both ring it."""
    patience = sa.case((_c.queue.in_(busy_queues), RING_AGAIN_SECONDS_IF_BUSY), else_=RING_AGAIN_SECONDS)
    served = _c.id == only if only else sa.or_(_c.channel != ASK_CHANNEL, _c.due_at < clock() - ASK_HEAD_START)
    unrung = sa.or_(_c.rung_at.is_(None), _c.rung_at < clock() - patience)
    turns = _mark(connection, _c.due_at, [served, unrung], {"rung_at": clock()})
    sends = [] if only else _mark(connection, _c.send_at, [], {"send_at": clock() + RING_AGAIN_SECONDS})
    return [Ring.for_turn(*row) for row in turns] + [Ring("deliver", row[0]) for row in sends]


def _mark(
    connection: sa.Connection,
    due_at: sa.ColumnElement[float],
    conditions: list[sa.ColumnElement[bool]],
    mark: dict[str, sa.ColumnElement[Any]],
) -> list[tuple[str, str | None, str | None]]:
    due = sa.select(_c.id, _c.queue, _c.waiting_id).where(due_at <= clock(), *conditions).order_by(due_at)
    found = connection.execute(due.limit(MOST_RINGS).with_for_update(skip_locked=True, key_share=True)).all()
    if found:
        ids = to_json([row.id for row in found])
        connection.execute(conversations.update().where(among(_c.id)).values(mark), {"ids": ids})
    return [(row.id, row.queue, row.waiting_id) for row in found]
