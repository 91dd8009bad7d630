"""Catching up on what was said while nobody listened.

One cursor serves the whole workspace: the time up to which every message is known to be committed.
"""

import asyncio
import time
from collections.abc import AsyncIterator

import structlog

from core.channels.payloads import Json, well_formed
from core.channels.protocol import Ambiguous, Event, Inbox, Malformed, NotSent, Rejected
from core.channels.slack.api import Api
from core.channels.slack.events import Reader, is_addressed
from core.channels.sockets import ChatOrder

CURSOR = "heard_until"
STAMP_SECONDS = 30
# A dead socket is noticed late, and clocks differ. What is read twice is a duplicate, and is dropped.
OVERLAP_SECONDS = 120
# Less than the life of a dedup key, so that nothing is answered twice.
LONGEST_GAP_SECONDS = 6 * 86400
# History lists a thread under its first message, so new replies are sought in threads up to this old.
THREAD_AGE_SECONDS = 7 * 86400
RETRY_SECONDS = 5
BATCH = 100

log = structlog.get_logger()


class CatchUp:
    def __init__(self, api: Api, reader: Reader, inbox: Inbox, since: int, *, missed: bool) -> None:
        self._api, self._reader, self._inbox, self._since = api, reader, inbox, since
        self._behind = missed
        self._read: set[str] = set()
        self._order = ChatOrder()
        self._bot = ""

    @classmethod
    async def prepare(cls, api: Api, reader: Reader, inbox: Inbox) -> "CatchUp":
        now = int(time.time())
        if stored := (await inbox.cursors()).get(CURSOR):
            return cls(api, reader, inbox, max(int(stored), now - LONGEST_GAP_SECONDS), missed=True)
        # What was said before the very first start is not ours to answer.
        await inbox.commit([], {CURSOR: str(now)})
        return cls(api, reader, inbox, now, missed=False)

    async def run(self) -> None:
        """Reads every chat, then keeps the cursor near the present until cancelled."""
        while self._behind:
            try:
                await self._all_chats()
                self._behind = False
            except Rejected as error:
                log.warning("slack_catch_up_refused", error=str(error))
                self._behind = False
            except (NotSent, Ambiguous) as error:
                log.warning("slack_catch_up_delayed", error=str(error))
                await asyncio.sleep(RETRY_SECONDS)
        while True:
            await asyncio.sleep(STAMP_SECONDS)
            await self._inbox.commit([], {CURSOR: str(max(self._since, int(time.time()) - OVERLAP_SECONDS))})

    async def chat(self, chat: str) -> None:
        """Returns once this chat has caught up. A live message waits for that, and for no other chat."""
        if not self._behind:
            return
        async with self._order.turn(chat):
            if chat in self._read:
                return
            self._bot = self._bot or await self._reader.bot_user()
            try:
                events = await self._missed(chat)
            except Rejected as error:
                log.warning("slack_catch_up_refused", chat=chat, error=str(error))
                events = []
            for start in range(0, len(events), BATCH):
                await self._inbox.commit(events[start : start + BATCH])
            self._read.add(chat)

    async def _all_chats(self) -> None:
        kinds = "im,mpim,private_channel,public_channel"
        async for chat in self._list("conversations.list", "channels", types=kinds, exclude_archived="true"):
            if chat.get("is_im") or chat.get("is_member"):
                await self.chat(chat["id"])

    async def _missed(self, chat: str) -> list[Event]:
        changed: dict[str, Json] = {}
        async for message in self._recent(chat):
            if float((message.get("edited") or message)["ts"]) > self._since:
                changed[message["ts"]] = message
        events: list[Event] = []
        for ts in sorted(changed, key=float):
            try:
                with well_formed():
                    if float(ts) > self._since:
                        events += await self._reader.message(chat, changed[ts], self._bot)
                    events += self._reader.edit(chat, changed[ts], self._bot)
            except Malformed as error:
                log.warning("slack_event_dropped", error=str(error))
        return events

    async def _recent(self, chat: str) -> AsyncIterator[Json]:
        oldest = self._since - THREAD_AGE_SECONDS
        async for root in self._list("conversations.history", "messages", channel=chat, oldest=oldest):
            if root.get("reply_count") and float(root.get("latest_reply", "inf")) > self._since:
                async for message in self._thread(chat, root["ts"]):
                    yield message
            if self._concerns_bot(chat, root):
                yield root

    async def _thread(self, chat: str, root: str) -> AsyncIterator[Json]:
        """From where the bot came in. What was ignored before that must not be answered on a second reading."""
        joined = False
        try:
            async for message in self._list("conversations.replies", "messages", channel=chat, ts=root):
                if joined := joined or self._concerns_bot(chat, message):
                    yield message
        except Rejected as error:
            log.warning("slack_catch_up_refused", chat=chat, error=str(error))

    def _concerns_bot(self, chat: str, message: Json) -> bool:
        return message.get("user") == self._bot or is_addressed(chat, message, self._bot)

    def _list(self, method: str, field: str, **form: str | int) -> AsyncIterator[Json]:
        return self._api.pages(method, field, form, wait_out_limits=True)
