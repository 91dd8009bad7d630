"""Interactions that Discord posts to a URL instead of sending them down the gateway."""

import json
import time
from collections.abc import Mapping

from core.channels.discord.events import presses, response_to
from core.channels.payloads import well_formed
from core.channels.protocol import Unverified, Webhook
from core.errors import needs_extra

with needs_extra("discord"):
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

OLDEST_SECONDS = 300


class Interactions:
    def __init__(self, public_key: str) -> None:
        self._key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))

    def read(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        try:
            timestamp = headers["x-signature-timestamp"]
            self._key.verify(bytes.fromhex(headers["x-signature-ed25519"]), timestamp.encode() + body)
            age = abs(time.time() - int(timestamp))
        except (InvalidSignature, KeyError, ValueError):
            raise Unverified("the signature is missing or does not match public_key") from None
        if age > OLDEST_SECONDS:
            raise Unverified("the signature is too old")
        with well_formed():
            interaction = json.loads(body)
            return Webhook(presses(interaction), response_to(interaction))
