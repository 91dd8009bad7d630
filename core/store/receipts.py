"""Dedup keys, and the edits and deletes that arrive before their message."""

import sqlalchemy as sa

from core.store.dialects import clock, upsert
from core.store.ledger import Ledger
from core.store.records import Receipt
from core.store.tables import receipts
from core.text import digest


def key(channel: str, chat: str, message_id: str) -> str:
    return digest(channel, chat, message_id)


def claim(ledger: Ledger, receipt_id: str, sender: str) -> tuple[Receipt, bool]:
    """The message's receipt, and whether this is its first arrival. The key must have been loaded."""
    known = ledger.shared.receipts
    receipt = known.get(receipt_id)
    if receipt and receipt.conversation_id and receipt.sender not in (None, sender):
        # A delete names no sender, so a key holds one only where two senders share a message id.
        receipt_id = digest(receipt_id, sender)
        receipt = next(iter(ledger.rows.query(Receipt, sa.select(receipts).filter_by(id=receipt_id))), None)
    if receipt and receipt.conversation_id:
        return receipt, False
    if receipt is None:
        receipt = known[receipt_id] = ledger.rows.add(Receipt(receipt_id, ledger.now, sender))
    else:
        _take_placeholder(ledger, receipt, sender)
    receipt.conversation_id = ledger.conversation.id
    return receipt, True


def _take_placeholder(ledger: Ledger, receipt: Receipt, sender: str) -> None:
    # Read again under a lock: no conversation's lock guards it, and a further edit may have come.
    row = ledger.rows.connection.execute(sa.select(receipts).filter_by(id=receipt.id).with_for_update()).first()
    if row:
        vars(receipt).update(vars(Receipt(*row)))
    if receipt.sender != sender:
        receipt.text, receipt.version = None, 0
    receipt.sender, receipt.at = sender, ledger.now


def amend(
    connection: sa.Connection, receipt_id: str, sender: str | None, text: str | None, version: float
) -> Receipt:
    """Notes an edit, or with no text a delete, unless the message has come. Returns its receipt either way.

    The message and its amendment contend for this one row, so whichever is second sees the first.
    """
    blank = {"id": receipt_id, "at": clock(), "sender": sender, "version": 0, "deleted": False}
    connection.execute(upsert(connection, receipts).values(blank).on_conflict_do_nothing())
    receipt = Receipt(*connection.execute(sa.select(receipts).filter_by(id=receipt_id).with_for_update()).one())
    if receipt.conversation_id is None:
        early = receipts.update().filter_by(id=receipt_id)
        if text is None:
            connection.execute(early.values(deleted=True, text=None))
        elif version >= receipt.version and not receipt.deleted:
            connection.execute(early.values(sender=sender, text=text, version=version))
    return receipt
