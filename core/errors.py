"""What can go wrong, in the terms that the recovery rule decides on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from config.errors import ReplyqError

FailureKind = Literal["transient", "quota", "permanent", "continuation", "gone"]


class NotFound(ReplyqError):
    """No record has this id."""


class Refused(ReplyqError):
    """The record's state does not allow this."""


class Forbidden(ReplyqError):
    """This sender is not served here."""


class OverLimit(ReplyqError):
    """Too many messages, too quickly."""


class StoreDown(ReplyqError):
    """The database cannot be reached, or cannot commit."""


class Failure(ReplyqError):
    """An attempt broke, for a reason that we can name.

    `cause` is a short code such as `model_unavailable`. `detail` is for the operator's timeline; it must
    hold no secret and no chat text.

    | kind | means |
    |---|---|
    | transient | may pass: retried on the ladder if the record proves that safe |
    | quota | the provider answered 429; `retry_after` is its wait, if it gave one |
    | permanent | trying again cannot help |
    | continuation | a planner's stage failed, or an external agent's turn was seen to end in an error |
    | gone | the frozen settings or the agent's thread no longer exist |

    Raised inside a write or a hand-over, it leaves that step's outcome unknown, unless `outcome` says that it
    provably never began (`unsent`) or was seen to end with its effects settled (`ended`).
    """

    def __init__(
        self,
        cause: str,
        detail: str = "",
        *,
        kind: FailureKind = "transient",
        retry_after: float | None = None,
        outcome: Literal["unknown", "unsent", "ended"] = "unknown",
    ) -> None:
        super().__init__(detail or cause)
        self.cause = cause
        self.detail = detail
        self.kind = kind
        self.retry_after = retry_after
        self.outcome = outcome


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an optional SDK, so that its absence names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        detail = f"{error.name} is not installed; install replyq with its extra: pip install '.[{extra}]'"
        raise Failure("missing_extra", detail, kind="permanent", outcome="unsent") from error
