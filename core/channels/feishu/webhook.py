"""Checking and opening a call to the request URL."""

import json
import time
from collections.abc import Mapping
from hashlib import sha256

from config.channels.feishu import FeishuSettings
from core.channels.payloads import Json, matches, well_formed
from core.channels.protocol import Malformed, Unverified

# The last redelivery comes after 7.1 hours, and nothing promises that it is signed afresh.
MAX_AGE_SECONDS = 8 * 3600


def is_challenge(payload: Json) -> bool:
    return payload.get("type") == "url_verification"


def verified_payload(settings: FeishuSettings, headers: Mapping[str, str], body: bytes) -> Json:
    if not settings.encrypt_key:
        payload = _plain(body)
    elif "x-lark-signature" in headers:
        payload = _signed(settings.encrypt_key.get_secret_value(), headers, body)
    else:
        payload = _unsigned_challenge(settings.encrypt_key.get_secret_value(), body)
    if settings.verification_token:
        token = payload.get("header", payload).get("token")
        if not matches(token, settings.verification_token.get_secret_value()):
            raise Unverified("the token does not match verification_token")
    return payload


def _plain(body: bytes) -> Json:
    payload: Json = json.loads(body)
    if "encrypt" in payload:
        raise Unverified("the call is encrypted, but the channel has no encrypt_key")
    return payload


def _signed(key: str, headers: Mapping[str, str], body: bytes) -> Json:
    timestamp = headers.get("x-lark-request-timestamp", "")
    prefix = timestamp + headers.get("x-lark-request-nonce", "") + key
    if not matches(headers["x-lark-signature"], sha256(prefix.encode(errors="replace") + body).hexdigest()):
        raise Unverified("the signature does not match encrypt_key")
    payload = _decrypted(key, body)
    # The header's form is not specified. Times come in seconds, milliseconds or microseconds.
    sent = timestamp if timestamp.isdecimal() else payload["header"]["create_time"]
    if abs(time.time() - int(sent[:10])) > MAX_AGE_SECONDS:
        raise Unverified("the signature's time is over eight hours from this server's clock")
    return payload


def _unsigned_challenge(key: str, body: bytes) -> Json:
    """Feishu signs all but the challenge. Every failure looks alike, or the padding would give away text."""
    try:
        with well_formed():
            if is_challenge(payload := _decrypted(key, body)):
                return payload
    except Malformed:
        pass
    raise Unverified("the call is not signed")


def _decrypted(key: str, body: bytes) -> Json:
    from core.channels.feishu.cipher import decrypt

    payload: Json = json.loads(decrypt(key, json.loads(body)["encrypt"]))
    return payload
