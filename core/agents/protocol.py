"""What the engine needs from an agent, and what an agent gets from the engine.

An agent's `run` is replayed from the top on every attempt, possibly on another worker. Whatever it did inside
`turn.step` comes back from the record instead of running again, so `run` must choose its steps' names from its
input and from earlier steps' results alone. All methods run on the worker's one event loop: never block it.

A stop or a deadline arrives as `asyncio.CancelledError`. `turn.step` and `turn.ask` raise `Suspended` when the
turn must leave the worker. Let both pass, and raise `core.errors.Failure` for everything that goes wrong.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from core.errors import Failure
from core.rules.steps import Approvers, Effect

Json = dict[str, Any]
T = TypeVar("T")

LONGEST_ANSWER = 1_000_000


def refuse_too_long(characters: int) -> None:
    if characters > LONGEST_ANSWER:
        raise Failure("answer_too_long", f"over {LONGEST_ANSWER} characters", kind="permanent")


class Suspended(BaseException):
    """The turn leaves this worker: to await a person, for a hand-over, or because it may not go on."""


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Prompt:
    """A person's message, ready for an agent: the speaker, the quote and documents are part of the text."""

    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class Exchange:
    said: str
    answered: str


@dataclass(frozen=True, slots=True)
class Brief:
    """What an agent is to work on."""

    prompt: Prompt
    frozen: Json  # what `Agent.freeze` returned when the run began
    history: Sequence[Exchange] = ()  # oldest first
    context: str = ""  # the project's goals and lessons; goes after the agent's instructions
    recovery: str = ""  # what the person was told and what is done; empty unless something went wrong
    tools: tuple[str, ...] = ()  # the tool servers in scope
    schema: Json | None = None  # if set, the answer should be JSON of this schema; the caller validates it
    read_only: bool = False  # if set, nothing may be changed, whatever the agent's settings allow


@dataclass(frozen=True, slots=True)
class Action:
    """What a step does, as people and the timeline see it."""

    label: str  # "send_invoice", "openai:gpt-test"
    effect: Effect = "read"
    kind: Literal["model", "tool", "handover", "stage", "other"] = "other"
    arguments: Json = field(default_factory=dict)
    approvers: Approvers = "sender"  # who may approve it, or settle it if its outcome is unknown


@dataclass(frozen=True, slots=True)
class Settled:
    """The result of a write whose outcome was unknown until a person said `done`: it happened."""


@dataclass(frozen=True, slots=True)
class Question:
    text: str = ""  # Markdown for the person
    # For an approval: shown with its arguments, and answered by /approve or /deny.
    # Without it the question is open, and the asker's next message answers it.
    action: Action | None = None
    # The agent's process waits for the answer: the claim is kept, the wait is short, and a restart voids it.
    live: bool = False


@dataclass(frozen=True, slots=True)
class Answer:
    approved: bool  # False after /deny, and when a live question expired
    text: str = ""


class Turn(Protocol):
    """The record of one request's run."""

    @property
    def request_id(self) -> str: ...

    @property
    def conversation_id(self) -> str: ...

    @property
    def sender(self) -> str: ...

    @property
    def scheduled(self) -> bool:
        """Whether a schedule sent the message, and not a person."""

    @property
    def streaming(self) -> bool:
        """Whether anyone sees what is passed to `show`."""

    async def step(
        self,
        name: str,
        action: Action,
        call: Callable[[], Awaitable[Json]],
        *,
        last: Callable[[Json], bool] | None = None,
    ) -> Json | Settled:
        """Returns the step's recorded result, or runs `call` and commits what it returns.

        A write or a hand-over commits its intent first, which rechecks stop, edit and scope. A tool's write is
        never cancelled by a stop. A hand-over is: its `call` should then end the external turn, and raise
        `Failure(outcome="ended")` if it saw that happen. Only a write can return `Settled`.

        If `last(result)` is true, `run` is about to return, and the result shares the answer's commit.
        A result with the key `error` (a short code) counts as a failed call on the timeline and for lessons.
        Reads may run together, and may hold other steps if their kind is `stage`, which has no step deadline.
        """

    def recorded(self, name: str) -> Json | Settled | None:
        """The step's result if it has one."""

    def failures(self, name: str) -> int:
        """How often the step has begun and then failed, or been cut off, in earlier attempts."""

    def key(self, name: str) -> str:
        """An idempotency key for the step: the same on every attempt, and different from every other's."""

    async def ask(self, name: str, question: Question) -> Answer:
        """Returns the recorded answer. With none yet, asks the person, and suspends the turn unless `live`."""

    async def steering(self, name: str) -> list[Prompt]:
        """Messages that have joined the running turn. Replays the same; costs nothing if there are none."""

    def show(self, text: str) -> None:
        """The answer so far, whole. The engine paces what reaches the chat."""

    def note(self, what: str) -> None:
        """Adds a line, free of chat text and secrets, to the timeline with the next commit."""

    def count_usage(self, model: str, input_tokens: int, output_tokens: int) -> None:
        """Call inside the step that used them; they are saved with the next commit."""

    def thread(self, agent: str) -> str | None:
        """The id of the agent's own thread for this conversation."""

    async def keep_thread(self, agent: str, thread: str) -> None: ...

    async def keep_output(self, name: str, data: bytes) -> str:
        """Stores a step's large output, and returns its id."""

    async def read_output(self, output_id: str, offset: int, length: int) -> bytes | None:
        """Part of a stored output; None unless this sender has one with that id in this conversation."""

    async def schedule(self, name: str, wish: Json) -> Json:
        """Adds, lists or cancels the sender's scheduled messages in this conversation. Safe to repeat."""

    def stage(self, name: str, *, quiet: bool = True) -> "Turn":
        """The same turn for another agent, with `name` before its steps' names. Quiet ones show nothing."""


class Agent(ABC):
    """One `[agents.NAME]`. Making one does no I/O. It serves many turns at once."""

    @abstractmethod
    def freeze(self) -> Json:
        """The settings that a run must keep to its end, with defaults filled in. Stored, so no secrets."""

    @abstractmethod
    async def run(self, brief: Brief, turn: Turn) -> str:
        """Returns the answer as Markdown."""

    @abstractmethod
    async def check(self) -> str:
        """Really tries the agent, as cheaply as it can, and says what it found. Raises `Failure`."""

    async def close(self) -> None:  # noqa: B027
        """Ends its connections and processes."""
