"""Queries on the outbox, and the waits that platforms ask for."""

import sqlalchemy as sa

from core.store.dialects import upsert
from core.store.ledger import Ledger
from core.store.records import Json, Outgoing, OutgoingPart, Request
from core.store.tables import outbox, outbox_parts, pauses, requests


def undelivered(ledger: Ledger, request: Request) -> list[Outgoing]:
    failed = sa.select(outbox).filter_by(request_id=request.id, state="failed").order_by(outbox.c.id)
    return ledger.rows.query(Outgoing, failed)


def is_unseen(ledger: Ledger, request: Request) -> bool:
    """Whether the last thing said about the request has certainly not reached the chat."""
    last = sa.select(outbox).filter_by(request_id=request.id).order_by(outbox.c.id.desc()).limit(1)
    found = ledger.rows.query(Outgoing, last)
    return any(message.state in ("pending", "failed") and message.doubt_since is None for message in found)


def is_being_told(ledger: Ledger, request: Request) -> bool:
    """Whether a notice is on its way for another of the sender's requests that ended for the same reason."""
    ledger.rows.flush()
    unsent = outbox.c.conversation_id == request.conversation_id, outbox.c.ended_at.is_(None)
    alike = requests.c.sender == request.sender, requests.c.reason == request.reason
    notices = sa.select(outbox.c.id).join(requests).where(*unsent, *alike, requests.c.id != request.id)
    return ledger.rows.connection.scalar(notices.limit(1)) is not None


def keep_parts(ledger: Ledger, message: Outgoing, contents: list[Json]) -> None:
    """A row each, so that the commit of one part does not read all the others."""
    message.parts, message.text = len(contents), ""
    for number in range(message.sent_parts, len(contents)):
        ledger.rows.add(OutgoingPart(message.id, number, contents[number]))


def next_part(ledger: Ledger, message: Outgoing) -> Json:
    row = sa.select(outbox_parts).filter_by(outgoing_id=message.id, number=message.sent_parts)
    return ledger.rows.query(OutgoingPart, row)[0].content


def drop_parts(ledger: Ledger, message: Outgoing) -> None:
    ledger.rows.connection.execute(outbox_parts.delete().filter_by(outgoing_id=message.id))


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
