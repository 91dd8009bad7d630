"""One-time links and sessions. Both are keyed with the API token, so a new token ends them all."""

import hmac
import re
import secrets
import time

from config.loading import api_token
from config.settings import Settings
from core.store import leases
from core.store.database import Connection

LINK_SECONDS = 600
SESSION_SECONDS = 7 * 86400
ROLE = "console"

_CODE = re.compile(r"(?P<signed>(?P<expires>[0-9a-f]{8})[0-9a-f]{12})(?P<signature>[0-9a-f]{32})")


def sign_in_link(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.server.host, settings.server.host)
    address = f"[{host}]" if ":" in host else host
    return f"http://{address}:{settings.server.port}/sign-in?code={Keys(settings).link_code(time.time())}"


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._token = api_token(settings).encode()

    def link_code(self, now: float) -> str:
        signed = f"{int(now + LINK_SECONDS):08x}{secrets.token_hex(6)}"
        return signed + self._sign("link", signed)

    def is_link(self, code: str) -> bool:
        parts = _CODE.fullmatch(code)
        return bool(
            parts
            and hmac.compare_digest(parts["signature"], self._sign("link", parts["signed"]))
            and time.time() < int(parts["expires"], 16)
        )

    def use_link(self, connection: Connection, code: str) -> str | None:
        """A new session, unless some gateway has taken this link before."""
        # The mark outlasts the link by far, in case the clocks of two gateways differ.
        mark = f"link:{self._sign('used', code)}"
        first = leases.hold(connection, mark, ROLE, secrets.token_hex(8), SESSION_SECONDS, {})
        return self.open_session(connection) if first else None

    def open_session(self, connection: Connection) -> str:
        session = secrets.token_urlsafe(32)
        leases.hold(connection, self._lease(session), ROLE, ROLE, SESSION_SECONDS, {})
        return session

    def is_open(self, connection: Connection, session: str) -> bool:
        return leases.is_alive(connection, self._lease(session))

    def close_session(self, connection: Connection, session: str) -> None:
        leases.release(connection, self._lease(session), ROLE)

    def csrf(self, session: str) -> str:
        return self._sign("csrf", session)

    def _lease(self, session: str) -> str:
        """The store never holds what a cookie holds."""
        return f"session:{self._sign('session', session)}"

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.digest(self._token, f"{purpose}:{text!a}".encode(), "sha256")[:16].hex()
