"""One conversation, locked for a transaction. Every change to a request goes through here."""

import random
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from core.errors import NotFound
from core.rules.states import ENDED, IN_LINE, LIVE, MOVES, State
from core.store.directory import Directory
from core.store.records import Conversation, Entry, Outgoing, Receipt, Request
from core.store.rows import Rows
from core.store.tables import journal, outbox, requests

ENTRY_BYTES = 60  # a journal row without its data
RING_SECONDS = 1  # after this, the sweep takes a ring for delivery to be lost


class Ring(NamedTuple):
    """A wake-up for a worker. It holds only ids, and may be lost, late or doubled."""

    task: Literal["answer", "recover", "deliver"]
    conversation_id: str
    queue: str | None = None
    request_id: str | None = None

    @classmethod
    def for_turn(cls, conversation_id: str, queue: str | None, waiting_id: str | None) -> "Ring":
        return cls("recover" if waiting_id else "answer", conversation_id, queue, waiting_id)


class Said(NamedTuple):
    """A line of the transcript."""

    request_id: str
    text: str
    reply: str


@dataclass
class Shared:
    """What the ledgers of one transaction have in common."""

    rows: Rows
    now: float
    directory: Directory
    receipts: dict[str, Receipt] = field(default_factory=dict)
    histories: dict[str, list[Said]] = field(default_factory=dict)
    history_turns: int = 0
    rings: list[Ring] = field(default_factory=list)
    tallies: Counter[str] = field(default_factory=Counter)
    ids_made: int = 0


