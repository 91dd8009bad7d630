"""A worker's claim on a conversation: taking it, beginning and concluding each run, and letting go."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from config.errors import ReplyqError
from config.settings import Settings
from core.agents import Agents
from core.agents.protocol import Question
from core.errors import Failure
from core.flow import merging, telling
from core.flow.access import rescope
from core.flow.recovery import halt, is_barred, reconsider, recover, regain
from core.rules.recovery import WORKER_DIED, Halt, is_suspect
from core.store import steps
from core.store.directory import Directory
from core.store.ledger import Ledger, Said
from core.store.records import Awaiting, Conversation, Entry, Request, Step
from core.store.tallies import time_stage

LONGEST_HEARD = 40_000
MOST_HALTS = 8  # in one transaction, which other conversations are waiting for


class Fenced(ReplyqError):
    """The claim has passed to someone else."""


@dataclass(frozen=True)
class Run:
    """A request that has just moved to `running`, with what its attempt needs from the store."""

    conversation: Conversation
    request: Request
    began_at: float
    directory: Directory
    history: Sequence[Said]
    steps: Sequence[Step] = ()
    journal: Sequence[Entry] = ()

    def sees(self, request_id: str) -> bool:
        return self.conversation.same_side(request_id, self.request.id)


@dataclass(frozen=True)
class Answered:
    text: str
    heard: str


@dataclass(frozen=True)
class Asked:
    step: str
    question: Question


# left: at a step boundary, for a hand-over or because something bars it. doubt: with a write in flight.
Exit = Answered | Asked | Failure | Literal["left", "doubt"]
# alone: the next request must not share the worker with another suspect.
Next = Run | Literal["alone"] | None


class Claim:
    def __init__(self, agents: Agents, worker: str, conversation_id: str, queue: str) -> None:
        self.settings = agents.settings
        self.conversation_id = conversation_id
        self._agents = agents
        self._worker = worker
        self._queue = queue
        self.epoch: int | None = None

    def take(self, ledger: Ledger) -> tuple[int | None, Next]:
        """Returns the new epoch, which the caller keeps once this has been committed."""
        conversation = ledger.conversation
        if conversation.worker or not conversation.live:
            return None, None
        conversation.worker, conversation.epoch, conversation.rung_at = (
            self._worker,
            conversation.epoch + 1,
            None,
        )
        return conversation.epoch, self._begin(ledger, alone=False)

    def holds(self, ledger: Ledger) -> bool:
        return (ledger.conversation.worker, ledger.conversation.epoch) == (self._worker, self.epoch)

    def current(self, ledger: Ledger) -> Request:
        if not self.holds(ledger) or ledger.conversation.current is None:
            raise Fenced("the conversation has moved to another worker")
        return ledger.request(ledger.conversation.current)

    def proceed(self, ledger: Ledger, *, more: bool = True, alone: bool = False) -> Next:
        """Begins the next request if `more` is wanted and one is due. Otherwise lets go."""
        if not self.holds(ledger):
            return None
        if more:
            return self._begin(ledger, alone)
        ledger.conversation.worker = None
        return None

    def _begin(self, ledger: Ledger, alone: bool) -> Next:
        for asking in ledger.under_way("asking"):
            if ledger.due_at(asking) <= ledger.now:
                halt(ledger, self.settings, asking, Halt("stopped", "ask_expired"))
        for _ in range(MOST_HALTS):
            request = ledger.head()
            if request is None or ledger.due_at(request) > ledger.now:
                break
            if not request.attempts:
                rescope(ledger, self.settings, request)
            # The settings may have changed since it was queued. Any worker can hold one whose agent is gone.
            agent = self.settings.agents.get(request.agent)
            request.queue = agent.queue if agent else self._queue
            if request.queue != self._queue:
                break
            if request.reason == WORKER_DIED and not alone and is_suspect(ledger.journal(request)):
                return "alone"
            if run := self._start(ledger, request):
                return run
        ledger.conversation.worker = None
        return None

    def _start(self, ledger: Ledger, request: Request) -> Run | None:
        settings, conversation = self.settings, ledger.conversation
        first, early = not request.attempts, False
        if request.state == "waiting":
            retry = reconsider(ledger, settings, request)
            if retry is None:
                return None
            early = request.hurried and retry.at > ledger.now
            request.budget = "manual" if early else retry.budget
        self._move_to_running(ledger, request, early)
        if is_barred(ledger, settings, request):
            recover(ledger, settings, request)
            return None
        if first:
            time_stage(ledger, "queue", ledger.now - request.created_at)
            if (channel := settings.channels.get(conversation.channel)) and channel.busy == "collect":
                merging.absorb_backlog(ledger, request)
        if request.frozen is None:
            try:
                frozen = self._agents[request.agent].freeze()
            except Failure as failure:
                recover(ledger, settings, request, failure)
                return None
            request.frozen = {"kind": settings.agents[request.agent].kind, "settings": frozen}
        conversation.current = request.id
        history = ledger.history(settings.limits.history_turns)
        record = () if first else (steps.of(ledger, request), ledger.journal(request))
        return Run(conversation, request, ledger.now, ledger.directory, history, *record)

    def _move_to_running(self, ledger: Ledger, request: Request, early: bool) -> None:
        budget, request.budget = request.budget, None
        if budget is None:
            ledger.move(request, "running", worker=self._worker)
            return
        request.attempts += 1
        ledger.move(
            request,
            "running",
            worker=self._worker,
            attempt=request.attempts,
            budget=budget,
            early=early or None,
        )
        if budget != "first":
            ledger.count(f"retry.{budget}")

    def conclude(self, ledger: Ledger, request: Request, run: Run, exit: Exit) -> None:
        settings, conversation = self.settings, ledger.conversation
        conversation.current, conversation.nudged, request.partial = None, False, None
        regain(ledger, request)
        time_stage(ledger, "turn", ledger.now - run.began_at)
        if isinstance(exit, Failure):
            recover(ledger, settings, request, exit)
        # An answer to the text as it was still stands after an edit; nothing else does.
        elif exit == "doubt" or is_barred(ledger, settings, request, by_edit=not isinstance(exit, Answered)):
            recover(ledger, settings, request)
        elif isinstance(exit, Answered):
            conversation.turns = request.turn = conversation.turns + 1
            request.heard = None if exit.heard == request.text else exit.heard[:LONGEST_HEARD]
            ledger.move(request, "answered")
            telling.reply(ledger, request, exit.text)
            # The reply has taken the trace. Without these, pruning need not rewrite the row.
            request.frozen = request.trace = None
            time_stage(ledger, "answer", ledger.now - request.created_at)
        elif isinstance(exit, Asked):
            ask(ledger, settings, request, exit)
        else:
            ledger.move(request, "queued", "handed_over")


def ask(ledger: Ledger, settings: Settings, request: Request, asked: Asked) -> None:
    question, action = asked.question, asked.question.action
    voice = telling.voice_of(ledger, settings)
    wait = settings.recovery.live_ask_timeout if question.live else settings.recovery.ask_timeout
    ledger.move(request, "asking", "approval" if action else "question", due_at=ledger.now + wait)
    lines = [question.text, voice.approval(action.label, action.arguments) if action else ""]
    awaiting = Awaiting(
        ticket=telling.ticket(request),
        kind="approval" if action else "question",
        step=asked.step,
        label=action.label if action else "question",
        arguments=action.arguments if action else {},
        approvers=action.approvers if action else "sender",
        text="\n\n".join(filter(None, lines)),
    )
    telling.put_to_person(ledger, voice, request, awaiting)
