"""What has been learnt from failures, on what evidence, and an operator's say in it."""

import asyncio
from typing import get_args

from core.errors import NotFound
from core.flow.memory import Memory
from core.rules.lessons.evaluator import OPERATOR_MOVES, Action, Status
from core.store.lessons.integrity import Damaged
from replyq.console.visits import OPERATOR, Context, Look, Visit, action, page, required

PAGE = 40
SHOWN_EVENTS = 100
# Each action's button, and what is said once it is done.
BUTTONS: dict[Action, tuple[str, str]] = {
    "enforce": ("Enforce", "Enforced."),
    "probation": ("Put on probation", "On probation."),
    "deprecate": ("Deprecate", "Deprecated."),
    "reject": ("Reject", "Rejected."),
    "reword": ("Save the wording", "Reworded."),
}


def _memory(visit: Visit) -> Memory:
    return Memory(visit.settings, visit.gateway.database)


def listing(look: Look) -> Context:
    visit = look.visit
    status = next((status for status in get_args(Status) if status == visit["status"]), None)
    before = int(visit["before"][:18]) if visit["before"].isdecimal() else None
    shown = {
        "statuses": {"": "All"} | {name: name.title() for name in get_args(Status)},
        "status": status or "",
    }
    try:
        found = _memory(visit).listing(None, status, PAGE + 1, before)
    except Damaged as damage:
        return shown | {"fault": damage.fault}
    return shown | {"lessons": found[:PAGE], "before": found[PAGE - 1].number if found[PAGE:] else None}


def one(look: Look) -> Context:
    try:
        lesson, events = _memory(look.visit).inspect(look.visit["id"])
    except Damaged as damage:
        return {"fault": damage.fault}
    moves = (name for name in BUTTONS if OPERATOR_MOVES.get(name) not in (None, lesson.status))
    return {
        "lesson": lesson,
        "events": events[-SHOWN_EVENTS:],
        "earlier": len(events[:-SHOWN_EVENTS]),
        "buttons": {name: BUTTONS[name][0] for name in moves},
    }


async def press(visit: Visit) -> str:
    chosen = next((name for name in BUTTONS if name == visit["do"]), None)
    if chosen is None:
        raise NotFound(f"there is no button {visit['do']!r}")
    rule = required(visit, "rule") if chosen == "reword" else None
    await asyncio.to_thread(_memory(visit).act, visit["id"], chosen, OPERATOR, rule=rule)
    return BUTTONS[chosen][1]


ROUTES = [
    page("/lessons", "lessons.html", listing),
    page("/lessons/one", "lesson.html", one),  # an imported id can be any text, so it is a field
    action("/lessons/one", press),
]
