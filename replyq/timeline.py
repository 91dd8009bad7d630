"""A request's journal in plain sentences: what happened, why, what comes next, and what an operator can do."""

from collections import defaultdict

from core.flow.telling import CHOICES
from core.store.records import Entry, Request

REASONS = {
    "unknown_effect": "an action began and its result is unknown, so it is not repeated",
    "incomplete_proof": "its journal is incomplete, so nothing proves that a retry is safe",
    "edited": "the message was edited after its run began",
    "scope_changed": "its project, agent, tools or thread changed after its run began",
    "budget_spent": "its automatic retries are used up",
    "resubmitted": "the sender sent the same message again",
    "revoked": "the sender has no access any more",
    "deleted": "the message was deleted",
    "stopped": "someone asked for that",
    "dropped": "someone dropped it",
    "interrupted": "a newer message took it over",
    "merged": "it is answered as part of an earlier message",
    "ask_expired": "nobody answered its question in time",
    "handed_over": "its worker was shutting down",
    "uninterrupted": "the message that interrupted it was withdrawn",
    "retried": "a retry was asked for",
    "done": "the action in doubt did happen",
    "redo": "the action in doubt did not happen",
    "approved": "the action was approved",
    "denied": "the action was denied",
    "answered": "its question was answered",
}

LINES = {
    "received": "Received and committed",
    "queued": "Back in line: {why}",
    "waiting": "Waiting {wait} for a retry, on the {budget} budget",
    "asking": "Asking the person: {reason}",
    "held": "Held: {why}",
    "failed": "Failed: {why}",
    "stopped": "Stopped: {why}",
    "superseded": "Superseded: {why}",
    "answered": "Answered",
    "failure": "The attempt failed: {cause}",
    "notice": "Told the person: {text}",
    "note": "{text}",
    "edited": "The message was edited",
    "stop_asked": "Asked to stop ({reason})",
    "hurried": "Asked to try now",
    "joined": "More messages joined this turn",
    "afresh": "Starting afresh, on the present text and scope",
    "disposed": "Released for pruning",
    "step_began": "Began {label} ({effect})",
    "step_done": "Finished {label}",
    "step_failed": "{label} did not finish",
    "delivered": "Delivered the {what}",
    "send_failed": "Could not send the {what}, and will try again",
    "undelivered": "Gave up on sending the {what}",
    "resent": "Sending again",
}
# Steps that a person ended.
DECISIONS = {
    ("step_done", "read"): "Got a decision on {label}",
    ("step_done", "write"): "Settled {label} as done",
    ("step_failed", "write"): "Settled {label} as not done",
}
REMARKS = {"seconds": " in {:g} s", "detail": " ({})", "error": " ({})", "into": " ({})", "by": ", by {}"}

OUTLOOKS = {
    "queued": ("It starts when it is first in line and a worker is free.", ["stop"]),
    "running": ("A worker is on it.", ["stop"]),
    "waiting": ("It is retried by itself when its wait is over.", ["retry", "stop"]),
    "failed": ("Nothing more happens by itself.", ["retry"]),
    "approval": ("It waits for the action to be approved or denied.", [*CHOICES["approval"], "stop"]),
    "question": ("It waits for the person's answer.", ["answer", "stop"]),
    "unknown_effect": ("Check whether the action happened, then say so.", [*CHOICES["unknown_effect"]]),
    "hold": ("It waits for someone to retry or drop it.", [*CHOICES["hold"]]),
}


def describe(entry: Entry) -> str:
    data = entry.data
    if entry.kind == "running":
        paid = "" if data.get("budget") == "first" else f", on the {data.get('budget')} budget"
        return f"Attempt {data['attempt']} started{paid}" if "attempt" in data else "Running"
    values = defaultdict(str, data)
    values["why"] = REASONS.get(values["reason"], values["reason"])
    values["wait"] = f"{max(data.get('due_at', 0) - entry.at, 0):.4g} s"
    remarks = (remark.format(data[name]) for name, remark in REMARKS.items() if data.get(name))
    decided = DECISIONS.get((entry.kind, values["effect"])) if data.get("by") else None
    return (decided or LINES.get(entry.kind, entry.kind)).format_map(values) + "".join(remarks)


def outlook(request: Request, delivery: str | None, *, pruned: bool) -> tuple[str, list[str]]:
    """What comes next, and the actions that are open."""
    if pruned:
        return "Its runtime record has been pruned.", []
    text, actions = OUTLOOKS.get(request.awaiting["kind"] if request.awaiting else request.state, ("", []))
    if delivery == "failed":
        return f"{text} A message could not be delivered.".strip(), [*actions, "resend"]
    if delivery == "pending":
        return f"{text} A message is still to be delivered.".strip(), actions
    return text or "Nothing: it has ended.", actions
