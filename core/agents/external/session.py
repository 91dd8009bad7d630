"""One run of an agent's process, and the line from it to the chat."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from core.agents.protocol import Action, Answer, Json, Prompt, Question, Turn

REFUSED = Answer(approved=False)
NOT_APPROVED = "That was not approved, and the agent stopped there."


class ThreadMissing(Exception):
    """The agent cannot resume the thread."""


@dataclass(frozen=True, slots=True)
class Setup:
    frozen: Json
    workspace: Path
    instructions: str = ""
    read_only: bool = True  # nothing may be changed, not even with a person's approval


class Relay:
    """Takes what an SDK's callbacks hear to the turn. Those run in tasks that would swallow its exceptions."""

    def __init__(self, approval: Callable[[str, Json], Action]) -> None:
        self.heard = asyncio.Event()  # the thread is known to hold the message
        self.text = ""  # the agent's latest message; earlier ones only tell what it is about to do
        self.running: set[str] = set()  # the calls that may be changing something
        self.usage: list[tuple[str, int, int]] = []  # model, input tokens, output tokens
        self.show: Callable[[str], None] = lambda text: None
        self._approval = approval
        self._message: object = None
        self._questions: asyncio.Queue[tuple[Question, asyncio.Future[Answer]]] = asyncio.Queue()
        self._closed: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

    @property
    def closed(self) -> bool:
        return self._closed.done()

    def say(self, message: object, text: str, *, whole: bool = False) -> None:
        """Adds to a message of the agent's, or begins the next."""
        self.heard.set()
        if text:
            self.text = self.text + text if message == self._message and not whole else text
            self._message = message
            self.show(self.text)

    async def approve(self, label: str, arguments: Json) -> bool:
        shown = {name: value for name, value in arguments.items() if value not in (None, "", [])}
        approved = (await self._put(Question(action=self._approval(label, shown), live=True))).approved
        if not approved:  # some agents end their turn here without a word
            self.text, self._message = NOT_APPROVED, None
        return approved

    async def inquire(self, text: str) -> str:
        """The person's answer; empty if none came."""
        return (await self._put(Question(text, live=True))).text

    async def serve(self, turn: Turn) -> None:
        """Asks the questions, one at a time, until cancelled."""
        while True:
            question, reply = await self._questions.get()
            # Never the name of an earlier try's question: its approval was for another action.
            reply.set_result(await turn.ask(f"ask-{token_hex(6)}", question))

    def close(self) -> None:
        """Refuses every open and later question."""
        if not self.closed:
            self._closed.set_result(REFUSED)

    async def _put(self, question: Question) -> Answer:
        self.heard.set()
        reply: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._questions.put_nowait((question, reply))
        await asyncio.wait([reply, self._closed], return_when=asyncio.FIRST_COMPLETED)
        return REFUSED if self.closed else reply.result()


class Session(ABC):
    """A started process, good for one turn on one thread."""

    about = ""  # its name and version
    keeps_threads = True

    def __init__(self, setup: Setup, relay: Relay) -> None:
        self.setup = setup
        self.relay = relay
        self.chosen: Json = {}  # the model and effort in use, once a thread is open

    @abstractmethod
    async def open(self, thread: str | None) -> str:
        """Resumes the thread, or starts one, and returns its id. Raises `ThreadMissing`."""

    @abstractmethod
    async def send(self, prompt: Prompt, schema: Json | None) -> None:
        """Runs a turn to its end. What the agent says goes to the relay."""

    @abstractmethod
    async def interrupt(self) -> None:
        """Makes `send` end soon."""
