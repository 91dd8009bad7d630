"""Pairing codes, and who has been let in or out."""

import secrets
from typing import Literal

import sqlalchemy as sa

from core.errors import NotFound
from core.store.dialects import clock, upsert
from core.store.records import Person
from core.store.tables import people, revisions

CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
CODE_SECONDS = 86400
REMIND_SECONDS = 600
MOST_PENDING = 200  # per channel, so that strangers cannot fill the store

has_valid_code = sa.and_(people.c.code.is_not(None), people.c.at > clock() - CODE_SECONDS)


def decided(connection: sa.Connection) -> dict[tuple[str, str], bool]:
    rows = connection.execute(sa.select(people).where(people.c.state != "pending"))
    return {(row.channel, row.sender): row.state == "paired" for row in rows}


def listing(connection: sa.Connection) -> list[Person]:
    shown = sa.or_(people.c.state != "pending", has_valid_code)
    return [
        Person(*row) for row in connection.execute(sa.select(people).where(shown).order_by(people.c.at.desc()))
    ]


def offer_code(connection: sa.Connection, channel: str, sender: str, name: str, now: float) -> str | None:
    """The stranger's code, or None if they were just told it or too many are waiting."""
    known = connection.execute(sa.select(people).filter_by(channel=channel, sender=sender)).first()
    if known and known.code and known.at > now - REMIND_SECONDS:
        return None
    if not known:
        pending = people.c.channel == channel, people.c.state == "pending"
        connection.execute(people.delete().where(*pending, ~has_valid_code))
        if connection.execute(sa.select(sa.func.count()).where(*pending)).scalar_one() >= MOST_PENDING:
            return None
    code = (known and known.code) or "".join(secrets.choice(CODE_LETTERS) for _ in range(8))
    offer = {"name": name, "code": code, "at": now}
    row = upsert(connection, people).values(channel=channel, sender=sender, state="pending", **offer)
    connection.execute(row.on_conflict_do_update(index_elements=["channel", "sender"], set_=offer))
    return code


def accept(connection: sa.Connection, code: str) -> Person:
    row = connection.execute(
        sa.select(people).where(people.c.code == code.strip().upper(), has_valid_code)
    ).first()
    if row is None:
        raise NotFound(f"no one is waiting with the code {code}; a code works once, for 24 hours")
    return set_access(connection, row.channel, row.sender, "paired")


def set_access(
    connection: sa.Connection, channel: str, sender: str, state: Literal["paired", "revoked"]
) -> Person:
    decision = {"state": state, "code": None, "at": clock()}
    row = upsert(connection, people).values(channel=channel, sender=sender, name="", **decision)
    connection.execute(row.on_conflict_do_update(index_elements=["channel", "sender"], set_=decision))
    person = Person(*connection.execute(sa.select(people).filter_by(channel=channel, sender=sender)).one())
    connection.execute(revisions.update().values(access=revisions.c.access + 1))
    return person