class Ledger:
    def __init__(self, shared: Shared, conversation: Conversation, paused_until: float) -> None:
        self.shared = shared
        self.rows = shared.rows
        self.now = shared.now
        self.directory = shared.directory
        self.conversation = conversation
        self.paused_until = paused_until
        # Both start with all that are under way, and the first in line.
        self.requests: dict[str, Request] = {}
        self.outgoing: dict[str, Outgoing] = {}
        self._line_moved = False
        self._outbox_moved = False

    def new_id(self) -> str:
        """Microseconds, then random bits; above the conversation's last, even if the clock steps back."""
        self.shared.ids_made += 1
        micros = max(
            int(self.now * 1e6) + self.shared.ids_made, int(self.conversation.last_id[:13] or "0", 16) + 1
        )
        self.conversation.last_id = f"{micros:013x}{random.getrandbits(28):07x}"
        return self.conversation.last_id

    def count(self, name: str, amount: Any = 1) -> None:
        self.shared.tallies[name] += amount

    # Requests

    def add_request(self, request: Request, **data: Any) -> Request:
        self.requests[request.id] = self.rows.add(request)
        self.conversation.live += request.state in LIVE
        self.record(request, "received", **data)
        self.count("received")
        return request

    def request(self, request_id: str) -> Request:
        if request_id in self.requests:
            return self.requests[request_id]
        if found := self.find(requests.c.id == request_id):
            return found[0]
        raise NotFound(f"there is no request {request_id}")

    def find(
        self, *conditions: sa.ColumnElement[bool], limit: int | None = None, newest: bool = False
    ) -> list[Request]:
        statement = sa.select(requests).where(requests.c.conversation_id == self.conversation.id, *conditions)
        order = requests.c.id.desc() if newest else requests.c.id
        found = self.rows.query(Request, statement.order_by(order).limit(limit))
        self.requests.update((request.id, request) for request in found)
        return found

    def open_in(self, state: State, limit: int | None = None) -> list[Request]:
        return self.find(requests.c.ended_at.is_(None), requests.c.state == state, limit=limit)

    def under_way(self, *states: State) -> list[Request]:
        """Of running, waiting and asking requests. Costs no query."""
        return [request for request in self.requests.values() if request.state in states]

    def head(self) -> Request | None:
        """The request that all others in line wait behind."""
        if self._line_moved and self.conversation.live > len(self.under_way(*LIVE)):
            self.open_in("queued", limit=1)
        self._line_moved = False
        return min(self.under_way(*IN_LINE), key=lambda request: request.id, default=None)

    def record(self, request: Request, kind: str, /, **data: Any) -> None:
        data = {name: value for name, value in data.items() if value is not None}
        request.entries += 1
        request.size += ENTRY_BYTES + len(str(data))
        self.rows.add(Entry(request.id, request.entries, self.now, kind, data))

    def journal(self, request: Request) -> list[Entry]:
        statement = sa.select(journal).where(journal.c.request_id == request.id).order_by(journal.c.seq)
        return self.rows.query(Entry, statement)

    def move(self, request: Request, state: State, reason: str | None = None, /, **data: Any) -> None:
        """The one way in which a request changes state."""
        if state not in MOVES[request.state]:
            raise ValueError(f"request {request.id} cannot move from {request.state} to {state}")
        if state == "running":
            self.rows.make_way(self.requests.values(), request, state)
        if request.state == "waiting" and state != "running":
            self.ring_recovery(request)
        self._line_moved |= request.state == "queued"
        self.conversation.live += (state in LIVE) - (request.state in LIVE)
        request.state, request.reason = state, reason
        request.ended_at = self.now if state in ENDED else None
        request.due_at, request.hurried, request.awaiting = data.get("due_at"), False, None
        request.risky |= state == "held"
        self.record(request, state, reason=reason, **data)
        self.count(f"state.{state}")

    def ring_recovery(self, request: Request) -> None:
        """Runs the request's recovery task, whose row in Flower then shows whether it is waiting."""
        self.shared.rings.append(Ring("recover", self.conversation.id, request.queue, request.id))

    def history(self, turns: int) -> list[Said]:
        """The last turns, oldest first. The list is filled at the commit, by one query for all who asked."""
        if not (turns and self.conversation.turns):
            return []
        self.shared.history_turns = turns
        return self.shared.histories.setdefault(self.conversation.id, [])

    # The outbox

    def post(self, message: Outgoing) -> None:
        self.outgoing[message.id] = self.rows.add(message)
        self.conversation.unsent += 1

    def repost(self, message: Outgoing) -> None:
        self.outgoing[message.id] = message
        message.state, message.ended_at, message.tries = "pending", None, 0
        message.queued_at = message.due_at = self.now
        self.conversation.unsent += 1

    def begin_delivery(self, message: Outgoing) -> None:
        self.rows.make_way(self.outgoing.values(), message, "sending")
        message.state, message.tried_at = "sending", self.now

    def end_delivery(self, message: Outgoing, state: Literal["sent", "failed"]) -> None:
        message.state, message.ended_at = state, self.now
        self.conversation.unsent -= 1
        self._outbox_moved = True
        self.count(f"delivery.{state}")

    def next_outgoing(self) -> Outgoing | None:
        if self._outbox_moved and self.conversation.unsent > len(self._loaded_unsent()):
            mine = outbox.c.conversation_id == self.conversation.id, outbox.c.ended_at.is_(None)
            first = sa.select(outbox).where(*mine, outbox.c.state == "pending").order_by(outbox.c.id).limit(1)
            self.outgoing.update((message.id, message) for message in self.rows.query(Outgoing, first))
        self._outbox_moved = False
        return min(
            self._loaded_unsent(), key=lambda message: (message.state != "sending", message.id), default=None
        )

    def _loaded_unsent(self) -> list[Outgoing]:
        return [message for message in self.outgoing.values() if message.ended_at is None]

    # The end of the transaction

    def settle(self, ringing: bool) -> None:
        """Works out when the conversation next needs a worker, and rings if that is now.

        It runs under the same lock as every arrival and every release, so no message is ever stranded.
        """
        self._settle_turns(ringing)
        self._settle_sends(ringing)

    def _settle_turns(self, ringing: bool) -> None:
        conversation = self.conversation
        candidates = []
        if conversation.live and not conversation.worker:
            candidates = self.under_way("asking") + ([head] if (head := self.head()) else [])
        first = min(candidates, key=self.due_at, default=None)
        if first is None:
            conversation.due_at = conversation.rung_at = conversation.waiting_id = None
            return
        due_at = self.due_at(first)
        if due_at <= self.now and conversation.rung_at and conversation.queue == first.queue:
            return
        conversation.due_at, conversation.queue, conversation.rung_at = due_at, first.queue, None
        conversation.waiting_id = first.id if first.state == "waiting" else None
        if due_at <= self.now and ringing:
            conversation.rung_at = self.now
            self.shared.rings.append(Ring.for_turn(conversation.id, first.queue, conversation.waiting_id))

    def due_at(self, request: Request) -> float:
        return self.now if request.hurried or request.due_at is None else request.due_at

    def _settle_sends(self, ringing: bool) -> None:
        conversation = self.conversation
        message = self.next_outgoing() if conversation.unsent and not conversation.courier else None
        if message is None:
            conversation.send_at = None
            return
        due_at = max(message.due_at, self.paused_until)
        if due_at > self.now:
            conversation.send_at = due_at
        elif conversation.send_at is None:
            conversation.send_at = self.now + RING_SECONDS * ringing
            if ringing:
                self.shared.rings.append(Ring("deliver", conversation.id))
