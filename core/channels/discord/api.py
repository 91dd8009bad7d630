"""Discord's REST API, with its failures sorted."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from core.channels.http import Http, Response
from core.channels.payloads import Json
from core.channels.protocol import ChannelError, RateLimited, Rejected
from core.channels.refusals import Refusal, unexplained, wait_in

EPOCH = 1_420_070_400
PAGE = 100
USER_AGENT = "DiscordBot (replyq, 1)"  # Discord's edge may block a client that does not start like this


def snowflake(unix_time: float) -> int:
    """The lowest id that Discord can give out at this time."""
    return max(0, int((unix_time - EPOCH) * 1000)) << 22


class Api:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.token = token
        # The token is added call by call: this session also fetches attachments.
        self.http = Http({"User-Agent": USER_AGENT})
        self._headers = {"Authorization": f"Bot {token}"}

    async def call(self, method: str, path: str, **options: Any) -> Any:
        response = await self.http.call(method, self.url + path, headers=self._headers, **options)
        if response.status == 204 or (response.status in (200, 201) and response.json is not None):
            return response.json
        raise _failure(response)

    async def read(self, path: str, **query: str | int) -> Any:
        """A GET for the receiver, which waits out rate limits since starting over would hit them again."""
        while True:
            try:
                return await self.call("GET", path, params=query)
            except RateLimited as limit:
                await asyncio.sleep(limit.retry_after)

    async def history(self, channel: str, after: int) -> AsyncIterator[list[Json]]:
        """The messages after an id, in pages, the oldest first."""
        while page := await self.read(f"/channels/{channel}/messages", after=after, limit=PAGE):
            page.sort(key=lambda message: int(message["id"]))
            yield page
            if len(page) < PAGE:
                return
            after = int(page[-1]["id"])


def _failure(response: Response) -> ChannelError:
    body = response.json if isinstance(response.json, dict) else {}
    if response.status == 429:
        # A 429 that is not JSON is the edge's ban of this address.
        wait = body.get("retry_after", wait_in(response, default=60))
        return RateLimited(float(wait), whole_channel=body.get("global", not body))
    if response.status == 401:
        return Rejected("Discord refused the bot token")
    if "code" not in body or response.status >= 500:
        return unexplained(response, "Discord")
    return Refusal(f"Discord refused the call: {body.get('message')} (code {body['code']})", body["code"])
