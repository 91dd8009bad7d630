"""`/v1`: messages in, requests out, and an operator's controls."""

import secrets
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from config.settings import API_CHANNEL
from core.channels.protocol import Message
from core.flow import controls
from core.flow.controls import Control
from core.flow.operating import Operator
from core.rules.states import State
from core.store import requests, search
from core.store.requests import Filter
from core.text import storable
from replyq import views
from replyq.gateway.errors import problems
from replyq.gateway.services import Gateway, Services, require_token
from replyq.views import RequestDetail, RequestPage

router = APIRouter(
    prefix="/v1", dependencies=[Depends(require_token)], responses=problems(400, 401, 413, 422, 503)
)

OPERATOR = "an operator (API)"
CONTROL_PROBLEMS = problems(404, 409)


def _storable(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1, max_length=255), BeforeValidator(_storable)]
Text = Annotated[str, Field(pattern=r"\S"), BeforeValidator(_storable)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class NewMessage(Body):
    conversation: Name
    sender: Name
    text: Text
    id: Name | None = Field(None, description="The same id, conversation and sender give the same request.")
    agent: Name | None = None
    stream: bool = Field(False, description="Keep the request's `partial` up to date while the answer grows.")


class Accepted(BaseModel):
    request_id: str


class Decision(Body):
    ticket: Name | None = Field(None, description="`awaiting.ticket`, so that only what you saw is decided.")


class Resolution(Decision):
    outcome: controls.Outcome


class Reply(Decision):
    text: Text


class Selection(Body):
    state: State | None = None
    conversation: Name | None = None
    channel: Name | None = None
    sender: Name | None = None
    reason: Name | None = None
    undelivered: bool = False
    since: datetime | None = None

    def as_filter(self) -> Filter:
        fields = self.model_dump(include=set(Selection.model_fields) - {"since"})
        return Filter(
            **fields,
            since=self.since.replace(tzinfo=self.since.tzinfo or UTC).timestamp() if self.since else None,
        )


class Listing(Selection):
    limit: int = Field(50, ge=1, le=1000)
    cursor: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, query: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in query.items() if value != ""}


class Retried(BaseModel):
    retried: int
    refused: int


@router.post("/messages", status_code=202, responses=problems(403, 429))
async def post_message(gateway: Gateway, body: NewMessage) -> Accepted:
    """Answers once the message is committed."""
    message = Message(
        chat=body.conversation, id=body.id or secrets.token_hex(12), sender=body.sender, text=body.text
    )
    return Accepted(
        request_id=await gateway.intake.submit(API_CHANNEL, message, agent=body.agent, stream=body.stream)
    )


@router.get("/requests")
async def list_requests(gateway: Gateway, query: Annotated[Listing, Query()]) -> RequestPage:
    """Newest first. With `sender`, `reason` or `channel`, a page can be short: follow the cursor."""
    results = await gateway.database.aread(search.scan, query.as_filter(), [], query.limit, query.cursor)
    return RequestPage(items=[views.summary(one) for one in results.found], next_cursor=results.before)


@router.post("/requests/retry")
async def retry_requests(gateway: Gateway, body: Selection) -> Retried:
    """Retries every failed request that matches, or those in `state`. An action in doubt is refused."""
    retried, refused = await Operator(gateway.intake, OPERATOR).retry_all(body.as_filter())
    return Retried(retried=retried, refused=refused)


@router.get("/requests/{request_id}", responses=problems(404))
async def get_request(
    gateway: Gateway, request_id: str, wait: Annotated[float, Query(ge=0, le=600)] = 0
) -> RequestDetail:
    """With `wait`, answers as soon as the request has ended or needs a person, or after that many seconds."""
    if wait:
        await gateway.out_of_line(storable(request_id), wait)
    return views.detail(await gateway.database.aread(requests.get, request_id))


@router.post("/requests/{request_id}/retry", responses=CONTROL_PROBLEMS)
async def retry(gateway: Gateway, request_id: str) -> RequestDetail:
    return await _act(gateway, request_id, controls.retry)


@router.post("/requests/{request_id}/stop", responses=CONTROL_PROBLEMS)
async def stop(gateway: Gateway, request_id: str) -> RequestDetail:
    return await _act(gateway, request_id, controls.stop)


@router.post("/requests/{request_id}/resend", responses=CONTROL_PROBLEMS)
async def resend(gateway: Gateway, request_id: str) -> RequestDetail:
    return await _act(gateway, request_id, controls.resend)


@router.post("/requests/{request_id}/resolve", responses=CONTROL_PROBLEMS)
async def resolve(gateway: Gateway, request_id: str, body: Resolution) -> RequestDetail:
    return await _act(gateway, request_id, partial(controls.resolve, outcome=body.outcome), body)


@router.post("/requests/{request_id}/approve", responses=CONTROL_PROBLEMS)
async def approve(gateway: Gateway, request_id: str, body: Decision | None = None) -> RequestDetail:
    return await _act(gateway, request_id, partial(controls.approve, approved=True), body)


@router.post("/requests/{request_id}/deny", responses=CONTROL_PROBLEMS)
async def deny(gateway: Gateway, request_id: str, body: Decision | None = None) -> RequestDetail:
    return await _act(gateway, request_id, partial(controls.approve, approved=False), body)


@router.post("/requests/{request_id}/answer", responses=CONTROL_PROBLEMS)
async def answer(gateway: Gateway, request_id: str, body: Reply) -> RequestDetail:
    return await _act(gateway, request_id, partial(controls.answer, text=body.text), body)


async def _act(
    gateway: Services, request_id: str, control: Control, body: Decision | None = None
) -> RequestDetail:
    found = await Operator(gateway.intake, OPERATOR).act(request_id, control, body.ticket if body else None)
    return views.detail(found)
