"""The terms in which a turn's steps are recorded."""

from typing import Literal

# read: free to repeat. write: never repeated without proof. idempotent: a write declared safe to repeat.
Effect = Literal["read", "write", "idempotent"]
Approvers = Literal["sender", "admins"]
