"""Sorts what a provider's error means for recovery."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from core.agents.model.endpoint import Endpoint
from core.errors import Failure

# How OpenAI, Anthropic, Gemini, vLLM, llama.cpp and others say it; few of them give it a code.
OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|maximum (number of tokens|model length|prompt length)",
    re.IGNORECASE,
)
FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt")
CODE = re.compile(r"[\w.\[\]-]{1,64}", re.ASCII)


class ProviderFailure(Failure):
    """`message` is in the provider's words. It can quote the request, so it is no part of the detail."""

    message = ""


def refusal(status: int, headers: Mapping[str, str], body: object, endpoint: Endpoint) -> Failure:
    """For an error response, or with status 200, an error inside a response that had begun well."""
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {}
    named = (fields.get(key) for key in ("type", "code", "param"))
    codes = ", ".join(code for code in named if isinstance(code, str) and CODE.fullmatch(code))
    detail = (f"HTTP {status}" if status != 200 else "an error in the response") + (codes and f" ({codes})")

    if status == 429:
        failure = ProviderFailure("model_rate_limited", detail, kind="quota", retry_after=_wait(headers))
    elif status in (401, 403):
        return Failure("model_auth", f"{detail}; {endpoint.key_advice}", kind="permanent")
    elif status == 413 or (status <= 500 and OVERFLOW.search(str(error))):
        failure = ProviderFailure("context_too_long", detail, kind="permanent")
    elif FILTERED.search(codes):
        failure = ProviderFailure("filtered", detail, kind="permanent")
    elif status in (200, 408, 409) or status >= 500:
        failure = ProviderFailure("model_unavailable", detail, retry_after=_wait(headers))
    elif status in (404, 405) or status < 400:
        failure = ProviderFailure("model_not_found", f"{detail}; check model and base_url", kind="permanent")
    else:
        failure = ProviderFailure("model_refused", detail, kind="permanent")
    message = str(fields.get("message") or error or "")
    failure.message = " ".join((message.replace(endpoint.key, "***") if endpoint.key else message).split())[
        :300
    ]
    return failure


def _wait(headers: Mapping[str, str]) -> float | None:
    """Retry-After is a number of seconds or a date."""
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
