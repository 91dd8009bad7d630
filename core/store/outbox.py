"""Queries on the outbox, and the waits that platforms ask for."""

import sqlalchemy as sa

from core.store.dialects import upsert
from core.store.ledger import Ledger
from core.store.records import Outgoing, Request
from core.store.tables import outbox, pauses


def undelivered(ledger: Ledger, request: Request) -> list[Outgoing]:
    failed = sa.select(outbox).filter_by(request_id=request.id, state="failed").order_by(outbox.c.id)
    return ledger.rows.query(Outgoing, failed)


def is_unseen(ledger: Ledger, request: Request) -> bool:
    """Whether the last thing said about the request has certainly not reached the chat."""
    last = sa.select(outbox).filter_by(request_id=request.id).order_by(outbox.c.id.desc()).limit(1)
    found = ledger.rows.query(Outgoing, last)
    return any(message.state in ("pending", "failed") and message.doubt_since is None for message in found)


def pause(ledger: Ledger, seconds: float, *, whole_channel: bool) -> None:
    """No worker calls this chat, or this channel, until the wait is over."""
    conversation, connection = ledger.conversation, ledger.rows.connection
    until = ledger.now + seconds
    row = upsert(connection, pauses).values(
        channel=conversation.channel, chat="" if whole_channel else conversation.chat, until=until
    )
    longer = pauses.c.until < until
    connection.execute(
        row.on_conflict_do_update(index_elements=["channel", "chat"], set_={"until": until}, where=longer)
    )
    ledger.paused_until = max(ledger.paused_until, until)
