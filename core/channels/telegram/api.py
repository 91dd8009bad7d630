"""Calls to the Bot API, and what their errors mean."""

import re
from typing import Any
from urllib.parse import quote

from core.channels.http import CALL_SECONDS, Http, Response
from core.channels.protocol import Ambiguous, ChannelError, NotSent, RateLimited, Rejected, TooLarge


class Migrated(Rejected):
    def __init__(self, chat_id: int) -> None:
        super().__init__(f"the group is now the supergroup {chat_id}")
        self.chat_id = chat_id


class NotModified(Rejected):
    """The message already has this content."""


class BotApi:
    def __init__(self, url: str, token: str) -> None:
        self._methods = f"{url}/bot{token}/"
        self._files = f"{url}/file/bot{token}/"
        self._http = Http()

    async def call(self, method: str, *, seconds: float = CALL_SECONDS, **parameters: Any) -> Any:
        response = await self._http.call("POST", self._methods + method, seconds=seconds, json=parameters)
        body = response.json if isinstance(response.json, dict) else {}
        if body.get("ok"):
            return body.get("result")
        raise _error(method, response, body)

    async def download(self, file_id: str, limit: int) -> bytes:
        file = await self.call("getFile", file_id=file_id)
        if not file.get("file_path"):
            raise Rejected("Telegram no longer has the file")
        return await self._http.download(self._files + quote(file["file_path"]), limit)

    async def close(self) -> None:
        await self._http.close()


def _error(method: str, response: Response, body: dict[str, Any]) -> ChannelError:
    status = body.get("error_code", response.status)
    details = body.get("parameters") or {}
    # What a description quotes comes from the chat.
    description = re.split(r" ['\"]", body.get("description", ""))[0]
    problem = f"Telegram answered {method} with {status} {description}".rstrip()
    match status:
        case 429:
            return RateLimited(details.get("retry_after", 1))
        case 500 if "restart" in description or "aborted" in description:
            return Ambiguous(problem)  # a server that shuts down also fails the sends that are on their way
        case 500 | 503:
            return NotSent(problem)
        case 401 | 404:
            return Rejected(f"{problem}; check the channel's token")
        case 409 if "webhook" in description.lower():
            return Rejected(
                'the bot has a webhook, so it cannot poll: call deleteWebhook, or set mode = "webhook"'
            )
        case 409:
            return Rejected("another program is polling with this bot's token: stop it, or give it its own bot")
        case 400 if "migrate_to_chat_id" in details:
            return Migrated(details["migrate_to_chat_id"])
        case 400 if "message is not modified" in description:
            return NotModified(problem)
        case 400 if "file is too big" in description:
            return TooLarge("Telegram lets a bot download at most 20 MB")
    # A 502 or 504 comes from a proxy, which may have passed the call on.
    return Rejected(problem) if 300 <= status < 500 else Ambiguous(problem)
