"""Making and cancelling scheduled messages: from the config, by an operator, and by an agent."""

import secrets
from datetime import UTC, datetime

from config.errors import ReplyqError
from config.files import validated
from config.schedules import ScheduleSettings
from config.settings import API_CHANNEL, ASK_CHANNEL, Settings
from core.errors import Forbidden, NotFound, Refused
from core.rules.schedules import local, next_firing
from core.store import directory, schedules
from core.store.database import Connection, Database
from core.store.dialects import now
from core.store.ledger import Ledger
from core.store.records import Conversation, Json, Request
from core.store.schedules import Schedule, Source
from core.text import storable

MOST_PER_PERSON = 20  # in one conversation, by agents
LATE_SECONDS = 60  # a time that has only just passed is meant as "now"
ID_LENGTH = 12


def planned(schedule_id: str, source: Source, wish: ScheduleSettings, moment: float) -> Schedule:
    place = Conversation.of(wish.channel, storable(wish.conversation), storable(wish.thread))
    return Schedule(
        id=schedule_id,
        source=source,
        conversation_id=place.id,
        channel=place.channel,
        chat=place.chat,
        thread=place.thread,
        is_group=wish.group,
        sender=storable(wish.sender),
        sender_name="",
        text=storable(wish.text),
        agent=wish.agent,
        cron=wish.cron,
        at=wish.once_at,
        timezone=wish.timezone,
        due_at=next_firing(wish.cron, wish.timezone, moment) if wish.cron else wish.once_at,
    )


def sync_config(connection: Connection, settings: Settings) -> None:
    moment = now(connection)
    schedules.sync(
        connection, [planned(name, "config", one, moment) for name, one in settings.schedules.items()]
    )


def create(settings: Settings, database: Database, wish: ScheduleSettings, name: str | None = None) -> Schedule:
    """An operator's. Repeated with the same `name`, it returns the first; a different wish is refused."""
    if wish.channel not in (channels := [*settings.channels, API_CHANNEL]):
        raise ReplyqError(f"channel: must be one of {', '.join(channels)}")
    with database.transaction() as connection:
        moment = now(connection)
        new = planned(name or secrets.token_hex(ID_LENGTH // 2), "operator", wish, moment)
        known = directory.load(connection)
        scope = known.registry.scope(settings, new.channel, new.chat, new.sender, new.agent)
        if scope is None or not known.allows(settings, new.channel, new.sender):
            raise Forbidden(f"the sender {new.sender} is not served in this conversation")
        if scope.agent not in settings.agents:
            raise ReplyqError(f"agent: name one of {', '.join(settings.agents)}")
        stored = schedules.add(connection, new)
        if _essence(stored) != _essence(new):
            raise Refused(f"another schedule has the id {new.id}; cancel it first, or choose another id")
        if stored.fired_at is None:
            _refuse_the_past(stored, moment)
        return stored


def _essence(schedule: Schedule) -> tuple[object, ...]:
    names = ("source", "conversation_id", "sender", "text", "agent", "cron", "at", "timezone")
    return tuple(getattr(schedule, name) for name in names)


def _refuse_the_past(schedule: Schedule, moment: float) -> None:
    if schedule.at and schedule.at < moment - LATE_SECONDS:
        raise ReplyqError(f"at: this time has passed; it is now {local(moment, schedule.timezone)}")


def cancel(database: Database, schedule_id: str) -> Schedule:
    with database.transaction() as connection:
        if not (found := schedules.listing(connection, id=schedule_id)):
            raise NotFound(f"there is no schedule {storable(schedule_id)}")
        if found[0].source == "config":
            raise Refused(f"schedule {schedule_id} comes from the config; remove it there, and restart")
        schedules.remove(connection, id=schedule_id)
        return found[0]


def for_agent(ledger: Ledger, request: Request, settings: Settings, key: str, wish: Json) -> Json:
    """The `schedule` tool. It reaches only what agents made for this sender in this conversation.

    Returns `{text}`, with `error` if the wish was refused. The same `key` adds the same schedule.
    """
    connection = ledger.rows.connection
    own = {"source": "agent", "conversation_id": request.conversation_id, "sender": request.sender}
    try:
        if wish["action"] == "cancel":
            removed = schedules.remove(connection, id=wish.get("id", ""), **own)
            return {"text": "Cancelled." if removed else "No such schedule is left; `list` shows them."}
        waiting = [one for one in schedules.listing(connection, **own) if one.due_at]
        if wish["action"] == "add":
            new = _wished(ledger, request, key[:ID_LENGTH], wish)
            if sum(one.id != new.id for one in waiting) >= MOST_PER_PERSON:
                raise Refused(f"this person has {MOST_PER_PERSON} schedules here; cancel one first")
            waiting = [schedules.add(connection, new)]
    except ReplyqError as error:
        return {"text": f"Nothing was scheduled: {error}", "error": "invalid_arguments"}
    lines = [_described(one) for one in waiting] or ["Nothing is scheduled."]
    return {"text": "\n".join([f"It is now {local(ledger.now, 'UTC')}.", *lines])}


def _wished(ledger: Ledger, request: Request, schedule_id: str, wish: Json) -> Schedule:
    conversation = ledger.conversation
    if conversation.channel == ASK_CHANNEL:
        raise Refused("nobody would read it, since this conversation is a single command in a terminal")
    given = {name: wish[name] for name in ("text", "cron", "at", "timezone") if wish.get(name)}
    if wish.get("in_seconds"):
        if "at" in given:
            raise Refused("give either at or in_seconds")
        given["at"] = datetime.fromtimestamp(ledger.now + wish["in_seconds"], UTC)
    place = {"channel": conversation.channel, "conversation": conversation.chat, "thread": conversation.thread}
    who = {"group": conversation.is_group, "sender": request.sender, "agent": request.wished_agent}
    checked = validated(ScheduleSettings, given | place | who, lambda _: None)
    if "timezone" not in given and not (checked.at and checked.at.tzinfo):
        raise Refused("timezone: missing; ask the person for theirs if you do not know it")
    if checked.cron and len(checked.cron.split()) != 5:
        raise Refused("cron: write five fields, from the minute to the weekday")
    new = planned(schedule_id, "agent", checked, ledger.now)
    # Settings trim their values, and these must stay exactly the request's.
    new.conversation_id, new.chat, new.sender = conversation.id, conversation.chat, request.sender
    new.sender_name = request.sender_name
    _refuse_the_past(new, ledger.now)
    return new


def _described(schedule: Schedule) -> str:
    when = f"next on {local(schedule.due_at, schedule.timezone)}" if schedule.due_at else "already sent"
    repeats = f", repeating as {schedule.cron}" if schedule.cron else ""
    return f"Schedule {schedule.id}, {when}{repeats}: {schedule.text}"
