"""Slack's Web API: one try for each call, with its errors sorted."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from yarl import URL

from config.channels.slack import SlackSettings
from core.channels.http import Http, Response
from core.channels.payloads import Json
from core.channels.protocol import Ambiguous, FileRef, NotSent, RateLimited, Rejected, TooLarge
from core.channels.refusals import Refusal, unexplained, wait_in

PAGE_SIZE = 500

_RATE_LIMITED = {"ratelimited", "rate_limited", "message_limit_exceeded"}
_NOT_TAKEN = {"request_timeout", "team_added_to_org", "org_login_required"}
_PERHAPS_TAKEN = {"internal_error", "fatal_error", "service_unavailable"}
_FILE_DOMAINS = (".slack.com", ".slack-gov.com")
_FILE_PATHS = ("/files-pri/", "/files-tmb/")


class Api:
    def __init__(self, settings: SlackSettings) -> None:
        self.http = Http()
        self._settings = settings
        self._headers = {"Authorization": f"Bearer {settings.token.get_secret_value()}"}

    async def write(self, method: str, body: Json) -> Json:
        headers = {**self._headers, "Content-Type": "application/json; charset=utf-8"}
        return await self._call(method, headers=headers, json=body)

    async def read(self, method: str, **form: str | int) -> Json:
        """Methods that read take a form, and no JSON."""
        return await self._call(method, headers=self._headers, data=form)

    async def pages(
        self, method: str, field: str, form: Json, *, wait_out_limits: bool = False
    ) -> AsyncIterator[Json]:
        """Every item of a listing."""
        while True:
            try:
                page = await self.read(method, limit=PAGE_SIZE, **form)
            except RateLimited as limit:
                if not wait_out_limits:
                    raise
                await asyncio.sleep(limit.retry_after)
                continue
            for item in page.get(field, ()):
                yield item
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return
            form = {**form, "cursor": cursor}

    async def socket_url(self) -> str:
        assert self._settings.app_token
        headers = {"Authorization": f"Bearer {self._settings.app_token.get_secret_value()}"}
        return str((await self._call("apps.connections.open", headers=headers))["url"])

    async def download(self, file: FileRef, limit: int) -> bytes:
        if not self._is_slacks(file.ref):
            raise Rejected("the file is not kept by Slack")
        if (file.size or 0) > limit:
            raise TooLarge(f"the file is over {limit} bytes")
        data = await self.http.download(file.ref, limit, headers=self._headers)
        if len(data) != file.size and data[:15].lower() == b"<!doctype html>":
            raise Rejected("Slack sent its sign-in page in place of the file; the app needs files:read")
        return data

    def _is_slacks(self, address: str) -> bool:
        """The path counts too: the same hosts serve the API, which would obey a GET that has the token."""
        try:
            url = URL(address)
            if url.user or not url.path.startswith(_FILE_PATHS) or ".." in url.path.split("/"):
                return False
            own = url.scheme == "https" and (url.host or "").endswith(_FILE_DOMAINS)
            return own or url.origin() == URL(self._settings.api_url).origin()
        except ValueError:
            return False

    async def _call(self, method: str, **options: Any) -> Json:
        return _result(method, await self.http.call("POST", f"{self._settings.api_url}/{method}", **options))


def _result(method: str, response: Response) -> Json:
    body = response.json if isinstance(response.json, dict) else {}
    if body.get("ok"):
        return body
    code = str(body.get("error") or "")
    if response.status == 429 or code in _RATE_LIMITED:
        raise RateLimited(wait_in(response))
    if not code:
        raise unexplained(response, "Slack")
    if code in _NOT_TAKEN:
        raise NotSent(f"Slack did not take {method}: {code}")
    if code in _PERHAPS_TAKEN or response.status >= 500:
        raise Ambiguous(f"Slack failed in {method}: {code}")
    advice = f" (the app needs {body['needed']})" if body.get("needed") else ""
    raise Refusal(f"Slack refused {method}: {code}{advice}", code)
