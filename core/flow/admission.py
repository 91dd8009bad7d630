"""What a message becomes, under its conversation's lock: a request, a command, an answer, or nothing."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Literal

from config.settings import Settings
from core import tracing
from core.channels.protocol import Message
from core.flow import commands, controls, merging, telling
from core.flow.access import is_admin, is_allowed, scope_of
from core.flow.amendments import answer_part
from core.flow.recovery import reconsider
from core.rules.registry import Scope
from core.store import outbox, people, receipts, requests
from core.store.ledger import Ledger
from core.store.records import Joined, Receipt, Request

ALBUM_SECONDS = 1.0  # an album has no end marker, so its turn waits this long for more
REFUSAL_SECONDS = 60
BOT_SECONDS = 3600

Refusal = Literal["denied", "not_bound", "no_agent", "too_fast", "backlog_full"]


@dataclass(frozen=True, slots=True)
class Arrival:
    message: Message
    receipt: str
    command: commands.Command | None = None
    agent: str | None = None
    stream: bool = False
    scheduled: bool = False  # nobody typed it, so it answers no question and disturbs no other request
    trace: str | None = field(default_factory=tracing.current)


@dataclass(frozen=True, slots=True)
class Admitted:
    request_id: str | None = None
    refusal: Refusal | None = None


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._minute = 0
        self._arrivals: Counter[tuple[str, str, str, bool]] = Counter()

    def admit(self, ledger: Ledger, arrival: Arrival) -> Admitted:
        settings, message = self._settings, arrival.message
        if not self._is_for_us(ledger, arrival):
            return Admitted()
        if not is_allowed(ledger, settings, message.sender):
            if not arrival.scheduled:
                self._offer_pairing(ledger, message)
            return Admitted(refusal="denied")
        receipt, first = receipts.claim(ledger, arrival.receipt, message.sender)
        if not first or receipt.deleted:
            return Admitted(receipt.request_id)
        text, receipt.text = message.text if receipt.text is None else receipt.text, None
        scope = scope_of(ledger, settings, message.sender, arrival.agent)
        if refusal := self._refusal(ledger, arrival, scope):
            self._refuse(ledger, message, receipt, refusal)
            return Admitted(refusal=refusal)
        if not arrival.scheduled:
            ledger.conversation.bot_turns = ledger.conversation.bot_turns + 1 if message.from_bot else 0
        if arrival.command:
            commands.obey(ledger, settings, arrival.command, message.sender, message.id)
        elif message.unreadable:
            telling.say(ledger, telling.voice_of(ledger, settings)(message.unreadable), message.id)
        elif not (
            self._answers(ledger, arrival, text, receipt) or _joins_album(ledger, message, text, receipt)
        ):
            assert scope is not None
            receipt.request_id = self._enqueue(ledger, arrival, text, scope).id
        return Admitted(receipt.request_id)

    def _is_for_us(self, ledger: Ledger, arrival: Arrival) -> bool:
        message, conversation = arrival.message, ledger.conversation
        if message.from_bot:
            channel = self._settings.channels.get(conversation.channel)
            if not (channel and channel.allow_bots):
                return False
            if requests.bot_turns_since(ledger, ledger.now - BOT_SECONDS) >= self._settings.limits.bot_turns:
                return False
        if message.addressed or not message.group:
            return True
        in_thread = bool(conversation.thread and requests.latest(ledger, 1))
        in_album = bool(message.album and requests.of_album(ledger, message.sender, message.album))
        return in_thread or in_album or _open_question(ledger, message.sender) is not None

    def _offer_pairing(self, ledger: Ledger, message: Message) -> None:
        channel = ledger.conversation.channel
        if message.group or message.from_bot or channel not in self._settings.channels:
            return
        if code := people.offer_code(
            ledger.rows.connection, channel, message.sender, message.sender_name, ledger.now
        ):
            telling.say(ledger, telling.voice_of(ledger, self._settings)("pairing", code=code), message.id)

    def _refusal(self, ledger: Ledger, arrival: Arrival, scope: Scope | None) -> Refusal | None:
        conversation, sender, limits = ledger.conversation, arrival.message.sender, self._settings.limits
        if arrival.command and is_admin(ledger, self._settings, sender):
            return None
        if scope is None:
            return "not_bound"
        if scope.agent not in self._settings.agents:
            return "no_agent"
        if (minute := int(ledger.now // 60)) != self._minute:
            self._minute, self._arrivals = minute, Counter()
        # Commands count apart, so that someone who is over the limit can still stop a turn.
        counted = conversation.channel, conversation.chat, sender, arrival.command is not None
        self._arrivals[counted] += 1
        if self._arrivals[counted] > limits.messages_per_minute:
            return "too_fast"
        if arrival.command:
            return None
        if conversation.live >= limits.backlog and _open_question(ledger, sender) is None:
            asking = sum(request.sender == sender for request in ledger.under_way("asking"))
            if asking + requests.count_queued(ledger, sender) >= limits.backlog:
                return "backlog_full"
        if conversation.refused == sender:
            conversation.refused = conversation.refused_at = None
        return None

    def _refuse(self, ledger: Ledger, message: Message, receipt: Receipt, refusal: Refusal) -> None:
        """One notice covers a run of refusals, so that a flood is not answered with a flood."""
        conversation = ledger.conversation
        ledger.count(f"refused.{refusal}")
        if conversation.channel not in self._settings.channels:
            receipt.conversation_id = None  # the caller is told directly, and may use this id again
        elif (
            conversation.refused != message.sender
            or ledger.now > (conversation.refused_at or 0) + REFUSAL_SECONDS
        ):
            conversation.refused, conversation.refused_at = message.sender, ledger.now
            line = "not_bound" if refusal == "no_agent" else refusal
            telling.say(ledger, telling.voice_of(ledger, self._settings)(line), message.id)

    def _answers(self, ledger: Ledger, arrival: Arrival, text: str, receipt: Receipt) -> bool:
        message = arrival.message
        asking = None if message.files or arrival.scheduled else _open_question(ledger, message.sender)
        if asking:
            controls.answer(ledger, self._settings, asking, message.sender, text)
            receipt.request_id, receipt.part_id = asking.id, answer_part(text)
        return asking is not None

    def _enqueue(self, ledger: Ledger, arrival: Arrival, text: str, scope: Scope) -> Request:
        settings, message, conversation = self._settings, arrival.message, ledger.conversation
        request = Request(
            ledger.new_id(),
            conversation.id,
            ledger.now,
            message.id,
            message.sender,
            message.sender_name,
            text,
            scope.project,
            scope.agent,
            settings.agents[scope.agent].queue,
            list(scope.tools),
            wished_agent=arrival.agent,
            quote=message.quote,
            files=[asdict(file) for file in message.files] or None,
            album=message.album,
            stream=arrival.stream,
            trace=arrival.trace,
            due_at=ledger.now + ALBUM_SECONDS if message.album else None,
        )
        if arrival.scheduled:
            return ledger.add_request(request, scheduled=True)
        for waiting in ledger.under_way("waiting"):
            if _is_copy(request, waiting) and reconsider(
                ledger, settings, waiting, resubmitted=not waiting.joined
            ):
                # The original has already acted, or holds more, so it goes on in place of its copy.
                request.state, request.reason, request.ended_at = "superseded", "resubmitted", ledger.now
                request.merged_into = waiting.id
            if waiting.state == "waiting":
                controls.hurry(ledger, waiting, message.sender)
        ledger.add_request(request)
        channel = settings.channels.get(conversation.channel)
        if channel and channel.busy == "interrupt":
            for running in ledger.under_way("running"):
                if running.sender == message.sender:
                    controls.stop(ledger, settings, running, message.sender, "interrupted")
        return request


def _is_copy(new: Request, old: Request) -> bool:
    said = new.text, new.files or [], new.quote
    same = any((part["text"], part["files"], part["quote"]) == said for part in merging.parts(old))
    return same and (new.sender, new.agent) == (old.sender, old.agent)


def _open_question(ledger: Ledger, sender: str) -> Request | None:
    """The sender's latest, if it has reached them and they have not started afresh since."""
    theirs = [
        request
        for request in ledger.under_way("asking")
        if (request.sender, request.reason) == (sender, "question")
        and request.id > ledger.conversation.fresh_after
    ]
    latest = max(theirs, key=ledger.due_at, default=None)
    return None if latest is None or outbox.is_unseen(ledger, latest) else latest


def _joins_album(ledger: Ledger, message: Message, text: str, receipt: Receipt) -> bool:
    first = requests.of_album(ledger, message.sender, message.album) if message.album else None
    if first is None or first.attempts:
        return False
    part = Joined(id=ledger.new_id(), text=text, files=[asdict(file) for file in message.files], quote="")
    merging.join(ledger, first, [part])
    first.due_at = ledger.now + ALBUM_SECONDS
    receipt.request_id, receipt.part_id = first.id, part["id"]
    return True
