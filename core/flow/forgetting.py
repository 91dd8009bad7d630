"""Erases a person or a conversation, beside running workers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from config.errors import ReplyqError
from core.errors import NotFound
from core.flow.intake import Intake
from core.store import forgetting, schedules
from core.store.ledger import Ledger
from core.store.records import Conversation
from core.text import storable


@dataclass(frozen=True)
class Forgotten:
    conversations: int
    requests: int
    schedules: int


async def forget_person(intake: Intake, sender: str, channel: str | None = None) -> Forgotten:
    database, sender = intake.database, storable(sender)
    places = await database.aread(forgetting.frequented, sender, channel)
    known = await database.aread(forgetting.channels_knowing, sender) | {place.channel for place in places}
    channel = _the_channel(known & {channel} if channel else known, f"the sender {sender}")
    cancelled = await database.awrite(schedules.remove, channel=channel, sender=sender)
    erased = await _erase(intake, places, sender)
    await database.awrite(forgetting.erase_person, channel, sender)
    forgetting.scrub(database)
    return Forgotten(len(places), erased, cancelled)


async def forget_conversation(intake: Intake, name: str, channel: str | None = None) -> Forgotten:
    """`name` is a conversation's id, or a chat's: then all its threads go."""
    database, name = intake.database, storable(name)
    places = await database.aread(forgetting.named, name, channel)
    planned = await database.aread(schedules.listing, conversation=name, channel=channel)
    known = {place.channel for place in places} | {schedule.channel for schedule in planned}
    _the_channel(known, f"the conversation {name}")
    for schedule in planned:
        await database.awrite(schedules.remove, id=schedule.id)
    erased = await _erase(intake, places, None)
    await database.awrite(forgetting.announce)
    forgetting.scrub(database)
    return Forgotten(len(places), erased, len(planned))


def _the_channel(channels: Collection[str], subject: str) -> str:
    if not channels:
        raise NotFound(f"nothing is stored about {subject}")
    if len(channels) > 1:
        raise ReplyqError(f"{subject} is known in {' and '.join(sorted(channels))}; name one with --channel")
    return next(iter(channels))


async def _erase(intake: Intake, places: Sequence[Conversation], sender: str | None) -> int:
    erased, idle = 0, []
    for place in places:
        try:
            count, claimed = await intake.committer.change(place.id, partial(_erase_one, sender=sender))
        except NotFound:
            continue
        erased += count
        idle += [] if claimed else [place.id]  # the hourly job drops the others
    await intake.database.awrite(forgetting.drop_if_empty, idle)
    return erased


def _erase_one(ledger: Ledger, sender: str | None) -> tuple[int, bool]:
    claimed = bool(ledger.conversation.worker or ledger.conversation.courier)
    return forgetting.erase(ledger, sender), claimed
