"""One HTTP call to a platform, with its failure sorted into "not sent" and "may have been"."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson

from core.channels.protocol import Ambiguous, NotSent, Rejected, TooLarge

CONNECT_SECONDS = 10
CALL_SECONDS = 30
DOWNLOAD_SECONDS = 120

_proxies = cache(getproxies)


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str]
    json: Any  # None if the body is not JSON


def proxy_for(url: str) -> str | None:
    """HTTPS_PROXY and NO_PROXY. aiohttp's own `trust_env` would cost a thread hop for every call."""
    proxies = _proxies()
    if "https" not in proxies or not url.startswith(("https:", "wss:")):
        return None
    return None if proxy_bypass(urlsplit(url).netloc) else proxies["https"]


class Http:
    def __init__(self, headers: Mapping[str, str] | None = None) -> None:
        self._headers = headers

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            headers=self._headers,
            # A send on a connection that the server has just closed would be ambiguous, so idle ones go early.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            json_serialize=lambda value: orjson.dumps(value).decode(),
        )

    async def call(self, method: str, url: str, *, seconds: float = CALL_SECONDS, **options: Any) -> Response:
        async with self._request(method, url, seconds, allow_redirects=False, **options) as response:
            body = await response.read()
        try:  # not orjson: it refuses a lone surrogate, and one message would spoil its whole page
            return Response(response.status, response.headers, json.loads(body))
        except (ValueError, RecursionError):
            return Response(response.status, response.headers, None)

    async def download(self, url: str, limit: int, **options: Any) -> bytes:
        # aiohttp drops the Authorization header when a redirect leaves the origin.
        async with self._request("GET", url, DOWNLOAD_SECONDS, **options) as response:
            if response.status != 200:
                passing = response.status == 429 or response.status >= 500
                raise (NotSent if passing else Rejected)(f"the download got HTTP {response.status}")
            data = bytearray()
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > limit:
                    raise TooLarge(f"the file is over {limit} bytes")
            return bytes(data)

    async def close(self) -> None:
        if "session" in vars(self):
            await self.session.close()

    @asynccontextmanager
    async def _request(
        self, method: str, url: str, seconds: float, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        timeout = aiohttp.ClientTimeout(total=seconds, connect=CONNECT_SECONDS)
        # Only the error's type is passed on: its text can hold the URL, and a URL can hold the token.
        try:
            async with self.session.request(
                method, url, timeout=timeout, proxy=proxy_for(url), **options
            ) as response:
                yield response
        except (
            aiohttp.ClientConnectorError,
            aiohttp.ClientHttpProxyError,
            aiohttp.ConnectionTimeoutError,
        ) as error:
            raise NotSent(f"could not connect ({type(error).__name__})") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Ambiguous(f"got no response ({type(error).__name__})") from None
