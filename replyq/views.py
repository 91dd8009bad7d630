"""A request as the API, the command line and the console show it."""

import heapq
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from core.rules.states import State
from core.store.records import Entry
from core.store.requests import Found
from replyq.timeline import describe, outlook


class Attempt(BaseModel):
    id: str
    budget: str
    started_at: datetime
    error: str | None = None


class Event(BaseModel):
    at: datetime
    kind: str
    summary: str
    data: dict[str, Any]


class Decision(BaseModel):
    """What a person must decide."""

    ticket: str
    kind: Literal["approval", "question", "unknown_effect", "hold"]
    label: str
    arguments: dict[str, Any]
    approvers: Literal["sender", "admins"]
    text: str


class Usage(BaseModel):
    input_tokens: int
    output_tokens: int
    cost: float


class RequestSummary(BaseModel):
    id: str
    state: State
    reason: str | None
    channel: str
    conversation: str
    conversation_id: str
    thread: str
    sender: str
    sender_name: str
    project: str
    agent: str
    text: str
    reply: str | None
    partial: str | None
    delivery: Literal["pending", "sent", "failed"] | None
    awaiting: Decision | None
    merged_into: str | None
    usage: Usage
    created_at: datetime
    next_attempt_at: datetime | None
    ended_at: datetime | None
    pruned: bool


class RequestDetail(RequestSummary):
    attempts: list[Attempt]
    events: list[Event]
    next: str
    actions: list[str]


class RequestPage(BaseModel):
    items: list[RequestSummary]
    next_cursor: str | None


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def summary(found: Found) -> RequestSummary:
    request, conversation = found.request, found.conversation
    return RequestSummary(
        id=request.id,
        state=request.state,
        reason=request.reason,
        channel=conversation.channel,
        conversation=conversation.chat,
        conversation_id=conversation.id,
        thread=conversation.thread,
        sender=request.sender,
        sender_name=request.sender_name,
        project=request.project,
        agent=request.agent,
        text=request.text if request.new_text is None else request.new_text,
        reply=request.reply,
        partial=request.partial,
        delivery=_delivery(found),
        awaiting=Decision.model_validate(request.awaiting) if request.awaiting else None,
        merged_into=request.merged_into,
        usage=Usage(input_tokens=request.input_tokens, output_tokens=request.output_tokens, cost=request.cost),
        created_at=moment(request.created_at),
        next_attempt_at=moment(request.due_at) if request.state == "waiting" and request.due_at else None,
        ended_at=moment(request.ended_at) if request.ended_at else None,
        pruned=found.pruned,
    )


def detail(found: Found) -> RequestDetail:
    brief = summary(found)
    upcoming, actions = outlook(found.request, brief.delivery, pruned=found.pruned)
    # A send that went well is on record in the outbox alone, which spares the journal a row for every reply.
    sent = [
        Entry(
            found.request.id,
            0,
            message.ended_at,
            "delivered",
            {"what": message.kind, "parts": message.sent_parts},
        )
        for message in found.outgoing
        if message.state == "sent" and message.ended_at
    ]
    events = [
        Event(at=moment(entry.at), kind=entry.kind, summary=describe(entry), data=entry.data)
        for entry in heapq.merge(found.journal, sent, key=lambda entry: entry.at)
    ]
    return RequestDetail(
        **vars(brief), attempts=_attempts(found.journal), events=events, next=upcoming, actions=actions
    )


def page(found: list[Found], limit: int) -> RequestPage:
    """`found` holds one more than `limit` if there is a further page."""
    items = [summary(one) for one in found[:limit]]
    return RequestPage(items=items, next_cursor=items[-1].id if len(found) > limit else None)


def _delivery(found: Found) -> Literal["pending", "sent", "failed"] | None:
    states = {message.state for message in found.outgoing}
    if not states:
        return None
    return "failed" if "failed" in states else "sent" if states == {"sent"} else "pending"


def _attempts(journal: list[Entry]) -> list[Attempt]:
    attempts: list[Attempt] = []
    for entry in journal:
        if entry.kind == "running" and "attempt" in entry.data:
            name = f"{entry.request_id}.{entry.data['attempt']}"
            attempts.append(Attempt(id=name, budget=entry.data["budget"], started_at=moment(entry.at)))
        elif entry.kind == "failure" and attempts:
            attempts[-1].error = ": ".join(filter(None, (entry.data["cause"], entry.data.get("detail"))))
    return attempts
