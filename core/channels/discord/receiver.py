"""Commits the gateway's events, and reads from history what a new session cannot replay.

Cursors:

    session       how to resume; stored with the events that it covers
    owed          set from the start of a session until its catch-up is complete
    started       an id from the first start; nothing older is ever read
    caught_up     an id from the last complete catch-up, for a server's channel that has no cursor
    channel:ID    the last message that was committed from this channel, thread or DM
    person:ID     set once the DM of this allowed person is known
"""

import asyncio
import contextlib
import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from core.channels.discord.api import Api, snowflake
from core.channels.discord.events import Translator, response_to
from core.channels.discord.gateway import Dispatch, Gateway, Session
from core.channels.payloads import Json
from core.channels.protocol import ChannelError, Event, Inbox
from core.channels.refusals import Refusal

BATCH = 100
BACKLOG = 10_000
GUILD_PAGE = 200
FORUMS = (15, 16)  # their `last_message_id` names a thread
INTERACTION_SECONDS = 3


class Receiver:
    def __init__(self, api: Api, gateway: Gateway, inbox: Inbox, bot: str, people: Iterable[str]) -> None:
        self._api, self._gateway, self._inbox, self._people = api, gateway, inbox, people
        self._translator = Translator(api, bot)
        self._queue: asyncio.Queue[Dispatch | Exception] = asyncio.Queue(BACKLOG)
        self._cursors: dict[str, str] = {}
        self._behind: dict[str, int] = {}  # for each channel still to read, the id to read after
        self._surveyed = 0

    async def run(self) -> None:
        self._cursors = dict(await self._inbox.cursors())
        if "started" not in self._cursors:
            now = str(snowflake(time.time()))
            await self._commit([], {"started": now, "caught_up": now})
        socket = asyncio.create_task(self._read_socket())
        try:
            while True:
                # History is read while nothing is waiting, so a long catch-up delays no other chat.
                if self._behind and self._queue.empty():
                    await self._catch_up(next(reversed(self._behind)))
                elif self._surveyed and not self._behind:
                    await self._commit([], {"owed": "", "caught_up": str(self._surveyed)})
                    self._surveyed = 0
                else:
                    await self._take(await self._next_batch())
        finally:
            socket.cancel()
            await asyncio.wait([socket])

    async def _read_socket(self) -> None:
        try:
            stored = self._cursors.get("session")
            await self._gateway.run(Session(**json.loads(stored)) if stored else None, self._queue.put)
        except Exception as error:
            await self._queue.put(error)

    async def _next_batch(self) -> list[Dispatch | Exception]:
        first = await self._queue.get()
        return [first, *(self._queue.get_nowait() for _ in range(min(self._queue.qsize(), BATCH)))]

    async def _take(self, batch: Sequence[Dispatch | Exception]) -> None:
        dispatches = [item for item in batch if isinstance(item, Dispatch)]
        events: list[Event] = []
        cursors: dict[str, str] = {}
        for dispatch in dispatches:
            if dispatch.name == "READY" or (self._cursors.get("owed") and not self._surveyed):
                await self._commit(events, cursors | {"owed": "yes"})
                events, cursors = [], {}
                await self._survey()
            if dispatch.name == "MESSAGE_CREATE":
                cursors |= await self._advance(dispatch.data, cursors)
            events += await self._translator.events(dispatch.name, dispatch.data)
            cursors["session"] = json.dumps(asdict(dispatch.session))
        if dispatches:
            await self._commit(events, cursors)
            self._gateway.committed = dispatches[-1].session
        await asyncio.gather(*(self._respond(d.data) for d in dispatches if d.name == "INTERACTION_CREATE"))
        if isinstance(batch[-1], Exception):
            raise batch[-1]

    async def _advance(self, message: Json, pending: dict[str, str]) -> dict[str, str]:
        """Commits what came before a live message in its channel, and returns the channel's next cursor."""
        try:
            channel, position = message["channel_id"], int(message["id"])
        except (KeyError, TypeError, ValueError):
            return {}
        key = f"channel:{channel}"
        if "guild_id" not in message and key not in self._cursors and key not in pending:
            # A bot cannot list its DMs, so this is the first chance to see what was written here before.
            self._behind[channel] = int(self._cursors["started"])
        if channel in self._behind:
            await self._catch_up(channel)
        return {key: str(max(position, int(pending.get(key) or 0), int(self._cursors.get(key) or 0)))}

    async def _respond(self, interaction: Json) -> None:
        # The press is committed; without this, the person only sees "interaction failed".
        with contextlib.suppress(ChannelError, KeyError, TypeError):
            path = f"/interactions/{interaction['id']}/{interaction['token']}/callback"
            await self._api.call("POST", path, json=response_to(interaction), seconds=INTERACTION_SECONDS)

    async def _survey(self) -> None:
        """Finds the channels that may hold messages which no session has seen."""
        began = snowflake(time.time())
        for person in self._people:
            await self._open_direct(person)
        behind = {
            key.removeprefix("channel:"): int(position)
            for key, position in self._cursors.items()
            if key.startswith("channel:") and position
        }
        for channel in await self._guild_channels():
            self._translator.learn(channel)
            after = behind.pop(channel["id"], int(self._cursors["caught_up"]))
            if channel["type"] not in FORUMS and int(channel.get("last_message_id") or 0) > after:
                behind[channel["id"]] = after
        self._behind, self._surveyed = dict(sorted(behind.items(), key=lambda item: item[1])), began

    async def _open_direct(self, person: str) -> None:
        if f"person:{person}" in self._cursors:
            return
        # A refusal or a limit costs little: the DM is also found when the person next writes.
        with contextlib.suppress(ChannelError):
            channel = await self._api.call("POST", "/users/@me/channels", json={"recipient_id": person})
            key = f"channel:{channel['id']}"
            position = self._cursors.get(key) or self._cursors["started"]
            await self._commit([], {key: position, f"person:{person}": "yes"})

    async def _guild_channels(self) -> list[Json]:
        channels: list[Json] = []
        after = "0"
        while guilds := await self._api.read("/users/@me/guilds", after=after, limit=GUILD_PAGE):
            for guild in guilds:
                with contextlib.suppress(Refusal):
                    channels += await self._api.read(f"/guilds/{guild['id']}/channels")
                    channels += (await self._api.read(f"/guilds/{guild['id']}/threads/active"))["threads"]
            if len(guilds) < GUILD_PAGE:
                break
            after = max((guild["id"] for guild in guilds), key=int)
        return channels

    async def _catch_up(self, channel: str) -> None:
        key = f"channel:{channel}"
        try:
            async for page in self._api.history(channel, self._behind.pop(channel)):
                events = [
                    e for message in page for e in await self._translator.events("MESSAGE_CREATE", message)
                ]
                await self._commit(events, {key: page[-1]["id"]})
        except Refusal:
            # Deleted or hidden. Asking again at every start would count towards Discord's ban on refused calls.
            if self._cursors.get(key):
                await self._commit([], {key: ""})

    async def _commit(self, events: Sequence[Event], cursors: dict[str, str]) -> None:
        await self._inbox.commit(events, cursors)
        self._cursors |= cursors
