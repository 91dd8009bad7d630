"""One stay of a request on this worker: its commits, and every way in which it can end."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn, TypeVar

import structlog

from core.agents.protocol import Suspended
from core.errors import Failure
from core.flow.claims import Answered, Claim, Exit, Fenced, Run
from core.flow.lease import WorkerLease
from core.flow.recovery import is_barred
from core.rules.steps import is_unknown
from core.store.committer import Committer
from core.store.ledger import Ledger
from core.store.records import Request

T = TypeVar("T")
Save = Callable[[Ledger, Request], object]

# How long an agent has to end its own work after a cancellation, before it is cancelled again.
WIND_DOWN_SECONDS = 15

log = structlog.get_logger()


class Attempt:
    def __init__(self, claim: Claim, run: Run, committer: Committer, lease: WorkerLease) -> None:
        self.run = run
        self.settings = claim.settings
        self.steps = {step.name: step for step in run.steps if step.run == run.request.run}
        self.exit: Exit | None = None
        self.leaving = False  # at the next step boundary
        self.poked = asyncio.Event()
        self._cancelled = False
        self._claim = claim
        self._committer = committer
        self._lease = lease
        self._unsaved: list[Save] = []
        self._writes: set[asyncio.Task[Any]] = set()
        self._agent: asyncio.Task[Answered] | None = None

    async def play(self, work: Callable[[], Coroutine[Any, Any, Answered]]) -> Exit:
        """Runs the agent until it answers, fails or is halted, and then waits out any write in flight."""
        loop = asyncio.get_running_loop()
        self._agent = agent = loop.create_task(work())
        overdue = Failure(
            "turn_timeout", f"the turn took over {self.settings.worker.turn_timeout:g} s", kind="permanent"
        )
        deadline = loop.call_later(self.settings.worker.turn_timeout, self.halt, overdue)
        try:
            answered = await agent
            self.exit = self.exit or answered
        except (Exception, BaseExceptionGroup, Suspended, asyncio.CancelledError) as error:
            self.exit = self.exit or self.as_failure(error)
        deadline.cancel()
        if self._writes:
            await asyncio.wait(self._writes)
        in_doubt = any(map(is_unknown, self.steps.values())) and not isinstance(self.exit, Failure)
        return "doubt" if in_doubt else self.exit

    def as_failure(self, error: BaseException) -> Failure:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, Failure):
            return error
        log.error("agent_crashed", request_id=self.run.request.id, exc_info=error)
        return Failure("internal_error", type(error).__name__)

    def halt(self, exit: Exit) -> None:
        """Ends the attempt from outside. A tool's write runs on to its result."""
        self.exit = self.exit or exit
        if self._agent and not self._cancelled:
            self._cancelled = self._agent.cancel()
            asyncio.get_running_loop().call_later(WIND_DOWN_SECONDS, self._agent.cancel)

    def abandon(self) -> None:
        """The process is about to end, so not even a write is waited for."""
        self.halt("left")
        for write in self._writes:
            write.cancel()

    def leave(self, exit: Exit) -> NoReturn:
        """Ends the attempt from inside a step, in a way that the agent cannot catch by mistake."""
        self.exit = self.exit or exit
        raise Suspended

    def protect(self, write: Coroutine[Any, Any, T]) -> Awaitable[T]:
        task = asyncio.create_task(write)
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # nobody may be waiting now
        return asyncio.shield(task)

    def save_later(self, save: Save) -> None:
        self._unsaved.append(save)

    def commit(self, then: Callable[[Ledger, Request], T]) -> asyncio.Future[T]:
        """Saves what is unsaved and runs `then`, if the claim still holds. Cancelling does not undo it."""
        saves, self._unsaved = self._unsaved, []

        def apply(ledger: Ledger) -> T:
            request = self._claim.current(ledger)
            if request.id != self.run.request.id:
                raise Fenced("the attempt is over")
            for save in saves:
                save(ledger, request)
            return then(ledger, request)

        return self._committer.change(self._claim.conversation_id, apply)

    async def checkpoint(self, then: Save | None = None, *, effect: bool = False) -> None:
        """Commits, and leaves if a person or the registry now bars the run.

        Before an `effect`, an edit bars it too, and this returns only while the claim is certainly held.
        """

        def check(ledger: Ledger, request: Request) -> bool:
            barred = is_barred(ledger, self.settings, request, by_edit=effect)
            if then and not barred:
                then(ledger, request)
            return barred

        if await self.commit_or_leave(check, certain=effect):
            self.leave("left")

    async def commit_or_leave(self, then: Callable[[Ledger, Request], T], *, certain: bool = False) -> T:
        try:
            return await (self.commit_surely(then) if certain else self.commit(then))
        except Fenced:
            self.leave("left")

    async def commit_surely(self, then: Callable[[Ledger, Request], T]) -> T:
        """For just before an outside call: commits, and returns only while the claim is certainly held."""
        checked_at = time.monotonic()
        result = await self.commit(then)
        while not self._lease.unbroken_since(checked_at):
            await self._lease.renewed()
            checked_at = time.monotonic()
            await self.commit(lambda ledger, request: None)
        return result

    async def poke(self) -> None:
        """Somebody has changed the request: a stop, an edit, or the answer to a live question."""

        def look(ledger: Ledger, request: Request) -> bool:
            ledger.conversation.nudged = False
            return is_barred(ledger, self.settings, request, by_edit=request.state != "running")

        try:
            barred = await self.commit(look)
        except Fenced:
            barred = True
        if barred:
            self.halt("left")
        self.poked.set()
