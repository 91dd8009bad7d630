"""Sends a conversation's outbox, part by part and in order. A failed send never reruns the agent."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import structlog

from config.settings import Settings
from core import tracing
from core.channels import Channels
from core.channels.protocol import (
    Ambiguous,
    Button,
    CannotKnow,
    Channel,
    ChannelError,
    Content,
    NotSent,
    Part,
    RateLimited,
    Rejected,
)
from core.errors import NotFound
from core.flow import telling
from core.flow.lease import WorkerLease
from core.store import outbox
from core.store.committer import Committer
from core.store.ledger import Ledger
from core.store.records import Conversation, Outgoing
from core.store.tallies import time_stage
from core.text import storable

Outcome = tuple[list[Content], ChannelError | None]

LONGEST_BACKOFF = 20
JOURNALLED_TRIES = 5
# For each channel, so that a platform that hangs cannot take all of a worker's sockets.
SENDS_AT_ONCE = 128

log = structlog.get_logger()


class DraftGone(NotSent):
    """The message that was to be finished by an edit can no longer be edited."""


@dataclass(frozen=True)
class Parcel:
    """The next part to send. It is on record as `sending`, under the conversation's send claim."""

    conversation: Conversation
    message: Outgoing
    content: Content | None  # none for a first part, which is still to be rendered
    epoch: int
    checked_at: float


