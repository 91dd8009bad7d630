"""The list of requests, one request's timeline, and the buttons on a request."""

import contextlib
from functools import partial

from config.settings import LOCAL_CHANNELS, Settings
from core.errors import NotFound, Refused
from core.flow import controls
from core.flow.controls import Control
from core.rules.states import MOVES
from core.store import requests, search
from core.store.ledger import Ledger
from core.store.records import Request
from core.store.requests import Filter
from replyq import views
from replyq.console.cards import Card
from replyq.console.visits import Context, Look, Visit, action, page, required

PAGE = 40
LONGEST_SEARCH = 200
MOST_WORDS = 8

BUTTONS: dict[str, tuple[Control, str]] = {
    "retry": (controls.retry, "Retrying."),
    "stop": (controls.stop, "Stopping."),
    "resend": (controls.resend, "Sending again."),
    "approve": (partial(controls.approve, approved=True), "Approved."),
    "deny": (partial(controls.approve, approved=False), "Denied."),
    "done": (partial(controls.resolve, outcome="done"), "Going on, without running it again."),
    "redo": (partial(controls.resolve, outcome="redo"), "Running it again."),
    "drop": (partial(controls.resolve, outcome="drop"), "Dropped."),
}


def listing(look: Look) -> Context:
    visit = look.visit
    wanted = Filter(
        state=next((state for state in MOVES if state == visit["state"]), None),
        undelivered=visit["state"] == "undelivered",
        conversation=visit["conversation"] or None,
        channel=visit["channel"] or None,
        sender=visit["sender"] or None,
    )
    words = visit["q"].split()
    too_long = len(visit["q"]) > LONGEST_SEARCH or len(words) > MOST_WORDS
    results = search.Results([], None) if too_long else _find(look, wanted, words)
    return {
        "rows": [views.summary(found) for found in results.found],
        "before": results.before,
        "unfinished": results.before is not None and len(results.found) < PAGE,
        "page_size": PAGE,
        "filtered": bool(words) or wanted != Filter(),
        "refusal": too_long and f"Search for at most {MOST_WORDS} words and {LONGEST_SEARCH} characters.",
        "states": [*MOVES, "undelivered"],
        "channels": [*visit.settings.channels, *LOCAL_CHANNELS],
    }


def _find(look: Look, wanted: Filter, words: list[str]) -> search.Results:
    if len(words) == 1:
        with contextlib.suppress(NotFound):
            return search.Results([requests.get(look.connection, words[0])], None)
    return search.scan(look.connection, wanted, words, PAGE, look.visit["before"] or None)


def one(look: Look) -> Context:
    found = requests.get(look.connection, look.visit["id"])
    return {"card": Card.of(found), "files": found.request.files or []}


async def press(visit: Visit) -> str:
    button, ticket = visit["do"], visit["ticket"]
    control: Control
    if button == "answer":
        control, outcome = partial(controls.answer, text=required(visit, "answer")), "Answered."
    elif button in BUTTONS:
        control, outcome = BUTTONS[button]
    else:
        raise NotFound(f"there is no button {button!r}")

    def as_shown(ledger: Ledger, settings: Settings, request: Request, by: str) -> None:
        if request.awaiting and not ticket:
            raise Refused("this request has changed since the page showed it; look at it again")
        control(ledger, settings, request, by)

    await visit.operator.act(visit["id"], as_shown, ticket)
    return outcome


ROUTES = [
    page("/requests", "requests.html", listing),
    page("/requests/{id}", "request.html", one),
    action("/requests/{id}", press),
]
