"""The way in. When a call here returns, what it was given is committed, and may be acknowledged."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from config.errors import ReplyqError
from config.settings import Settings
from core import tracing
from core.channels.protocol import Delete, Edit, Event, Message, Press
from core.errors import Forbidden, NotFound, OverLimit, Refused, StoreDown
from core.flow import commands
from core.flow.admission import Admission, Admitted, Arrival
from core.flow.amendments import amend
from core.flow.vetting import vetted
from core.store import directory, receipts, requests
from core.store.batch import Change
from core.store.committer import Bell, Committer
from core.store.database import Database
from core.store.records import Conversation
from core.text import to_json

COMMIT_SECONDS = 10
REFUSALS = {
    "denied": (Forbidden, "this sender's access has been revoked"),
    "not_bound": (Forbidden, "the registry does not bind this sender, or this agent, to this conversation"),
    "no_agent": (ReplyqError, "agent: name one of {agents}, or set default_agent"),
    "too_fast": (OverLimit, "this sender is over limits.messages_per_minute; try again in a minute"),
    "backlog_full": (OverLimit, "this sender has limits.backlog messages waiting in this conversation"),
}

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def in_time() -> AsyncIterator[None]:
    """A store that is frozen is as good as down."""
    try:
        async with asyncio.timeout(COMMIT_SECONDS):
            yield
    except TimeoutError:
        raise StoreDown(f"the store did not answer within {COMMIT_SECONDS} s") from None


class Intake:
    def __init__(self, settings: Settings, database: Database, bell: Bell | None = None) -> None:
        self.settings = settings
        self.database = database
        self.committer = Committer(database, bell)
        self.admission = Admission(settings)

    async def submit(
        self, channel: str, message: Message, *, agent: str | None = None, stream: bool = False
    ) -> str:
        """A message from a program; its text is never taken for a command. Returns its request's id."""
        # A program chooses its own ids, so they count per sender.
        key = receipts.key(channel, message.chat, to_json([message.sender, message.id]))
        with tracing.span("receive", channel=channel):
            arrival = Arrival(vetted(message), key, agent=agent, stream=stream)
            async with in_time():
                admitted = await self.committer.submit([self._admitting(channel, arrival)])[0]
        if admitted.refusal:
            kind, text = REFUSALS[admitted.refusal]
            raise kind(text.format(agents=", ".join(self.settings.agents)))
        if admitted.request_id is None:
            raise Refused("the request with this id has been erased")
        return admitted.request_id

    async def receive(self, channel: str, events: Sequence[Event]) -> None:
        """A platform's events, in their order."""
        changes: list[Change[Any]] = []
        for event in events:
            try:
                event = vetted(event)
            except ValueError as odd:  # refusing it would only bring it back, ahead of all that follow
                log.warning("event_skipped", channel=channel, field=str(odd))
                continue
            if isinstance(event, Edit | Delete):
                await self._commit(changes)  # its message may be among them
                changes = await self._amending(channel, event)
            else:
                with tracing.span("receive", channel=channel):
                    changes += await self._arriving(channel, event)
        await self._commit(changes)

    async def _commit(self, changes: list[Change[Any]]) -> None:
        if not changes:
            return
        async with in_time():
            outcomes = await asyncio.gather(*self.committer.submit(changes), return_exceptions=True)
        for outcome in outcomes:
            # No conversation: a group message that is not for the bot, in a place where it has never been.
            if isinstance(outcome, BaseException) and not isinstance(outcome, NotFound):
                raise outcome

    async def _arriving(self, channel: str, event: Message | Press) -> list[Change[Any]]:
        if isinstance(event, Press):
            key = receipts.key(channel, event.chat, f"press:{event.id}")
            message = Message(chat=event.chat, id="", sender=event.sender, text=event.command, group=True)
        else:
            key, message = receipts.key(channel, event.chat, event.id), event
        command = None if message.files else commands.parse(message.text)
        if command and command.request_id:  # it may be in another thread of this chat
            with contextlib.suppress(NotFound):
                owner = await self.database.aread(requests.conversation_of, command.request_id)
                if (owner.channel, owner.chat) == (channel, message.chat):
                    reply_to = message.id if owner.thread == message.thread else ""
                    message = replace(message, thread=owner.thread, id=reply_to, addressed=True)
                    return [self._admitting(channel, Arrival(message, key, command))]
        if isinstance(event, Press):
            return []
        if not (message.text.strip() or message.files or message.quote or message.unreadable):
            command = commands.Command("help")  # a bare mention
            if not message.addressed:
                return []
        return [self._admitting(channel, Arrival(message, key, command))]

    def _admitting(self, channel: str, arrival: Arrival) -> Change[Admitted]:
        message = arrival.message
        conversation = Conversation.of(channel, message.chat, message.thread, message.group)
        return Change(
            conversation.id,
            partial(self.admission.admit, arrival=arrival),
            create=conversation if message.addressed or not message.group else None,
            receipt=arrival.receipt,
        )

    async def _amending(self, channel: str, event: Edit | Delete) -> list[Change[Any]]:
        key = receipts.key(channel, event.chat, event.id)
        sender, text, version = None, None, 0.0
        if isinstance(event, Edit):
            sender, text, version = event.sender, event.text, event.version
            known = await self.database.aread(directory.load, self.committer.directory)
            if not known.allows(self.settings, channel, sender):
                return []
        receipt = await self.database.awrite(receipts.amend, key, sender, text, version)
        if receipt.conversation_id is None:
            return []
        apply = partial(
            amend, settings=self.settings, receipt_id=key, sender=sender, text=text, version=version
        )
        return [Change(receipt.conversation_id, apply, receipt=key)]

    def close(self) -> None:
        self.committer.close()
