"""Scheduled messages."""

import asyncio

from core.flow import scheduling
from core.store import schedules
from replyq.console.visits import Context, Look, Visit, action, page, required

SHOWN = 100


def gather(look: Look) -> Context:
    found = schedules.listing(look.connection)
    return {"schedules": found[:SHOWN], "later": len(found[SHOWN:])}


async def remove(visit: Visit) -> str:
    await asyncio.to_thread(scheduling.cancel, visit.gateway.database, required(visit, "id"))
    return "Removed."


ROUTES = [page("/schedules", "schedules.html", gather), action("/schedules/remove", remove)]
