"""What a worker does when it is rung. All turns of a process share one event loop and one committer."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection
from functools import partial

import structlog

from config.settings import Settings
from core import tracing
from core.agents import Agents
from core.agents.protocol import refuse_too_long
from core.channels import Channels
from core.errors import Failure, NotFound, StoreDown
from core.flow import learning, recovery
from core.flow.attempt import Attempt
from core.flow.claims import Answered, Claim, Fenced, Next, Run
from core.flow.delivery import Courier, Parcel
from core.flow.lease import WorkerLease
from core.flow.preparation import prepare
from core.flow.presence import Presence
from core.flow.turn import RecordedTurn
from core.store import due
from core.store.committer import Bell, Committer
from core.store.database import Database
from core.store.ledger import Ledger, Ring
from core.store.records import Request
from core.text import storable

# A busy conversation goes to the back of the queue after this much, so that it starves nobody.
TURNS_IN_A_ROW = 16
SECONDS_IN_A_ROW = 1
SLOT_SECONDS = 0.3
WATCH_SECONDS = 0.2
LAST_COMMIT_SECONDS = 4

log = structlog.get_logger()


class Worker:
    def __init__(self, settings: Settings, database: Database, bell: Bell, queues: Collection[str]) -> None:
        self.settings = settings
        self.database = database
        self.bell = bell
        self.agents = Agents(settings)
        self.channels = Channels(settings)
        for name, agent in settings.agents.items():
            if agent.queue in queues:
                self.agents[name].freeze()  # a missing extra or key shows now, not in a chat
        self.lease = WorkerLease(database, settings.worker.lease, {"queues": sorted(queues)})
        self.committer = Committer(database, bell, self.lease.name)
        self._courier = Courier(settings, self.channels, self.committer, self.lease)
        self._attempts: dict[str, Attempt] = {}
        self._slots = asyncio.Semaphore(settings.worker.concurrency)
        self._rung = 0  # conversations that have a slot, or wait for one
        self.on_room: Callable[[], None] = lambda: None
        self._draining = False
        self._suspects = asyncio.Lock()

    @property
    def has_room(self) -> bool:
        return self._rung < self.settings.worker.concurrency

    async def answer(self, queue: str, conversation_ids: list[str], waiting_id: str | None = None) -> None:
        self._rung += len(conversation_ids)
        self.on_room()
        turns = (self._answer_in_a_slot(queue, key, waiting_id) for key in conversation_ids)
        await asyncio.gather(*turns)

    async def _answer_in_a_slot(self, queue: str, conversation_id: str, waiting_id: str | None) -> None:
        try:
            if await self._take_slot():
                try:
                    await self._answer(queue, conversation_id)
                finally:
                    self._slots.release()
            else:
                self.bell([Ring.for_turn(conversation_id, queue, waiting_id)])
        except Exception:
            log.exception("turn_crashed", conversation_id=conversation_id)
        finally:
            self._rung -= 1
            self.on_room()

    async def _take_slot(self) -> bool:
        """A ring can name more than there is room for. What does not fit soon is rung again, for any worker."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SLOT_SECONDS if self._slots.locked() else None):
                return await self._slots.acquire()
        return False

    async def _answer(self, queue: str, conversation_id: str) -> None:
        """Claims the conversation and answers what is due in it, unless somebody else is at it."""
        if self._draining:
            return
        claim = Claim(self.agents, self.lease.name, conversation_id, queue)
        with contextlib.suppress(NotFound):
            claim.epoch, following = await self.committer.change(conversation_id, claim.take)
            try:
                await self._drain(claim, following)
            except Fenced:
                log.warning("claim_lost", conversation_id=conversation_id)
            except Exception:
                # The heartbeat would keep this claim alive with nobody working under it.
                await self.committer.change(conversation_id, partial(self._give_up, claim=claim))
                raise

    async def _drain(self, claim: Claim, following: Next) -> None:
        turns, yield_at = 0, time.monotonic() + SECONDS_IN_A_ROW

        def proceed(ledger: Ledger) -> Next:
            more = turns < TURNS_IN_A_ROW and time.monotonic() < yield_at and not self._draining
            return claim.proceed(ledger, more=more)

        while following:
            turns += 1
            if isinstance(following, Run):
                following = await self._play(claim, following, proceed)
                continue
            # If one of these kills the worker again, it takes no other suspect's last attempt with it.
            async with self._suspects:
                begin = partial(claim.proceed, more=not self._draining, alone=True)
                following = await self.committer.change(claim.conversation_id, begin)
                if isinstance(following, Run):
                    following = await self._play(claim, following, proceed)

    async def _play(self, claim: Claim, run: Run, proceed: Callable[[Ledger], Next]) -> Next:
        attempt = self._attempts[claim.conversation_id] = Attempt(claim, run, self.committer, self.lease)
        attempt.leaving = self._draining
        presence = Presence(attempt, self.channels.get(run.conversation.channel))
        try:
            with tracing.span("turn", run.request.trace, request_id=run.request.id, agent=run.request.agent):
                exit = await attempt.play(
                    partial(self._run_agent, RecordedTurn(attempt, self.database, presence))
                )
            await presence.end()
        finally:
            if self._attempts.get(claim.conversation_id) is attempt:
                del self._attempts[claim.conversation_id]

        def conclude(ledger: Ledger, request: Request) -> tuple[Parcel | None, Next]:
            claim.conclude(ledger, request, run, exit)
            learning.observe(ledger, self.settings, request, list(attempt.steps.values()))
            return self._courier.pick_up(ledger), proceed(ledger)

        parcel, following = await attempt.commit(conclude)
        if parcel:  # it goes out while the next turn runs
            self._courier.dispatch(claim.conversation_id, parcel)
        return following

    async def _run_agent(self, turn: RecordedTurn) -> Answered:
        run = turn.attempt.run
        brief = await prepare(turn, self.channels.get(run.conversation.channel))
        text = storable(await self.agents[run.request.agent].run(brief, turn))
        if not text.strip():
            raise Failure("empty_answer", kind="permanent")
        refuse_too_long(len(text))
        return Answered(text, "\n\n".join([brief.prompt.text, *turn.progress.steered]))

    def _give_up(self, ledger: Ledger, claim: Claim) -> None:
        if claim.holds(ledger):
            recovery.take_from_dead(ledger, self.settings)

    async def wait_of(self, conversation_id: str, request_id: str) -> tuple[str, float] | None:
        """Why a request is waiting, and for how many more seconds."""

        def look(ledger: Ledger) -> tuple[str, float] | None:
            request = ledger.request(request_id)
            return (
                (str(request.reason), ledger.due_at(request) - ledger.now)
                if request.state == "waiting"
                else None
            )

        with contextlib.suppress(NotFound):
            return None if self._draining else await self.committer.change(conversation_id, look)
        return None

    async def deliver(self, conversation_ids: list[str]) -> None:
        """Only starts the sending: a platform that hangs must not fill the threads that the sweep needs."""
        for conversation_id in () if self._draining else conversation_ids:
            self._courier.dispatch(conversation_id)

    async def watch(self) -> None:
        """Passes stops and answers on to running turns, with one look for all of them."""
        seen: object = None
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if self._attempts:
                with contextlib.suppress(StoreDown):
                    nudged, revisions = await self.database.aread(due.news, self.lease.name)
                    # After a change of access or scope, or a lapse of the lease, any turn may have to end.
                    present = revisions, self.lease.held_since
                    keys, seen = nudged if present == seen else list(self._attempts), present
                    pokes = [self._attempts[key].poke() for key in keys if key in self._attempts]
                    await asyncio.gather(*pokes, return_exceptions=True)

    async def shut_down(self) -> None:
        """Hands each turn over at its next step boundary, and cuts those that reach none within the grace."""
        self._draining = True
        log.info("shutting_down", turns=len(self._attempts))
        for attempt in self._attempts.values():
            attempt.leaving = True
        await self._idle(self.settings.worker.grace)
        self._courier.resting = True
        for attempt in self._attempts.values():
            attempt.abandon()
        await self._idle(LAST_COMMIT_SECONDS)
        await self.agents.close()
        await self.channels.close()
        await asyncio.to_thread(self.committer.close)
        await asyncio.to_thread(self.lease.end)

    async def _idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (self._rung or self._courier.sending) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
