"""`/v1/schedules`: messages for later."""

from fastapi import APIRouter, Depends
from pydantic import BaseModel, ConfigDict, Field

from config.base import Name
from config.schedules import ScheduleSettings
from core.flow import scheduling
from core.store import schedules
from replyq import memory_views
from replyq.gateway.errors import problems
from replyq.gateway.services import Gateway, require_token
from replyq.memory_views import ScheduleView

router = APIRouter(
    prefix="/v1/schedules", dependencies=[Depends(require_token)], responses=problems(400, 401, 413, 422, 503)
)


class NewSchedule(ScheduleSettings):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body that is built late

    id: Name | None = Field(None, description="With it, posting the same schedule again adds nothing.")


class ScheduleList(BaseModel):
    items: list[ScheduleView]


@router.post("", status_code=201, responses=problems(403, 409))
def add_schedule(gateway: Gateway, body: NewSchedule) -> ScheduleView:
    """Takes either `cron` or `at`."""
    return memory_views.schedule(scheduling.create(gateway.settings, gateway.database, body, body.id))


@router.get("")
def list_schedules(
    gateway: Gateway, channel: str | None = None, conversation: str | None = None, sender: str | None = None
) -> ScheduleList:
    """The next to fire first."""
    found = gateway.database.read(schedules.listing, channel=channel, conversation=conversation, sender=sender)
    return ScheduleList(items=[memory_views.schedule(one) for one in found])


@router.delete("/{schedule_id}", responses=problems(404, 409))
def cancel_schedule(gateway: Gateway, schedule_id: str) -> ScheduleView:
    return memory_views.schedule(scheduling.cancel(gateway.database, schedule_id))
