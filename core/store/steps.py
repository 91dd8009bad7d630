"""A request's steps, and the files and outputs that belong to them."""

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from core.store.dialects import upsert
from core.store.ledger import Ledger
from core.store.records import Request, Step
from core.store.tables import blobs, requests, steps
from core.text import to_json

_ENTRY_KINDS = {"begun": "step_began", "done": "step_done", "settled": "step_done"}


def of(ledger: Ledger, request: Request) -> list[Step]:
    """Of all its runs, in the order in which they last changed."""
    return ledger.rows.query(Step, sa.select(steps).filter_by(request_id=request.id).order_by(steps.c.seq))


def save(ledger: Ledger, request: Request, step: Step, *, new: bool, **remarks: Any) -> None:
    """Stores the step as it is now, and says so in the journal."""
    ledger.record(
        request,
        _ENTRY_KINDS.get(step.state, "step_failed"),
        step=step.name,
        label=step.label,
        effect=step.effect,
        **remarks,
    )
    request.risky |= step.effect != "read"
    request.size += len(to_json([step.result, step.arguments]).encode())
    step = replace(step, seq=request.entries)
    if new:
        ledger.rows.add(step)
    else:
        row = sa.select(steps).filter_by(request_id=request.id, run=step.run, name=step.name)
        vars(ledger.rows.query(Step, row)[0]).update(vars(step))


def keep_blob(ledger: Ledger, request: Request, blob_id: str, data: bytes) -> None:
    connection = ledger.rows.connection
    row = upsert(connection, blobs).values(id=blob_id, request_id=request.id, data=data)
    connection.execute(row.on_conflict_do_update(index_elements=["id"], set_={"data": row.excluded.data}))
    request.size += len(data)


def read_blob(
    connection: sa.Connection, conversation_id: str, sender: str, blob_id: str, offset: int, length: int
) -> bytes | None:
    start, count = (sa.cast(min(max(number, 0), 2**30), sa.Integer) for number in (offset, length))
    part = sa.func.substr(blobs.c.data, start + 1, count, type_=sa.LargeBinary)
    mine = blobs.c.id == blob_id, requests.c.conversation_id == conversation_id, requests.c.sender == sender
    row = connection.execute(sa.select(part).join_from(blobs, requests).where(*mine)).first()
    return None if row is None else row[0] or b""
