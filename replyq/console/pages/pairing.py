"""Letting people in, and out."""

from config.settings import API_CHANNEL
from core.errors import NotFound
from core.store import people
from replyq.console.visits import Context, Look, Visit, action, page, required

SHOWN = 200


def gather(look: Look) -> Context:
    everyone, wanted = people.listing(look.connection), look.visit["q"].strip().casefold()
    decided = [person for person in everyone if person.state != "pending"]
    matching = [person for person in decided if wanted in f"{person.name} {person.sender}".casefold()]
    return {
        "waiting": [person for person in everyone if person.code][:SHOWN],
        "decided": matching[:SHOWN],
        "total": len(decided),
        "searchable": len(decided) > SHOWN or wanted,
    }


async def accept(visit: Visit) -> str:
    person = await visit.gateway.database.awrite(people.accept, required(visit, "code"))
    return f"{person.name or person.sender} is let in."


async def change(visit: Visit) -> str:
    channel, sender, allowed = required(visit, "channel"), required(visit, "sender"), visit["do"] == "allow"
    if channel not in (*visit.settings.channels, API_CHANNEL):
        raise NotFound(f"there is no channel {channel}")
    await visit.gateway.database.awrite(people.set_access, channel, sender, "paired" if allowed else "revoked")
    return f"{sender} is {'let in' if allowed else 'shut out'}."


ROUTES = [
    page("/pairing", "pairing.html", gather),
    action("/pairing/accept", accept),
    action("/pairing/access", change),
]
