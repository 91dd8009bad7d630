"""Feishu's server API: one try for each call, with its errors sorted."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import aiohttp

from config.channels.feishu import FeishuSettings
from core.channels.http import Http, Response
from core.channels.payloads import Json
from core.channels.protocol import Ambiguous, NotSent, RateLimited
from core.channels.refusals import Refusal, unexplained, wait_in

# Feishu hands out a new token only in the old one's last half hour.
RENEW_EARLY_SECONDS = 600

# Both can come with HTTP 400.
_CHAT_RATE_LIMITED = 230020
_APP_RATE_LIMITED = 99991400
_STILL_SENDING = 230049
_STALE_TOKEN = (99991661, 99991663, 99991664, 99991665, 99991668)


def message_path(message_id: str, *rest: str) -> str:
    return "/".join(["im/v1/messages", *(quote(segment, safe="") for segment in (message_id, *rest))])


class Api:
    def __init__(self, settings: FeishuSettings) -> None:
        self.http = Http()
        self._settings = settings
        self._token = ""
        self._renew_at = 0.0
        self._renewing = asyncio.Lock()

    async def call(self, method: str, path: str, **options: Any) -> Json:
        with self._dropping_stale_token():
            return await self._call(method, path, headers=await self._authorization(), **options)

    async def download(self, path: str, limit: int) -> bytes:
        with self._dropping_stale_token():
            headers = await self._authorization()
            return await self.http.download(self._url(path), limit, headers=headers, raise_for_status=_explain)

    async def socket_endpoint(self) -> Json:
        credentials = {"AppID": self._settings.app_id, "AppSecret": self._secret}
        url = f"{self._settings.api_url}/callback/ws/endpoint"
        endpoint: Json = _result(await self.http.call("POST", url, json=credentials))["data"]
        return endpoint

    @property
    def _secret(self) -> str:
        return self._settings.app_secret.get_secret_value()

    @contextmanager
    def _dropping_stale_token(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if refusal.code not in _STALE_TOKEN:
                raise
            self._renew_at = 0
            raise NotSent("Feishu no longer accepts the access token; the next try gets a new one") from None

    async def _authorization(self) -> dict[str, str]:
        async with self._renewing:
            if time.time() >= self._renew_at:
                await self._renew()
        return {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json; charset=utf-8"}

    async def _renew(self) -> None:
        credentials = {"app_id": self._settings.app_id, "app_secret": self._secret}
        try:
            grant = await self._call("POST", "auth/v3/tenant_access_token/internal", json=credentials)
        except Ambiguous as error:
            # The call that wanted the token was never made.
            raise NotSent(f"no access token: {error}") from None
        self._token = grant["tenant_access_token"]
        self._renew_at = time.time() + grant["expire"] - RENEW_EARLY_SECONDS

    async def _call(self, method: str, path: str, **options: Any) -> Json:
        return _result(await self.http.call(method, self._url(path), **options))

    def _url(self, path: str) -> str:
        return f"{self._settings.api_url}/open-apis/{path}"


async def _explain(response: aiohttp.ClientResponse) -> None:
    """A download's 400 may be a rate limit or a stale token. Only its body tells."""
    if response.status == 400:
        with suppress(ValueError):
            _result(Response(response.status, response.headers, await response.json(content_type=None)))


def _result(response: Response) -> Json:
    body = response.json if isinstance(response.json, dict) else {}
    code = body.get("code")
    if code == 0:
        return body
    if response.status == 429 or code in (_CHAT_RATE_LIMITED, _APP_RATE_LIMITED):
        wait = wait_in(response, "x-ogw-ratelimit-reset") or 1
        raise RateLimited(wait, whole_channel=code == _APP_RATE_LIMITED)
    if code is None:
        raise unexplained(response, "Feishu")
    if code == _STILL_SENDING or response.status >= 500:
        raise Ambiguous(f"Feishu failed: {code}")
    # What follows "ext=" can quote the message.
    reason = str(body.get("msg", "")).partition("ext=")[0].rstrip(", ")[:300]
    raise Refusal(f"Feishu refused the call: {code} {reason}".strip(), code)
