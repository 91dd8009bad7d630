"""Everything that will not move on by itself."""

from dataclasses import replace

from config.errors import ReplyqError
from core.store import overview, requests, search
from core.store.overview import RECENT_DAYS, recent
from core.store.requests import Filter
from replyq.console.cards import cards
from replyq.console.rendering import counted
from replyq.console.visits import Context, Look, Visit, action, page, required

SHOWN = 10


def gather(look: Look) -> Context:
    connection, since = look.connection, recent(look.pulse.now)
    failed = Filter(state="failed", since=since)
    found = {
        # Oldest first: they have waited longest, and a new one does not move the buttons of the others.
        "held": search.oldest(connection, Filter(state="held"), SHOWN),
        "asking": search.oldest(connection, Filter(state="asking"), SHOWN),
        "failed": requests.page(connection, failed, SHOWN),
        "undelivered": requests.page(connection, replace(failed, state=None, undelivered=True), SHOWN),
    }
    return {
        "cards": {name: cards(connection, some) for name, some in found.items()},
        "reasons": overview.count_by(connection, "reason", failed).most_common(),
        "since": since,
        "days": RECENT_DAYS,
    }


async def retry_failed(visit: Visit) -> str:
    try:
        since = float(int(required(visit, "since")))
    except (ValueError, OverflowError):
        raise ReplyqError("since: must be a time in Unix seconds") from None
    wanted = Filter(state="failed", reason=visit["reason"] or None, since=since)
    retried, refused = await visit.operator.retry_all(wanted)
    return f"Retrying {counted(retried, 'request')}." + (f" {refused:,} cannot be retried." if refused else "")


ROUTES = [page("/needs-you", "needs_you.html", gather), action("/needs-you/retry", retry_failed)]
