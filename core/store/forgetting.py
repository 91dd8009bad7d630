"""Erases what a person said, or a whole conversation. Only dedup keys stay, without a name or a text."""

import sqlalchemy as sa

from core.store.database import Database
from core.store.dialects import among, exclude_others
from core.store.ledger import Ledger
from core.store.records import Conversation, Outgoing, Spend
from core.store.retention import ERASING_LOCK
from core.store.rows import Rows
from core.store.schedules import remove, schedules
from core.store.tables import conversations, outbox, people, receipts, requests, revisions, spend
from core.text import to_json

NOBODY = ""  # forgotten people's usage is kept under this sender, so that a project's cap still counts it

_r, _c = requests.c, conversations.c


def named(connection: sa.Connection, name: str, channel: str | None) -> list[Conversation]:
    """The conversation with this id, or every thread of the chat with this id."""
    return _conversations(connection, sa.or_(_c.id == name, _c.chat == name), channel)


def frequented(connection: sa.Connection, sender: str, channel: str | None) -> list[Conversation]:
    traces = (
        sa.select(table.c.conversation_id).where(table.c.sender == sender) for table in (requests, receipts)
    )
    theirs = sa.or_(
        _c.id.in_(sa.union(*traces)), _c.refused == sender, sa.and_(_c.chat == sender, ~_c.is_group)
    )
    return _conversations(connection, theirs, channel)


def _conversations(
    connection: sa.Connection, match: sa.ColumnElement[bool], channel: str | None
) -> list[Conversation]:
    query = sa.select(conversations).where(match, *([_c.channel == channel] if channel else []))
    return [Conversation(*row) for row in connection.execute(query)]


def channels_knowing(connection: sa.Connection, sender: str) -> set[str]:
    """Apart from its conversations."""
    known = (sa.select(table.c.channel).where(table.c.sender == sender) for table in (people, spend, schedules))
    return set(connection.scalars(sa.union(*known)))


def erase(ledger: Ledger, sender: str | None) -> int:
    """One sender's requests, or everyone's. Returns how many. Work on them is fenced, not waited for."""
    conversation, connection = ledger.conversation, ledger.rows.connection
    exclude_others(connection, ERASING_LOCK)
    ledger.rows.flush()
    here = _r.conversation_id == conversation.id
    theirs = [here, _r.sender == sender] if sender else [here]
    if sender:
        _unquote(ledger, sender)
    _blank_receipts(connection, conversation.id, sender)
    # The turn that is about to be fenced may have made one since the caller removed them.
    remove(connection, conversation_id=conversation.id, **({"sender": sender} if sender else {}))
    gone = set(connection.scalars(requests.delete().where(*theirs).returning(_r.id)))
    if not (sender and connection.scalar(sa.select(sa.exists().where(here)))):
        connection.execute(outbox.delete().filter_by(conversation_id=conversation.id))
    if gone:
        conversation.threads = {}  # an external agent's thread would go on remembering
    if sender in (None, conversation.refused):
        conversation.refused = conversation.refused_at = None
    _recount(ledger, gone)
    return len(gone)


def _unquote(ledger: Ledger, sender: str) -> None:
    """Others' replies to their messages, and to the answers that they got, carry a copy."""
    replies = ledger.find(_r.sender != sender, sa.or_(_r.quote != "", _r.joined.is_not(None)))
    if not replies:
        return
    theirs = sa.select(_r.text, _r.reply).filter_by(conversation_id=ledger.conversation.id, sender=sender)
    said = "\0".join(text for row in ledger.rows.connection.execute(theirs) for text in row if text)
    for request in replies:
        if request.quote and request.quote in said:
            request.quote, request.heard = "", None
        if any(part["quote"] and part["quote"] in said for part in request.joined or ()):
            request.joined, request.heard = [part | {"quote": ""} for part in request.joined or ()], None


def _blank_receipts(connection: sa.Connection, conversation_id: str, sender: str | None) -> None:
    if sender is None:
        # An edit that came before its message names no conversation, only its sender.
        senders = sa.select(_r.sender).where(_r.conversation_id == conversation_id)
        early = receipts.c.conversation_id.is_(None), receipts.c.sender.in_(senders)
        connection.execute(receipts.update().where(*early).values(text=None))
    keys = receipts.update().filter_by(
        conversation_id=conversation_id, **({"sender": sender} if sender else {})
    )
    connection.execute(keys.values(sender=None, request_id=None, part_id=None, text=None))


def _recount(ledger: Ledger, gone: set[str]) -> None:
    """Brings the conversation and the ledger in line with the rows that are left."""
    conversation = ledger.conversation
    if conversation.current in gone:
        conversation.worker, conversation.current, conversation.nudged = None, None, False
        conversation.epoch += 1
    was_sending = {key for key, message in ledger.outgoing.items() if message.state == "sending"}
    unsent = sa.select(outbox).where(outbox.c.conversation_id == conversation.id, outbox.c.ended_at.is_(None))
    ledger.outgoing = {message.id: message for message in ledger.rows.load(Outgoing, unsent)}
    if was_sending - ledger.outgoing.keys():
        conversation.courier, conversation.send_epoch = None, conversation.send_epoch + 1
    ledger.requests = {}
    conversation.live = len(ledger.find(_r.ended_at.is_(None), _r.state != "held"))
    conversation.unsent = len(ledger.outgoing)
    conversation.rung_at = conversation.send_at = None


def drop_if_empty(connection: sa.Connection, ids: list[str]) -> None:
    """Made anew, a conversation counts its claims from 1 again: pass none that a fenced worker may be in."""
    chosen = {"ids": to_json(ids)}
    connection.execute(sa.select(_c.id).where(among(_c.id)).order_by(_c.id).with_for_update(), chosen)
    empty = (~sa.exists().where(table.c.conversation_id == _c.id) for table in (requests, outbox))
    unclaimed = _c.worker.is_(None), _c.courier.is_(None)
    connection.execute(conversations.delete().where(among(_c.id), *unclaimed, *empty), chosen)


def erase_person(connection: sa.Connection, channel: str, sender: str) -> None:
    """What is kept about them outside conversations. A revocation stays, or they would be let in again."""
    who = {"channel": channel, "sender": sender}
    connection.execute(receipts.delete().filter_by(sender=sender, conversation_id=None))
    rows = Rows(connection)
    for row in connection.execute(spend.delete().filter_by(**who).returning(spend)).all():
        usage = Spend(*row)
        usage.sender = NOBODY
        rows.accumulate(usage)
    rows.flush(last=True)
    connection.execute(people.update().filter_by(**who).values(name="", code=None))
    connection.execute(people.delete().filter_by(**who).where(people.c.state != "revoked"))
    announce(connection)


def announce(connection: sa.Connection) -> None:
    """Makes workers read anew who is paired, and look at their turns: a fenced one then ends at once."""
    connection.execute(revisions.update().values(access=revisions.c.access + 1))


def scrub(database: Database) -> None:
    """SQLite overwrites what it deletes, but its write-ahead log still has the old pages."""
    if database.is_sqlite:
        with database.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
