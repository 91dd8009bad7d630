"""The rows of the queue. Times are Unix seconds on the database's clock.

Changes are found by comparing a row with what was loaded, so replace a list or a dict; never edit one in place.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from core.rules.states import State
from core.rules.steps import Approvers, Effect, StepKind, StepState
from core.store.schema import Key
from core.text import digest

Json = dict[str, Any]


@dataclass
class Conversation:
    """The unit of order. Its row is the lock on everything that belongs to it."""

    id: Key
    channel: str
    chat: str
    thread: str
    is_group: bool = False
    last_id: str = ""  # ids rise within a conversation, so their order is commit order

    # Turns: who holds the claim, or when somebody should take it.
    live: int = 0
    worker: str | None = None
    epoch: int = 0
    current: str | None = None  # the request that the worker is on
    nudged: bool = False  # the worker must look at it now
    due_at: float | None = None
    rung_at: float | None = None
    queue: str | None = None
    waiting_id: str | None = None

    # Sends have a claim of their own, so that a notice never waits for a turn.
    unsent: int = 0
    courier: str | None = None
    send_epoch: int = 0
    send_at: float | None = None

    turns: int = 0
    fresh_after: str = ""  # requests after this id do not see those before it
    threads: dict[str, list[str]] = field(default_factory=dict)  # agent: [its thread, the request that made it]
    bot_turns: int = 0  # in a row
    refused: str | None = None  # the sender who was last told about a limit
    refused_at: float | None = None

    def same_side(self, one: str, other: str) -> bool:
        """Whether two requests are on the same side of the last /new."""
        return (one > self.fresh_after) == (other > self.fresh_after)

    @classmethod
    def of(cls, channel: str, chat: str, thread: str = "", is_group: bool = False) -> "Conversation":
        return cls(digest(channel, chat, thread), channel, chat, thread, is_group)


class Joined(TypedDict):
    """Another message that is answered as part of a request."""

    id: str
    text: str
    files: list[Json]
    quote: str
    step: NotRequired[str]  # the step at which it steered the running turn
    done: NotRequired[list[str]]  # the writes that it had made when it was interrupted


class Awaiting(TypedDict):
    """What a person must decide. The ticket names this one occasion."""

    ticket: str
    kind: Literal["approval", "question", "unknown_effect", "hold"]
    step: str
    label: str
    arguments: Json
    approvers: Approvers
    text: str


class Draft(TypedDict):
    """The message that an answer streams into. Without an id, it may or may not exist."""

    key: str
    at: float
    id: str | None
    edits: int


@dataclass
class Request:
    """One message and its answer. Once pruned, what remains of the row is the transcript."""

    id: Key
    conversation_id: Key
    created_at: float
    message_id: str
    sender: str
    sender_name: str
    text: str
    project: str
    agent: str
    queue: str
    tools: list[str]
    wished_agent: str | None = None
    quote: str = ""
    files: list[Json] | None = None
    album: str = ""
    joined: list[Joined] | None = None
    stream: bool = False
    trace: str | None = None

    state: State = "queued"
    reason: str | None = None
    entries: int = 0
    attempts: int = 0
    budget: str | None = "first"  # pays for the next attempt; None if the present one goes on
    due_at: float | None = None
    hurried: bool = False
    hurry_after: float = 0
    stop: str | None = None
    new_text: str | None = None  # an edit that came after the run began
    merged_into: str | None = None
    run: int = 0  # rises when it starts afresh, and then its old steps are not replayed
    frozen: Json | None = None
    awaiting: Awaiting | None = None
    draft: Draft | None = None
    partial: str | None = None

    heard: str | None = None  # the text as the agent got it, if that differs: later turns see this
    reply: str | None = None
    turn: int | None = None  # its place in the transcript
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    ended_at: float | None = None

    size: int = 0  # bytes written to its runtime record
    risky: bool = False  # it ran a write, or was held
    disposed_at: float | None = None


@dataclass
class Entry:
    """A line of a request's journal. Never rewritten."""

    request_id: Key
    seq: int
    at: float
    kind: str
    data: Json


@dataclass
class Step:
    request_id: Key
    run: int
    name: Key
    label: str
    effect: Effect
    kind: StepKind
    approvers: Approvers
    arguments: Json
    state: StepState
    result: Json | None = None
    failures: int = 0
    seq: int = 0  # of the journal entry that last spoke of it


@dataclass
class Outgoing:
    """A reply or a notice, on its way to a chat."""

    id: Key
    conversation_id: Key
    request_id: Key | None
    kind: Literal["reply", "notice"]
    text: str
    reply_to: str
    queued_at: float
    due_at: float
    trace: str | None = None
    buttons: list[list[str]] | None = None
    draft: Draft | None = None
    state: Literal["pending", "sending", "sent", "failed"] = "pending"
    parts: int | None = None  # how many, once the first of several is out; the rest are `OutgoingPart`s
    sent_parts: int = 0
    tries: int = 0
    tried_at: float | None = None
    doubt_since: float | None = None  # the present part may have arrived
    error: str | None = None
    ended_at: float | None = None


@dataclass
class OutgoingPart:
    """A later part of a long message, as the platform will get it."""

    outgoing_id: Key
    number: int
    content: Json


@dataclass
class Receipt:
    """The dedup key of a message. Without a conversation: an edit or a delete that came before the message."""

    id: Key
    at: float
    sender: str | None
    conversation_id: Key | None = None
    request_id: Key | None = None
    part_id: str | None = None  # its `Joined.id`, if it is an album's further item
    text: str | None = None
    version: float = 0
    deleted: bool = False


@dataclass
class Spend:
    """A sender's usage on one UTC day. Added to, never set."""

    day: int
    project: Key
    channel: Key
    sender: Key
    input_tokens: int
    output_tokens: int
    cost: float


@dataclass
class Tally:
    """A counter for metrics and charts. Slot 0 is the total of all time."""

    slot: int
    name: Key
    value: float


@dataclass
class Blob:
    """A downloaded file or a step's large output."""

    id: Key
    request_id: Key
    data: bytes


@dataclass
class Lease:
    """A sign of life that expires: of a worker, a channel's receiver, beat, or a periodic job."""

    id: Key
    role: str
    holder: str
    expires_at: float
    detail: Json
    last_commit: int = 0


@dataclass
class Cursor:
    channel: Key
    name: Key
    value: str


@dataclass
class Pause:
    """A platform's request to wait. The chat "" stands for the whole channel."""

    channel: Key
    chat: Key
    until: float


@dataclass
class Person:
    channel: Key
    sender: Key
    name: str
    state: Literal["pending", "paired", "revoked"]
    code: str | None
    at: float


@dataclass
class StoredProject:
    name: Key
    position: int
    document: Json


@dataclass
class Revisions:
    """One row. Each number rises with every change of its subject, so that processes can cache it."""

    id: int = 1
    registry: int = 0
    access: int = 0
    lessons: int = 0
