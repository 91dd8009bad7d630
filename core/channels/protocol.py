"""What the engine needs from a chat platform.

A channel translates, and nothing else: it never retries a send, keeps no queue, and decides nothing about
access. All its methods run on one event loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from config.errors import ReplyqError

REPEAT_LABEL = "(possible repeat)"


@dataclass(frozen=True, slots=True)
class FileRef:
    """An attachment that has not been downloaded yet. It is stored, so `ref` must hold no credential."""

    ref: str
    name: str
    media_type: str
    size: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    chat: str
    thread: str = ""  # where the answer goes
    id: str  # unique in the chat, and the same in every redelivery
    sender: str
    sender_name: str = ""
    text: str  # without the mention of this bot; "/stop@thisbot" and "!stop" come as "/stop"
    group: bool = False
    addressed: bool = True  # in a group: it mentions the bot, replies to it, or is a command for it
    from_bot: bool = False  # another bot; this bot's own echoes are never reported
    quote: str = ""  # the text that it replies to
    files: tuple[FileRef, ...] = ()
    album: str = ""  # shared by messages that were sent as one
    unreadable: str = ""  # "encrypted" when the content cannot be seen at all


@dataclass(frozen=True, slots=True, kw_only=True)
class Edit:
    """A message's new text, in the same form as `Message.text`. It may equal the old one."""

    chat: str
    id: str
    sender: str
    text: str
    version: float  # rises with each edit, so that a late one cannot undo a newer one


@dataclass(frozen=True, slots=True, kw_only=True)
class Delete:
    chat: str
    id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Press:
    chat: str
    id: str  # of the press, not of the message that carries the button
    sender: str
    command: str  # the pressed `Button.command`


Event = Message | Edit | Delete | Press


@dataclass(frozen=True, slots=True)
class Button:
    """A shortcut for a command that the message's text also spells out. At most 64 bytes."""

    label: str
    command: str


# One message in the platform's own form, as JSON. Only the channel that made it looks inside.
Content = dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """One message to send."""

    key: str  # at most 25 letters, digits and dashes; the same on every try
    chat: str
    thread: str
    reply_to: str  # the id of the person's message, or ""; it may have been deleted since
    content: Content
    buttons: tuple[Button, ...] = ()
    group: bool = False
    notice: bool = False  # show which message it is about, even in a private chat
    repeat: bool = False  # show REPEAT_LABEL
    draft: bool = False  # the text is still growing


@dataclass(frozen=True, slots=True)
class Webhook:
    """A verified webhook call: what to commit, and the JSON to answer with after that."""

    events: Sequence[Event] = ()
    response: dict[str, Any] = field(default_factory=dict)


class Inbox(Protocol):
    """Where a listening channel puts what it receives."""

    async def cursors(self) -> dict[str, str]:
        """The positions that were last committed for this channel."""

    async def commit(self, events: Sequence[Event], cursors: Mapping[str, str] | None = None) -> None:
        """Returns once the events, in order, and then the cursors are durable. Acknowledge only after it."""


class ChannelError(ReplyqError):
    """A platform call failed. The message holds no secret and no chat text."""


class NotSent(ChannelError):
    """It provably had no effect, and may work later."""


class RateLimited(NotSent):
    def __init__(self, retry_after: float, *, whole_channel: bool = False) -> None:
        super().__init__(f"the platform asked to wait {retry_after:g} s")
        self.retry_after = retry_after
        self.whole_channel = whole_channel


class Ambiguous(ChannelError):
    """It may or may not have had its effect."""


class Rejected(ChannelError):
    """The platform refused it, and will again."""


class TooLarge(Rejected):
    """The file is over the limit."""


class CannotKnow(ChannelError):
    """The platform gives no way to look a message up."""


class Unverified(ChannelError):
    """A webhook call's secret or signature is wrong."""


class Malformed(ChannelError):
    """A webhook call's body is not what the platform sends."""


class Channel(ABC):
    """One bot on one platform. Making one does no I/O."""

    # For how many seconds a second send with the same key returns the first message instead of posting again.
    key_lifetime: float = 0
    # True: an answer streams into a real message (`send`, then `edit`). False: through `preview`.
    edits_drafts: bool = True
    draft_interval: float = 1.0
    max_draft_edits: int = 1000
    typing_interval: float = 4.0

    @abstractmethod
    async def check(self) -> str:
        """Tries the credentials, and returns who the bot is."""

    @abstractmethod
    async def listen(self, inbox: Inbox) -> None:
        """Catches up, then receives until cancelled. If it raises, it is called again after a pause.

        One gateway at a time runs it. In webhook mode it only catches up, or does nothing, and returns.
        """

    @abstractmethod
    async def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        """Verifies and parses a call; header names are lower case. Raises `Unverified` or `Malformed`."""

    @abstractmethod
    def render(self, markdown: str) -> list[Content]:
        """Splits Markdown into one or more messages that ping nobody and leave room for REPEAT_LABEL."""

    @abstractmethod
    async def send(self, part: Part) -> str:
        """Makes one try, and returns the id of the message."""

    @abstractmethod
    async def edit(self, message_id: str, part: Part) -> None:
        """Replaces a message's content and buttons. Safe to repeat."""

    async def find(self, part: Part, since: float) -> str | None:
        """The id of the message that was sent with this key after `since` (Unix time); None if none was."""
        raise CannotKnow("the platform has no way to look a message up")

    async def preview(self, part: Part) -> None:  # noqa: B027
        """Shows growing text in a way that leaves nothing behind."""

    async def typing(self, chat: str, thread: str, reply_to: str, on: bool) -> None:  # noqa: B027
        """Shows or ends the sign that an answer is on its way."""

    @abstractmethod
    async def download(self, file: FileRef, limit: int) -> bytes:
        """Raises `TooLarge` as soon as more than `limit` bytes are seen."""

    @abstractmethod
    async def close(self) -> None: ...
