"""One call to one model. A subclass knows a provider's format, and makes its SDK's client."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from io import StringIO
from types import ModuleType
from typing import Any

import aiohttp
import httpx2

from core.agents.model.dialogue import Dialogue, Response
from core.agents.model.endpoint import Endpoint
from core.agents.model.failures import refusal
from core.agents.protocol import Json, refuse_too_long
from core.errors import Failure

CONNECT_SECONDS = 10
SHORT_ANSWER = 10_000
# 0 is aiohttp's "no limit"; None would leave its default of 100 connections.
NO_LIMITS = httpx2.Limits(max_connections=0, keepalive_expiry=30)


@dataclass(slots=True)
class Progress:
    """What one call has produced so far."""

    show: Callable[[str], None] | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    _text: StringIO = field(default_factory=StringIO)
    _size: int = 0
    _shown: int = 0

    @property
    def text(self) -> str:
        return self._text.getvalue()

    def add(self, piece: str) -> None:
        self._text.write(self.counted(piece))
        # Each showing copies all of it, so a long answer is shown by the percent.
        if self.show and (self._size < SHORT_ANSWER or self._size > self._shown * 1.01):
            self._shown = self._size
            self.show(self.text)

    def counted(self, piece: str) -> str:
        """For every piece of a stream, text or not, so that an endless one is cut off."""
        self._size += len(piece)
        refuse_too_long(self._size)
        return piece


@dataclass(frozen=True, slots=True)
class Model:
    """A frozen choice of model, joined to today's client for its endpoint."""

    api: "Api"
    label: str
    max_tokens: int | None
    context_tokens: int
    timeout: float | None
    options: Json

    @property
    def name(self) -> str:
        return self.label.partition(":")[2]


class Api(ABC):
    sdk: ModuleType

    def __init__(self, endpoint: Endpoint, client_class: Callable[..., Any], **options: Any) -> None:
        self.endpoint = endpoint
        self.client = client_class(
            base_url=endpoint.url,
            api_key=endpoint.key or "unset",  # given none, an SDK would look for one in the environment
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            http_client=self.sdk.DefaultAioHttpClient(limits=NO_LIMITS, follow_redirects=False),
            **options,
        )
        if not endpoint.is_default:
            # Both SDKs add the environment's *_CUSTOM_HEADERS, which can hold a key. No option stops that.
            self.client._custom_headers = options.get("default_headers", {})

    @abstractmethod
    async def exchange(
        self, model: Model, dialogue: Dialogue, progress: Progress, options: Json
    ) -> Response: ...

    async def respond(self, model: Model, dialogue: Dialogue, progress: Progress) -> Response:
        """Returns a whole response, or raises `Failure`."""
        if not self.endpoint.key and self.endpoint.is_home:
            raise Failure("model_auth", f"there is no API key; {self.endpoint.key_advice}", kind="permanent")
        options = (
            {"timeout": httpx2.Timeout(None, connect=CONNECT_SECONDS, read=model.timeout)}
            if model.timeout
            else {}
        )
        # No error is chained: its text can hold the request, or the URL.
        try:
            return await self.exchange(model, dialogue, progress, options)
        except self.sdk.APIStatusError as error:
            raise refusal(error.status_code, error.response.headers, error.body, self.endpoint) from None
        except (self.sdk.APIConnectionError, httpx2.RequestError, aiohttp.ClientError) as error:
            raise _lost(error) from None
        except self.sdk.APIError as error:
            raise refusal(200, {}, error.body, self.endpoint) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            detail = f"the response is not in the API's format ({type(error).__name__}); check base_url"
            raise Failure("model_unavailable", detail) from None


def cut_short() -> Failure:
    return Failure("model_unavailable", "the response ended before it was complete")


def _lost(error: BaseException) -> Failure:
    # The SDKs report a dropped connection as a time-out, so we ask aiohttp's own error.
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    if isinstance(error, aiohttp.SocketTimeoutError):
        return Failure("model_timeout", "the model was silent for too long")
    unreached = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    what = "could not connect" if unreached else "the connection was lost"
    return Failure("model_unavailable", f"{what} ({type(error).__name__})")
