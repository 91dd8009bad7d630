"""Checking and opening a call to the request URL."""

import hmac
import json
import time
from collections.abc import Mapping
from urllib.parse import parse_qs

from core.channels.payloads import Json, matches
from core.channels.protocol import Unverified

MAX_AGE_SECONDS = 300


def verify(secret: str, headers: Mapping[str, str], body: bytes) -> None:
    timestamp = headers.get("x-slack-request-timestamp", "")
    digest = hmac.digest(secret.encode(), f"v0:{timestamp}:".encode(errors="replace") + body, "sha256")
    if not matches(headers.get("x-slack-signature"), f"v0={digest.hex()}"):
        raise Unverified("the signature does not match signing_secret")
    if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > MAX_AGE_SECONDS:
        raise Unverified("the signature's time is over five minutes from this server's clock")


def payload_of(body: bytes) -> Json:
    """Events come as JSON, and presses as JSON inside a form."""
    text = parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body
    payload: Json = json.loads(text)
    return payload
