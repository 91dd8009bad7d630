"""Receiving as an application service, to which the homeserver pushes transactions one at a time."""

import json
from collections.abc import Mapping

import structlog

from core.channels.matrix.api import Api
from core.channels.matrix.events import Translator, membership, string
from core.channels.matrix.invites import since_invite
from core.channels.payloads import Json, matches, well_formed
from core.channels.protocol import Ambiguous, Event, Unverified, Webhook
from core.channels.refusals import Refusal

log = structlog.get_logger()


class Push:
    def __init__(self, api: Api, secret: str, accept_invites: bool) -> None:
        self._api, self._accept_invites = api, accept_invites
        self._authorization = f"Bearer {secret}"
        self._translator = Translator(api)

    async def read(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        if not matches(headers.get("authorization"), self._authorization):
            raise Unverified("the bearer token is not the webhook_secret")
        with well_formed():
            pushed = [(string(event, "room_id"), event) for event in json.loads(body)["events"]]
        bot = await self._api.me()
        events: list[Event] = []
        for room, event in pushed:
            invited = self._accept_invites and membership(event, bot) == "invite"
            events += await self._translator.events(room, await self._join(room) if invited else [event])
        return Webhook(events)

    async def _join(self, room: str) -> list[Json]:
        """Returns what was written since the invite, which is not pushed."""
        try:
            await self._api.call("POST", "rooms", room, "join", json={})
            return await since_invite(self._api, room)
        except (Refusal, Ambiguous) as error:
            # Failing the transaction would hold up every room for as long as the inviter's server is down.
            log.warning("could not join a Matrix room", room=room, error=str(error))
            return []
