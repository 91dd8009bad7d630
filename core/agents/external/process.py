"""An agent that is a child process: started for each turn, on a thread that it keeps on disk."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from config.agents.external import ProcessSettings
from core.agents.external import (
    CONTINUE,
    SETTLED,
    STOP_SECONDS,
    ExternalAgent,
    answer,
    paragraphs,
    record,
    wanted_shape,
)
from core.agents.external.session import Relay, Session, Setup, ThreadMissing
from core.agents.protocol import Brief, Json, Prompt, Suspended, Turn
from core.errors import Failure

S = TypeVar("S", bound=ProcessSettings)

HANDOVER, DEFAULTS = "handover", "defaults"
START_SECONDS = 60


class ProcessAgent(ExternalAgent[S]):
    @abstractmethod
    def start(self, setup: Setup, relay: Relay) -> AbstractAsyncContextManager[Session]:
        """Starts the process. Leaving the block ends it, with all that it started."""

    async def run(self, brief: Brief, turn: Turn) -> str:
        if (recorded := turn.recorded(HANDOVER)) is not None:
            return str(recorded["text"]) if isinstance(recorded, dict) else SETTLED
        self.require_same_access(brief)
        defaults = turn.recorded(DEFAULTS)
        setup = Setup(
            brief.frozen | (defaults if isinstance(defaults, dict) else {}),
            self._workspace(turn.conversation_id),
            paragraphs(brief.frozen["instructions"], brief.context),
            self.must_not_write(brief),
        )
        # Kept as "ID" until the thread is known to hold a message, then as "ID MARK", naming the latest one.
        known, _, latest = (turn.thread(self.name) or "").partition(" ")
        mark = _digest(turn.key(HANDOVER))
        async with self._opened(setup, known, replaceable=not latest) as (session, thread):
            if thread != known and session.keeps_threads:
                await turn.keep_thread(self.name, thread)
            if not session.chosen.items() <= setup.frozen.items():
                await record(turn, DEFAULTS, session.chosen)

            async def keep() -> None:
                nonlocal latest
                if latest != mark and session.keeps_threads:
                    await turn.keep_thread(self.name, f"{thread} {mark}")
                    latest = mark

            continues = turn.failures(HANDOVER) > 0 and self.heard_last(turn)
            prompt = _prompt(brief, continues=continues, with_history=not session.keeps_threads)
            result = await self.hand_over(
                HANDOVER, brief, turn, lambda: _converse(session, prompt, brief.schema, turn, keep)
            )
        return str(result["text"])

    def heard_last(self, turn: Turn) -> bool:
        """Whether the thread ends with this turn's task. No agent acknowledges durably, so it may not."""
        return (turn.thread(self.name) or "").endswith(f" {_digest(turn.key(HANDOVER))}")

    async def pin(self, frozen: Json) -> Json:
        if frozen.get("model") and frozen.get("effort", True):
            return frozen
        async with self._opened(Setup(frozen, self._workspace(""))) as (session, _):
            return frozen | session.chosen

    async def check(self) -> str:
        async with self._opened(Setup(self.freeze(), self._workspace(""))) as (session, _):
            model = session.chosen.get("model")
            return f"{session.about} starts and opens a thread" + (f" with {model}" if model else "")

    def home(self, given: Path | None) -> Path:
        """The folder of the agent's threads."""
        return _made(given or self.data_dir / "agents" / self.name)

    def _workspace(self, conversation: str) -> Path:
        if not self.settings.workspace:
            return _made(self.data_dir / "workspaces" / _digest(conversation))
        if not self.settings.workspace.is_dir():
            raise Failure("agent_start", f"agents.{self.name}.workspace is not a folder")
        return self.settings.workspace

    @cached_property
    def _slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.settings.processes)

    @asynccontextmanager
    async def _opened(
        self, setup: Setup, known: str = "", *, replaceable: bool = True
    ) -> AsyncIterator[tuple[Session, str]]:
        async with self._slots, AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(START_SECONDS):
                    session = await stack.enter_async_context(self.start(setup, Relay(self.approval)))
                    try:
                        thread = await session.open(known or None)
                    except ThreadMissing:
                        # Agents save a thread with its first message; one that never had any is no loss.
                        if not replaceable:
                            detail = f"{self.name} cannot resume its thread {known}; /new starts another"
                            raise Failure("thread_gone", detail, kind="gone") from None
                        thread = await session.open(None)
            except TimeoutError:
                raise Failure("agent_start", f"{self.name} was not ready in {START_SECONDS} s") from None
            yield session, thread


def _prompt(brief: Brief, *, continues: bool, with_history: bool) -> Prompt:
    shape = wanted_shape(brief.schema)
    if continues:
        return Prompt(paragraphs(brief.recovery, CONTINUE, shape))
    history = brief.history if with_history else ()
    earlier = [f"Earlier, the person said: {past.said}\nYou answered: {past.answered}" for past in history]
    return Prompt(paragraphs(*earlier, brief.recovery, brief.prompt.text, shape), brief.prompt.images)


async def _converse(
    session: Session, prompt: Prompt, schema: Json | None, turn: Turn, keep: Callable[[], Awaitable[None]]
) -> Json:
    relay = session.relay
    relay.show = turn.show

    async def attend() -> None:
        await relay.heard.wait()
        await keep()
        await relay.serve(turn)

    sending, attending = asyncio.create_task(session.send(prompt, schema)), asyncio.create_task(attend())
    try:
        try:
            await asyncio.wait([sending, attending], return_when=asyncio.FIRST_COMPLETED)
            if attending.done():
                attending.result()  # it ends only by raising, as when a stop arrives with an answer
        except (asyncio.CancelledError, Suspended):
            attending.cancel()
            if not await _interrupted(session, sending):
                raise
        sending.result()
    except Failure as failure:
        if failure.outcome == "ended":
            await keep()
            if relay.running:
                raise Failure(failure.cause, f"{failure.detail}, while one of its tools ran") from None
        raise
    finally:
        relay.close()
        for task in (sending, attending):
            task.cancel()
        await asyncio.gather(sending, attending, return_exceptions=True)
        for used in relay.usage:
            turn.count_usage(*used)
    await keep()
    return answer(relay.text)


async def _interrupted(session: Session, sending: "asyncio.Task[None]") -> bool:
    """Whether the turn was seen to end."""
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_SECONDS):
            if not sending.done():
                with suppress(Failure):  # the turn or the process has just ended by itself
                    await session.interrupt()
            await asyncio.wait([sending])
    return sending.done()


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:20]


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Failure("agent_start", f"cannot make {folder}: {error.strerror}") from None
    return folder
