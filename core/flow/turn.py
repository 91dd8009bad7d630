"""The record that an agent works against: `core.agents.protocol.Turn`, on the store."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from core import tracing
from core.agents.protocol import Action, Answer, Json, Prompt, Question, Settled
from core.errors import Failure
from core.flow import merging, scheduling, spending
from core.flow.attempt import Attempt, Save
from core.flow.claims import Asked, ask
from core.flow.presence import Presence
from core.flow.recovery import regain
from core.rules.steps import StepState, is_unknown
from core.store import spend, steps
from core.store.database import Database, outwait
from core.store.ledger import Ledger
from core.store.records import Request, Step
from core.text import digest, storable

Call = Callable[[], Awaitable[Json]]


@dataclass
class Progress:
    """What a turn and its stages share."""

    replayed: int = 0  # the latest journal entry among the steps that have come back from the record
    steered: list[str] = field(default_factory=list)
    one_question: asyncio.Lock = field(default_factory=asyncio.Lock)
    threads: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RecordedTurn:
    attempt: Attempt
    database: Database
    presence: Presence
    progress: Progress = field(default_factory=Progress)
    prefix: str = ""
    quiet: bool = False

    @property
    def request_id(self) -> str:
        return self.attempt.run.request.id

    @property
    def conversation_id(self) -> str:
        return self.attempt.run.conversation.id

    @property
    def sender(self) -> str:
        return self.attempt.run.request.sender

    @property
    def scheduled(self) -> bool:
        return not self.attempt.run.request.message_id

    @property
    def streaming(self) -> bool:
        return self.presence.streaming and not self.quiet

    def stage(self, name: str, *, quiet: bool = True) -> "RecordedTurn":
        return replace(self, prefix=f"{self.prefix}{name}/", quiet=self.quiet or quiet)

    # Steps

    def recorded(self, name: str) -> Json | Settled | None:
        step = self.attempt.steps.get(self._full(name))
        if step is None or step.state not in ("done", "settled"):
            return None
        self.progress.replayed = max(self.progress.replayed, step.seq)
        return Settled() if step.state == "settled" else step.result

    def failures(self, name: str) -> int:
        earlier = (step for step in self.attempt.run.steps if step.run == self.attempt.run.request.run)
        return sum(step.failures + (step.state == "begun") for step in earlier if step.name == self._full(name))

    def key(self, name: str) -> str:
        return digest(self.request_id, str(self.attempt.run.request.run), self._full(name))

    async def step(
        self, name: str, action: Action, call: Call, *, last: Callable[[Json], bool] | None = None
    ) -> Json | Settled:
        if (result := self.recorded(name)) is not None:
            return result
        attempt, known = self.attempt, self.attempt.steps.get(self._full(name))
        if attempt.exit or attempt.leaving or (known and is_unknown(known)):
            attempt.leave("left")
        if action.kind in ("model", "handover"):
            await spending.check_caps(self.database, attempt.settings, attempt.run)
        step = self._new_step(name, action, self.failures(name))
        if action.effect == "read" and action.kind != "handover":
            result = await self._call(step, call)
        elif action.kind == "handover":
            result = await self._call_with_intent(step, call)
        else:
            result = await attempt.protect(self._call_with_intent(step, call))
        if not (last and last(result)):
            await attempt.checkpoint()
        return result

    async def _call_with_intent(self, step: Step, call: Call) -> Json:
        attempt, new = self.attempt, step.name not in self.attempt.steps
        intent = asyncio.ensure_future(attempt.checkpoint(partial(steps.save, step=step, new=new), effect=True))
        try:
            await asyncio.shield(intent)
        except asyncio.CancelledError:
            await intent
            attempt.steps[step.name] = step
            self._keep(replace(step, state="unsent"))
            raise
        attempt.steps[step.name] = step
        if attempt.exit:
            self._keep(replace(step, state="unsent"))
            attempt.leave("left")
        return await self._call(step, call)

    async def _call(self, step: Step, call: Call) -> Json:
        limit = None if step.kind in ("stage", "handover") else self.attempt.settings.worker.step_timeout
        began = time.monotonic()
        try:
            async with asyncio.timeout(limit):
                with tracing.span(step.kind, label=step.label, effect=step.effect):
                    result = await call()
        except TimeoutError:
            raise self._failed(step, Failure("step_timeout", f"{step.label} gave no result in time")) from None
        except Failure as failure:
            raise self._failed(step, failure) from None
        except Exception as error:
            if is_unknown(step):
                self.attempt.leave(self.attempt.as_failure(error))
            raise
        seconds = round(time.monotonic() - began, 3)
        self._keep(replace(step, state="done", result=result), seconds=seconds, error=result.get("error"))
        return result

    def _failed(self, step: Step, failure: Failure) -> Failure:
        in_flight = step.effect != "read" or step.kind == "handover"
        if in_flight and failure.outcome == "unknown":
            if is_unknown(step):
                self.attempt.leave(failure)
            return failure
        state: StepState = "ended" if in_flight and failure.outcome == "ended" else "unsent"
        self._keep(replace(step, state=state, failures=step.failures + 1), cause=failure.cause)
        return failure

    def _new_step(self, name: str, action: Action, failures: int = 0) -> Step:
        request = self.attempt.run.request
        facts = storable(action.label), action.effect, action.kind, action.approvers, action.arguments
        return Step(request.id, request.run, self._full(name), *facts, "begun", failures=failures)

    def _keep(self, step: Step, **remarks: Any) -> None:
        """From here on the step is saved with the next commit, whatever is cancelled."""
        self.attempt.save_later(
            partial(steps.save, step=step, new=step.name not in self.attempt.steps, **remarks)
        )
        self.attempt.steps[step.name] = step

    def _full(self, name: str) -> str:
        return storable(self.prefix + name)

    # The person

    async def ask(self, name: str, question: Question) -> Answer:
        asked = Asked(self._full(name), question)
        result = self.recorded(name)
        if isinstance(result, dict):
            return Answer(**result)
        if not question.live:
            self.attempt.leave(asked)
        async with self.progress.one_question:
            try:
                return await self._ask_live(asked)
            except asyncio.CancelledError:
                if self.attempt.exit is None:  # the agent no longer wants to know
                    await self._save(regain)
                raise

    async def _ask_live(self, asked: Asked) -> Answer:
        attempt = self.attempt

        def put(ledger: Ledger, request: Request) -> None:
            regain(ledger, request)
            ask(ledger, attempt.settings, request, asked)

        def collect(ledger: Ledger, request: Request) -> Answer | None:
            if request.state == "asking" and ledger.due_at(request) > ledger.now:
                return None
            regain(ledger, request, "ask_expired")
            results = (
                step.result
                for step in steps.of(ledger, request)
                if (step.run, step.name) == (request.run, asked.step)
            )
            return Answer(**next(results, None) or {"approved": False})

        await attempt.checkpoint(put, effect=True)
        while (answer := await attempt.commit_or_leave(collect)) is None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(attempt.poked.wait(), 1)
            attempt.poked.clear()
        await attempt.checkpoint(effect=True)
        return answer

    async def steering(self, name: str) -> list[Prompt]:
        attempt, step = self.attempt, self._new_step(f"{name}:steering", Action("new messages"))
        channel = attempt.settings.channels.get(attempt.run.conversation.channel)

        def absorb(ledger: Ledger, request: Request) -> Json:
            result = {"texts": merging.absorb_backlog(ledger, request, step.name)}
            if result["texts"]:
                steps.save(ledger, request, replace(step, state="done", result=result), new=True)
            return result

        result = self.recorded(f"{name}:steering")
        # While later steps are still to be replayed, this point is in the past, and nothing can join there.
        replaying = any(
            known.seq > self.progress.replayed for known in attempt.steps.values() if known.result is not None
        )
        if result is None and channel and channel.busy == "steer" and not replaying:
            result = await attempt.commit_or_leave(absorb)
        texts = result["texts"] if isinstance(result, dict) else []
        self.progress.steered += texts
        return [Prompt(text) for text in texts]

    def show(self, text: str) -> None:
        if self.streaming:
            self.presence.show(text)

    # Everything else that is kept

    def note(self, what: str) -> None:
        self.attempt.save_later(lambda ledger, request: ledger.record(request, "note", text=what))

    def count_usage(self, model: str, input_tokens: int, output_tokens: int) -> None:
        if input_tokens or output_tokens:
            usage = spending.priced(self.attempt.settings, model, input_tokens, output_tokens)
            self.attempt.save_later(partial(spend.add, usage=usage))

    def thread(self, agent: str) -> str | None:
        run = self.attempt.run
        thread, made_by = run.conversation.threads.get(agent, (None, ""))
        return self.progress.threads.get(agent) or (thread if run.sees(made_by) else None)

    async def keep_thread(self, agent: str, thread: str) -> None:
        def keep(ledger: Ledger, request: Request) -> None:
            ledger.conversation.threads = ledger.conversation.threads | {agent: [thread, request.id]}

        self.progress.threads[agent] = thread
        await self._save(keep)

    async def keep_output(self, name: str, data: bytes) -> str:
        await self._save(partial(steps.keep_blob, blob_id=self.key(name), data=data))
        return self.key(name)

    async def read_output(self, output_id: str, offset: int, length: int) -> bytes | None:
        place = self.conversation_id, self.sender, storable(output_id), offset, length
        return await outwait(partial(self.database.aread, steps.read_blob, *place))

    async def schedule(self, name: str, wish: Json) -> Json:
        settings = self.attempt.settings
        return await self.attempt.commit_or_leave(
            partial(scheduling.for_agent, settings=settings, key=self.key(name), wish=wish)
        )

    async def _save(self, save: Save) -> None:
        await self.attempt.commit_or_leave(save)
