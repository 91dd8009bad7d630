"""Matrix: a user, or an application service, on any homeserver with client API v1.11."""

from core.channels.matrix.channel import MatrixChannel

__all__ = ["MatrixChannel"]
