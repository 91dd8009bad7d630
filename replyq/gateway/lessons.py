"""`/v1/lessons`: events in, lessons out, and an operator's actions."""

import asyncio
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel

from core.flow.memory import Health, Memory
from core.rules.lessons.evaluator import Action, Status
from core.rules.lessons.incoming import Incoming, Text, parse
from core.rules.registry import DEFAULT_PROJECT
from replyq import memory_views
from replyq.gateway.api import OPERATOR, Body
from replyq.gateway.errors import problems
from replyq.gateway.services import Gateway, require_token
from replyq.memory_views import LessonDetail, LessonView, RetrievalView

router = APIRouter(
    prefix="/v1/lessons",
    dependencies=[Depends(require_token)],
    responses=problems(400, 401, 409, 413, 422, 503),
)

# The body is read as a file is, so FastAPI cannot describe it by itself.
_EVENT = {"oneOf": [kind.model_json_schema() for kind in get_args(get_args(Incoming)[0])]}
_EVENTS = {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}
EVENTS_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _EVENTS}}}}


async def _memory(gateway: Gateway) -> Memory:
    return Memory(gateway.settings, gateway.database)


Lessons = Annotated[Memory, Depends(_memory)]


class Added(BaseModel):
    added: int
    known: int


class LessonPage(BaseModel):
    items: list[LessonView]
    next_cursor: int | None


class Decision(Body):
    action: Action
    rule: Text | None = None
    note: Text | None = None


@router.post("/events", openapi_extra=EVENTS_BODY)
async def add_events(memory: Lessons, request: Request) -> Added:
    """One event, an array of them, or JSON Lines. All are stored or none; a known `event_id` is passed over."""
    events = await asyncio.to_thread(parse, await request.body())
    added = await asyncio.to_thread(memory.add, events)
    return Added(added=added, known=len(events) - added)


@router.get("")
def list_lessons(
    memory: Lessons,
    project: str | None = None,
    status: Status | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[int | None, Query(ge=1, le=2**53)] = None,
) -> LessonPage:
    """Newest first."""
    found = memory.listing(project, status, limit + 1, cursor)
    following = found[limit - 1].number if len(found) > limit else None
    return LessonPage(items=[LessonView.of(lesson) for lesson in found[:limit]], next_cursor=following)


@router.get("/status")
def lessons_status(memory: Lessons) -> Health:
    """Audits every lesson."""
    return memory.health()


@router.get("/search")
def search_lessons(memory: Lessons, text: str = "", project: str = DEFAULT_PROJECT) -> RetrievalView:
    """What a run with tools would be told for this message."""
    memory.catch_up()
    return memory_views.retrieval(memory.retrieve(project, text))


@router.get("/{lesson_id:path}", responses=problems(404))
def get_lesson(memory: Lessons, lesson_id: str) -> LessonDetail:
    """With its evidence, and its latest exposures."""
    return memory_views.lesson_detail(*memory.inspect(lesson_id))


@router.post("/{lesson_id:path}/actions", responses=problems(404))
def act_on_lesson(memory: Lessons, lesson_id: str, body: Decision) -> LessonDetail:
    """`reword` needs `rule`. `export` answers with every event."""
    acted = memory.act(lesson_id, body.action, OPERATOR, rule=body.rule, note=body.note)
    return memory_views.lesson_detail(*acted)
