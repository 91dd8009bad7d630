"""Receiving by long-polling `/sync`.

Cursors:

    since:USER      the sync token that covers everything committed; another account starts afresh
    invited:ROOM    set from an invite until what was written since it is committed
"""

import asyncio
import json

import structlog

from core.channels.matrix.api import PAGE, Api
from core.channels.matrix.events import TYPES, Translator
from core.channels.matrix.invites import since_invite
from core.channels.payloads import Json
from core.channels.protocol import ChannelError, Event, Inbox, RateLimited
from core.channels.refusals import Refusal

log = structlog.get_logger()

POLL_SECONDS = 30
SYNC_SECONDS = 120  # a first sync can be slow
LONGEST_JOIN_PAUSE = 3600

_NOTHING: Json = {"types": []}
_FILTER = {
    "presence": _NOTHING,
    "account_data": _NOTHING,
    "room": {
        "account_data": _NOTHING,
        "ephemeral": _NOTHING,
        "state": {"lazy_load_members": True},
        "timeline": {"types": TYPES, "limit": PAGE},
    },
}


class Sync:
    def __init__(self, api: Api, inbox: Inbox, accept_invites: bool) -> None:
        self._api, self._inbox, self._accept_invites = api, inbox, accept_invites
        self._translator = Translator(api)
        self._invited: set[str] = set()
        self._joins: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        cursors = await self._inbox.cursors()
        since = cursors.get(f"since:{await self._api.me()}", "")
        try:
            for key, value in cursors.items():
                if key.startswith("invited:") and value:
                    self._accept(key.removeprefix("invited:"))
            while True:
                since = await self._sync(since)
        finally:
            for join in self._joins.values():
                join.cancel()

    async def _sync(self, since: str) -> str:
        query = {"filter": json.dumps(_FILTER), "timeout": POLL_SECONDS * 1000 if since else 0}
        batch = await self._api.call(
            "GET", "sync", params=query | ({"since": since} if since else {}), seconds=SYNC_SECONDS
        )
        rooms, until = batch.get("rooms", {}), str(batch["next_batch"])
        joined = rooms.get("join", {})
        events: list[Event] = []
        # The first sync holds old history.
        for room, news in joined.items() if since else ():
            events += await self._read(room, news.get("timeline", {}), since, until)
        entered = self._invited & {*joined, *rooms.get("leave", ())}
        invites = list(rooms.get("invite", ())) if self._accept_invites else []
        cursors = {f"invited:{room}": "" for room in entered} | {f"invited:{room}": "yes" for room in invites}
        if until != since:
            await self._inbox.commit(events, cursors | {f"since:{await self._api.me()}": until})
        self._invited -= entered
        for room in invites:
            self._accept(room)
        return until

    async def _read(self, room: str, timeline: Json, since: str, until: str) -> list[Event]:
        if not (timeline.get("limited") or room in self._invited):
            return await self._translator.events(room, timeline.get("events", ()))
        self._translator.forget_members(room)
        try:
            if room in self._invited:
                return await self._translator.events(room, await since_invite(self._api, room, until))
            # A gap. The timeline is no use as its end: in a room just joined it reaches back past `since`.
            async for page in self._api.history(
                room, {"types": TYPES}, {"dir": "f", "from": since, "to": until}
            ):
                if events := await self._translator.events(room, page):
                    await self._inbox.commit(events)
        except Refusal as error:
            log.warning("could not read a Matrix room's history", room=room, error=str(error))
        return []

    def _accept(self, room: str) -> None:
        # In a task of its own: a join can wait for another homeserver.
        self._invited.add(room)
        if room not in self._joins:
            self._joins[room] = asyncio.create_task(self._join(room))
            self._joins[room].add_done_callback(lambda _: self._joins.pop(room))

    async def _join(self, room: str) -> None:
        pause = 1.0
        while room in self._invited:
            try:
                await self._api.call("POST", "rooms", room, "join", json={})
                return
            except ChannelError as error:
                log.warning("could not join a Matrix room", room=room, error=str(error))
                if isinstance(error, Refusal):
                    return
                await asyncio.sleep(error.retry_after if isinstance(error, RateLimited) else pause)
                pause = min(2 * pause, LONGEST_JOIN_PAUSE)
