"""Signs of life while a turn runs: typing, and the answer as it grows. The answer needs none of it."""

import asyncio
import contextlib
import time
from functools import partial

import structlog

from core.channels.protocol import Ambiguous, Channel, ChannelError, Part, RateLimited
from core.flow.attempt import Attempt
from core.flow.claims import Fenced
from core.store import outbox
from core.store.ledger import Ledger
from core.store.records import Draft, Request
from core.text import storable

QUIET_SECONDS = 0.3  # a turn that is quicker than this costs no extra call
LOCAL_INTERVAL = 0.2
TRY_AGAIN_SECONDS = 1
LONGEST_DRAFT = 70_000  # more than any platform's first part
LAST_CALL_SECONDS = 10

log = structlog.get_logger()


class Presence:
    def __init__(self, attempt: Attempt, channel: Channel | None) -> None:
        self._attempt = attempt
        self._channel = channel
        self._conversation, self._request = attempt.run.conversation, attempt.run.request
        configured = attempt.settings.channels.get(self._conversation.channel)
        self.streaming = configured.stream if configured else self._request.stream
        self._typing = configured is not None and configured.typing
        self._typed = False
        self._draft = self._request.draft
        self._text = ""
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._call: asyncio.Task[None] | None = None  # one that makes or changes a real message
        self._timer = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._start)

    def show(self, text: str) -> None:
        self._text = text
        self._changed.set()

    async def end(self) -> None:
        """After this, no late draft can overwrite the final text."""
        self._timer.cancel()
        if self._task:
            self._task.cancel()
        if self._call:
            await asyncio.wait([self._call], timeout=LAST_CALL_SECONDS)
            self._call.cancel()
        if self._typed:
            with contextlib.suppress(ChannelError, Fenced, TimeoutError):
                async with asyncio.timeout(2):
                    await self._type(on=False)

    def _start(self) -> None:
        if self.streaming or self._typing:
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        channel, type_at = self._channel, 0.0
        while True:
            try:
                if self._changed.is_set():
                    self._changed.clear()
                    await self._update(storable(self._text))
                    await asyncio.sleep(channel.draft_interval if channel else LOCAL_INTERVAL)
                if channel and self._typing and not self._draft and time.monotonic() >= type_at:
                    type_at = time.monotonic() + channel.typing_interval
                    if not await self._type(on=True):
                        type_at = time.monotonic() + TRY_AGAIN_SECONDS
            except RateLimited as limit:
                self._pause(limit)
                await self._attempt.commit(_is_clear)
            except ChannelError as error:
                log.debug("presence_failed", request_id=self._request.id, cause=str(error))
                await asyncio.sleep(channel.draft_interval if channel else LOCAL_INTERVAL)
            except Fenced:
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(type_at - time.monotonic() if type_at and not self._draft else None):
                    await self._changed.wait()

    def _pause(self, limit: RateLimited) -> None:
        self._attempt.save_later(
            lambda ledger, request: outbox.pause(ledger, limit.retry_after, whole_channel=limit.whole_channel)
        )

    async def _type(self, *, on: bool) -> bool:
        """A message that is still to arrive would clear the sign."""
        assert self._channel is not None
        if allowed := await self._attempt.commit_surely(_is_clear if on else _is_unpaused):
            self._typed = True
            await self._channel.typing(
                self._conversation.chat, self._conversation.thread, self._request.message_id, on
            )
        return allowed

    async def _update(self, text: str) -> None:
        channel, draft = self._channel, self._draft
        if not text.strip():
            return
        if channel is None:
            await self._attempt.commit(lambda ledger, request: setattr(request, "partial", text))
        elif not channel.edits_drafts:
            if await self._attempt.commit_surely(_is_clear):
                await channel.preview(self._part(channel, self._request.id, text))
            else:
                self._changed.set()
        elif draft is None or (draft["id"] and draft["edits"] < channel.max_draft_edits):
            self._call = asyncio.create_task(
                self._edit(channel, draft, text) if draft else self._post(channel, text)
            )
            await asyncio.shield(self._call)

    async def _post(self, channel: Channel, text: str) -> None:
        """The draft is on record before it is sent, so that after a crash the answer finds it."""

        def plan(ledger: Ledger, request: Request) -> Draft | None:
            if _is_clear(ledger, request):
                request.draft = Draft(key=ledger.new_id(), at=ledger.now, id=None, edits=0)
            return request.draft

        self._draft = draft = await self._attempt.commit_surely(plan)
        if draft is None:
            self._changed.set()
            return
        try:
            self._draft = draft | {"id": await channel.send(self._part(channel, draft["key"], text))}
        except ChannelError as error:
            self._draft = draft if isinstance(error, Ambiguous) else None
            raise
        finally:
            self._attempt.save_later(partial(_keep, draft=self._draft))
        await self._attempt.commit(_is_clear)

    async def _edit(self, channel: Channel, draft: Draft, text: str) -> None:
        self._draft = draft | {"edits": draft["edits"] + 1}
        self._attempt.save_later(partial(_keep, draft=self._draft))
        if await self._attempt.commit_surely(_is_unpaused):
            await channel.edit(str(draft["id"]), self._part(channel, draft["key"], text))

    def _part(self, channel: Channel, key: str, text: str) -> Part:
        conversation = self._conversation
        return Part(
            key=f"{key}-0",
            chat=conversation.chat,
            thread=conversation.thread,
            reply_to=self._request.message_id,
            content=channel.render(text[:LONGEST_DRAFT])[0],
            group=conversation.is_group,
            draft=True,
        )


def _is_unpaused(ledger: Ledger, request: Request) -> bool:
    return ledger.paused_until <= ledger.now


def _is_clear(ledger: Ledger, request: Request) -> bool:
    """A new message may not overtake one that is still in the outbox."""
    return _is_unpaused(ledger, request) and not ledger.conversation.unsent


def _keep(ledger: Ledger, request: Request, draft: Draft | None) -> None:
    request.draft = draft
