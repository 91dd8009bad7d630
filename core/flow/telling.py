"""Puts replies and notices in the outbox, in the transaction that gives the reason for them."""

from collections.abc import Sequence
from typing import Literal

from config.settings import LOCAL_CHANNELS, Settings
from core.rules.notices import Voice
from core.store.ledger import Ledger
from core.store.records import Awaiting, Outgoing, Request
from core.text import storable

CHOICES = {
    "approval": ("approve", "deny"),
    "question": (),
    "unknown_effect": ("done", "redo", "drop"),
    "hold": ("retry", "drop"),
}


def voice_of(ledger: Ledger, settings: Settings) -> Voice:
    return Voice(settings, ledger.conversation.channel)


def say(ledger: Ledger, text: str, reply_to: str = "") -> None:
    """A notice that belongs to no request."""
    _post(ledger, None, "notice", text, reply_to)


def tell(ledger: Ledger, request: Request, text: str, **remarks: bool) -> None:
    ledger.record(request, "notice", text=text, **remarks)
    _post(ledger, request, "notice", text, request.message_id)


def put_to_person(ledger: Ledger, voice: Voice, request: Request, awaiting: Awaiting) -> None:
    """Says what must be decided, with a button for each choice."""
    request.awaiting = awaiting
    text = awaiting["text"] + (f"\n\n{voice('admins_only')}" if awaiting["approvers"] == "admins" else "")
    buttons = [[voice(f"button_{word}"), f"/{word} {awaiting['ticket']}"] for word in CHOICES[awaiting["kind"]]]
    ledger.record(request, "notice", text=text, question=request.state == "asking" or None)
    _post(ledger, request, "notice", text, request.message_id, buttons)


def ticket(request: Request) -> str:
    return f"{request.id}-{request.entries}"


def reply(ledger: Ledger, request: Request, text: str) -> None:
    request.reply = text
    _post(ledger, request, "reply", text, request.message_id)


def _post(
    ledger: Ledger,
    request: Request | None,
    kind: Literal["reply", "notice"],
    text: str,
    reply_to: str,
    buttons: Sequence[list[str]] = (),
) -> None:
    conversation, now = ledger.conversation, ledger.now
    if conversation.channel in LOCAL_CHANNELS:
        return
    request_id = request.id if request else None
    message = Outgoing(ledger.new_id(), conversation.id, request_id, kind, storable(text), reply_to, now, now)
    message.buttons, message.trace = list(buttons) or None, request.trace if request else None
    # Whatever a turn ends with takes over its half-written message, so that no stub is left.
    if request and conversation.current != request.id:
        message.draft, request.draft = request.draft, None
    ledger.post(message)
