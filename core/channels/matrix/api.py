"""The client-server API, with its failures sorted."""

import json
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from core.channels.http import Http, Response
from core.channels.payloads import Json
from core.channels.protocol import ChannelError, RateLimited, Rejected
from core.channels.refusals import Refusal, unexplained, wait_in

PAGE = 100


class Api:
    def __init__(self, url: str, token: str) -> None:
        self.url = f"{url}/_matrix/client"
        self.http = Http({"Authorization": f"Bearer {token}"})
        self._user = ""

    async def call(self, method: str, *path: str, **options: Any) -> Json:
        segments = "/".join(quote(segment, safe="") for segment in path)
        response = await self.http.call(method, f"{self.url}/v3/{segments}", **options)
        if response.status == 200 and isinstance(response.json, dict):
            return response.json
        raise _failure(response)

    async def me(self) -> str:
        self._user = self._user or (await self.call("GET", "account", "whoami"))["user_id"]
        return self._user

    async def history(self, room: str, only: Json, query: dict[str, str]) -> AsyncIterator[list[Json]]:
        """Pages of a room's events. A page can be empty although more follow."""
        query = query | {"limit": str(PAGE), "filter": json.dumps(only)}
        while True:
            page = await self.call("GET", "rooms", room, "messages", params=query)
            yield page["chunk"]
            if page.get("end") in (None, query.get("from")):
                return
            query["from"] = page["end"]


def _failure(response: Response) -> ChannelError:
    body = response.json if isinstance(response.json, dict) else {}
    if response.status == 429:
        wait = body.get("retry_after_ms", 0) / 1000 or wait_in(response, default=5)
        return RateLimited(wait, whole_channel=True)  # a homeserver limits the user, not the room
    if response.status == 413:
        return Rejected("the homeserver refused the event as too large")
    if "errcode" not in body or response.status >= 500:
        return unexplained(response, "the homeserver")
    if response.status == 401:
        return Rejected(f"the homeserver refused the access token ({body['errcode']})")
    return Refusal(f"the homeserver refused the call ({body['errcode']})", body["errcode"])
