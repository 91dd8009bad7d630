"""Leases on the database's clock, and the cursors that a channel's receiver keeps under its own."""

from collections.abc import Mapping

import sqlalchemy as sa

from core.errors import Refused
from core.store.dialects import clock, upsert
from core.store.records import Json, Lease
from core.store.rows import Rows
from core.store.tables import cursors, leases


def hold(connection: sa.Connection, name: str, role: str, holder: str, seconds: float, detail: Json) -> bool:
    """Takes or renews a lease. False if somebody else has it."""
    values = {"holder": holder, "expires_at": clock() + seconds, "detail": detail}
    row = upsert(connection, leases).values(id=name, role=role, last_commit=0, **values)
    free = sa.or_(leases.c.holder == holder, leases.c.expires_at <= clock())
    row = row.on_conflict_do_update(index_elements=["id"], set_=values, where=free)
    return connection.execute(row.returning(leases.c.id)).first() is not None


def release(connection: sa.Connection, name: str, holder: str) -> None:
    connection.execute(leases.delete().filter_by(id=name, holder=holder))


def is_alive(connection: sa.Connection, name: str) -> bool:
    return (
        connection.execute(
            sa.select(leases.c.id).where(leases.c.id == name, leases.c.expires_at > clock())
        ).first()
        is not None
    )


def alive(connection: sa.Connection, role: str) -> list[Lease]:
    rows = connection.execute(sa.select(leases).where(leases.c.role == role, leases.c.expires_at > clock()))
    return [Lease(*row) for row in rows]


def listing(connection: sa.Connection) -> list[Lease]:
    return [Lease(*row) for row in connection.execute(sa.select(leases).order_by(leases.c.id))]


def stamp(rows: Rows, worker: str, commit: int) -> None:
    rows.track(Lease(worker, "", "", 0, {})).last_commit = commit


def last_commit(connection: sa.Connection, worker: str | None) -> int | None:
    """Waits for the transaction in doubt, if the server is still at it."""
    row = sa.select(leases.c.last_commit).filter_by(id=worker).with_for_update()
    return connection.execute(row).scalar()


def receiver(channel: str) -> str:
    return f"receiver:{channel}"


def load_cursors(connection: sa.Connection, channel: str) -> dict[str, str]:
    return {row.name: row.value for row in connection.execute(sa.select(cursors).filter_by(channel=channel))}


def save_cursors(connection: sa.Connection, channel: str, holder: str, positions: Mapping[str, str]) -> None:
    held = sa.select(leases.c.id).filter_by(id=receiver(channel), holder=holder).with_for_update()
    if connection.execute(held).first() is None:
        raise Refused("another gateway has taken over this channel")
    row = upsert(connection, cursors)
    row = row.on_conflict_do_update(index_elements=["channel", "name"], set_={"value": row.excluded.value})
    connection.execute(
        row, [{"channel": channel, "name": name, "value": value} for name, value in positions.items()]
    )
