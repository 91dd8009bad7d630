"""What people write between inviting the bot and its joining."""

from core.channels.matrix.api import Api
from core.channels.matrix.events import TYPES, membership
from core.channels.payloads import Json

MOST_PAGES = 10


async def since_invite(api: Api, room: str, until: str | None = None) -> list[Json]:
    """The room's events after the bot's invite, the oldest first. Earlier history is not for the bot."""
    bot = await api.me()
    events: list[Json] = []
    joined_at, pages = None, 0
    # Backwards, because only then does a homeserver fetch what it lacks from the others.
    async for page in api.history(room, {"types": TYPES}, {"dir": "b", **({"from": until} if until else {})}):
        for event in page:
            if (change := membership(event, bot)) == "invite":
                return events[::-1]
            if change == "join":
                joined_at = len(events)
            elif change:
                return events[:joined_at][::-1]
            events.append(event)
        pages += joined_at is not None
        if pages > MOST_PAGES:
            break
    # The invite is hidden or far back.
    return events[: joined_at or 0][::-1]