class Courier:
    def __init__(
        self, settings: Settings, channels: Channels, committer: Committer, lease: WorkerLease
    ) -> None:
        self._settings = settings
        self._channels = channels
        self._committer = committer
        self._lease = lease
        self._lines: dict[str, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, SENDS_AT_ONCE))
        self.resting = False  # the worker is about to end
        self.sending: set[asyncio.Task[None]] = set()  # one for each conversation that it is sending to

    def pick_up(self, ledger: Ledger) -> Parcel | None:
        conversation = ledger.conversation
        if conversation.courier or not conversation.unsent:
            return None
        conversation.send_epoch += 1
        return self._next(ledger)

    def dispatch(self, conversation_id: str, parcel: Parcel | None = None) -> None:
        """Starts sending all that is due, from `parcel` if one has been picked up. Nobody waits for it."""
        task = asyncio.create_task(self._deliver(conversation_id, parcel))
        self.sending.add(task)
        task.add_done_callback(self.sending.discard)

    async def _deliver(self, conversation_id: str, parcel: Parcel | None) -> None:
        change = partial(self._committer.change, conversation_id)
        try:
            parcel = parcel or await change(self.pick_up)
            while parcel:
                parcel = await self._deliver_part(parcel)
        except NotFound:  # it has been erased
            pass
        except Exception:
            log.exception("delivery_crashed", conversation_id=conversation_id)
            if parcel:  # the heartbeat would keep this claim alive with nobody sending under it
                await change(partial(self._give_up, parcel=parcel))

    async def _deliver_part(self, parcel: Parcel) -> Parcel | None:
        """Returns the part that follows."""
        change = partial(self._committer.change, parcel.conversation.id)
        lines = self._lines[parcel.conversation.channel]
        if crowded := lines.locked():  # the wait may be long, and a crash in it must leave no doubt
            await change(partial(self._put_back, parcel=parcel))
        async with lines:
            ready = await change(partial(self._go_on, parcel=parcel)) if crowded else parcel
            if not (ready and await self._still_ours(ready)):
                return None
            outcome = await self._send(ready)
        return await change(partial(self._go_on, parcel=ready, outcome=outcome))

    def _put_back(self, ledger: Ledger, parcel: Parcel) -> None:
        if self._holds(ledger, parcel):
            ledger.outgoing[parcel.message.id].state = "pending"

    def _go_on(self, ledger: Ledger, parcel: Parcel, outcome: Outcome | None = None) -> Parcel | None:
        if not self._holds(ledger, parcel):
            return None
        if outcome:
            self._record(ledger, ledger.outgoing[parcel.message.id], *outcome)
        return self._next(ledger, go_on=not self.resting)

    def _give_up(self, ledger: Ledger, parcel: Parcel) -> None:
        if self._holds(ledger, parcel):
            take_from_dead(ledger)

    def _next(self, ledger: Ledger, go_on: bool = True) -> Parcel | None:
        conversation = ledger.conversation
        message = ledger.next_outgoing()
        if not go_on or message is None or max(message.due_at, ledger.paused_until) > ledger.now:
            conversation.courier = None
            return None
        conversation.courier = self._lease.name
        ledger.begin_delivery(message)
        content = outbox.next_part(ledger, message) if message.parts else None
        return Parcel(conversation, message, content, conversation.send_epoch, time.monotonic())

    def _holds(self, ledger: Ledger, parcel: Parcel) -> bool:
        return (ledger.conversation.courier, ledger.conversation.send_epoch) == (self._lease.name, parcel.epoch)

    async def _still_ours(self, parcel: Parcel) -> bool:
        checked_at = parcel.checked_at
        while not self._lease.unbroken_since(checked_at):
            await self._lease.renewed()
            checked_at = time.monotonic()
            if not await self._committer.change(parcel.conversation.id, partial(self._holds, parcel=parcel)):
                return False
        return True

    async def _send(self, parcel: Parcel) -> Outcome:
        conversation, message = parcel.conversation, parcel.message
        parts: list[Content] = []
        try:
            channel = self._channels.get(conversation.channel)
            if channel is None:
                raise NotSent(f"this worker has no channel {conversation.channel!r}")
            parts = [parcel.content] if parcel.content else channel.render(message.text)
            number = message.sent_parts
            is_last = number + 1 == (message.parts or len(parts))
            part = Part(
                key=f"{message.draft['key'] if message.draft else message.id}-{number}",
                chat=conversation.chat,
                thread=conversation.thread,
                reply_to=message.reply_to,
                content=parts[0],
                buttons=tuple(Button(*button) for button in message.buttons or ()) * is_last,
                group=conversation.is_group,
                notice=message.kind == "notice",
            )
            with tracing.span("send", message.trace, channel=conversation.channel):
                await _put(channel, part, message)
        except ChannelError as error:
            return parts, error
        except Exception as error:
            log.exception("send_crashed", request_id=message.request_id)
            return parts, Rejected(f"internal error ({type(error).__name__})")
        return parts, None

    def _record(
        self, ledger: Ledger, message: Outgoing, parts: list[Content], error: ChannelError | None
    ) -> None:
        message.state = "pending"
        if error:
            self._record_failure(ledger, message, error)
            return
        message.sent_parts += 1
        message.draft, message.doubt_since, message.error, message.tries = None, None, None, 0
        if len(parts) > 1:
            outbox.keep_parts(ledger, message, parts)
        if message.parts:
            if message.sent_parts < message.parts:
                return
            outbox.drop_parts(ledger, message)
        time_stage(ledger, "delivery", ledger.now - message.queued_at)
        message.text = ""  # the request has the reply, and its journal the notices
        ledger.end_delivery(message, "sent")

    def _record_failure(self, ledger: Ledger, message: Outgoing, error: ChannelError) -> None:
        message.tries, message.error = message.tries + 1, storable(str(error))
        message.due_at = ledger.now + min(0.25 * 2 ** min(message.tries, 10), LONGEST_BACKOFF)
        if isinstance(error, Ambiguous):
            message.doubt_since = message.doubt_since or message.tried_at
        elif isinstance(error, DraftGone):
            message.draft, message.doubt_since, message.due_at = None, None, ledger.now
        elif isinstance(error, RateLimited):
            outbox.pause(ledger, error.retry_after, whole_channel=error.whole_channel)
            message.due_at = ledger.now + max(error.retry_after, 0.1)
        expired = ledger.now > message.queued_at + self._settings.recovery.delivery_timeout
        final = expired or not isinstance(error, NotSent | Ambiguous)
        log.info("send_failed", request_id=message.request_id, cause=message.error, final=final)
        if message.request_id and (final or message.tries <= JOURNALLED_TRIES):
            kind = "undelivered" if final else "send_failed"
            ledger.record(ledger.request(message.request_id), kind, what=message.kind, error=message.error)
        if final:
            ledger.end_delivery(message, "failed")
            if message.kind == "reply" and not expired:
                telling.say(ledger, telling.voice_of(ledger, self._settings)("undelivered"), message.reply_to)


async def _put(channel: Channel, part: Part, message: Outgoing) -> None:
    """Makes the part stand in the chat once, whatever an earlier try or a draft has left there."""
    draft = message.draft
    since = draft["at"] if draft else message.doubt_since
    found = draft["id"] if draft else None
    if since is None:
        await channel.send(part)
        return
    if found is None and (message.tried_at or since) - since < channel.key_lifetime:
        found = await channel.send(part)
    elif found is None:
        try:
            found = await channel.find(part, since)
        except (CannotKnow, Rejected):
            part = replace(part, repeat=True)
        if found is None:
            await channel.send(part)
            return
    if draft:
        try:
            await channel.edit(found, part)
        except Rejected as error:
            raise DraftGone(str(error)) from None


def take_from_dead(ledger: Ledger) -> None:
    """Frees the outbox of a courier that is gone. The part that it held may have arrived."""
    ledger.conversation.courier = None
    message = ledger.next_outgoing()
    if message and message.state == "sending":
        message.state, message.doubt_since = "pending", message.doubt_since or message.tried_at
