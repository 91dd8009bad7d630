"""What the platforms' error responses have in common."""

from core.channels.http import Response
from core.channels.protocol import Ambiguous, ChannelError, NotSent, Rejected


class Refusal(Rejected):
    """The platform turned down this one call, with a code of its own."""

    def __init__(self, message: str, code: object) -> None:
        super().__init__(message)
        self.code = code


def wait_in(response: Response, header: str = "Retry-After", default: int = 1) -> int:
    seconds = response.headers.get(header, "")
    return int(seconds) if seconds.isdecimal() else default


def unexplained(response: Response, platform: str) -> ChannelError:
    """For a failure without a refusal's code: the platform broke down, or a proxy answered in its place."""
    if 300 <= response.status < 500:
        return NotSent(f"got HTTP {response.status}, but not from {platform}; check api_url")
    return Ambiguous(f"{platform} answered HTTP {response.status}")
