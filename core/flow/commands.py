"""Chat commands. They never queue: each is carried out in the transaction that receives it."""

import re
from dataclasses import dataclass
from functools import partial

from config.settings import Settings
from core.channels.commands import WORDS
from core.errors import NotFound, Refused
from core.flow import controls, telling
from core.flow.access import is_admin
from core.rules.notices import Voice, code
from core.rules.states import LIVE
from core.rules.steps import is_unknown
from core.store import outbox, requests, spend, steps
from core.store.ledger import Ledger
from core.store.records import Request

RECENT = 20

CONTROLS: dict[str, controls.Control] = {
    "stop": controls.stop,
    "retry": controls.retry,
    "approve": partial(controls.approve, approved=True),
    "deny": partial(controls.approve, approved=False),
    "done": partial(controls.resolve, outcome="done"),
    "redo": partial(controls.resolve, outcome="redo"),
    "drop": partial(controls.resolve, outcome="drop"),
}
# The whole message must be the command: "/new idea: ..." is something to answer.
_COMMAND = re.compile(rf"/({WORDS})(?:@\w+)?(?:\s+([0-9a-f]{{20}})(-\d+)?|[.!]?)\s*", re.IGNORECASE)
_STOP = re.compile(r"/stop\s", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    word: str
    request_id: str | None = None
    ticket: str | None = None


def parse(text: str) -> Command | None:
    if found := _COMMAND.fullmatch(text := text.strip()):
        word, request_id, occasion = (group and group.lower() for group in found.groups())
        return Command(word, request_id, occasion and request_id + occasion)
    return Command("stop") if _STOP.match(text) else None


def obey(ledger: Ledger, settings: Settings, command: Command, sender: str, reply_to: str) -> None:
    voice = telling.voice_of(ledger, settings)
    conversation = ledger.conversation
    text: str | None
    if command.word == "help":
        text = voice("help")
    elif command.word == "status":
        text = _status(ledger, voice)
    elif command.word == "new":
        conversation.fresh_after = conversation.last_id
        text = voice("new")
    elif command.word == "usage":
        used = spend.today(ledger.rows.connection, channel=conversation.channel, sender=sender)
        text = voice(
            "usage", input=f"{used.input_tokens:,}", output=f"{used.output_tokens:,}", cost=f"{used.cost:.2f}"
        )
    else:
        text = _control(ledger, settings, voice, command, sender)
    if text:
        telling.say(ledger, text, reply_to)


def _status(ledger: Ledger, voice: Voice) -> str:
    lines = []
    for request in ledger.under_way("running", "waiting", "asking")[:RECENT] + ledger.open_in("held", RECENT):
        waited = (
            ledger.due_at(request) - ledger.now
            if request.state == "waiting"
            else ledger.now - request.created_at
        )
        values = {"wait": voice.duration(waited), "cause": voice.cause(request.reason), "id": code(request.id)}
        lines.append(voice(f"status_{request.state}", **values))
    if queued := requests.count_queued(ledger):
        lines.append(voice("status_queued", count=queued))
    return "\n".join(lines) or voice("status_idle")


def _control(ledger: Ledger, settings: Settings, voice: Voice, command: Command, sender: str) -> str | None:
    """Returns what to say, if the control does not speak for itself."""
    try:
        targets = (
            [ledger.request(command.request_id)]
            if command.request_id
            else _targets(ledger, command.word, sender)
        )
    except NotFound:
        targets = []
    if not targets:
        return voice("no_target", command=command.word)
    permitted = [request for request in targets if _may(ledger, settings, request, command.word, sender)]
    if not permitted:
        return voice("admins_only" if any(request.sender == sender for request in targets) else "not_yours")
    if len(permitted) > 1 and command.word != "stop":
        return "\n".join([voice("which"), *(_choice(voice, command.word, request) for request in permitted)])
    request = permitted[0]
    if controls.is_stale(request, command.ticket):
        return voice("already_decided")
    try:
        CONTROLS[command.word](ledger, settings, request, sender)
    except Refused:  # raised before any change
        return request.awaiting["text"] if request.awaiting else voice("no_target", command=command.word)
    if command.word == "stop":
        writing = (step for step in steps.of(ledger, request) if is_unknown(step) and step.kind == "tool")
        return next((voice("stopping", action=code(step.label)) for step in writing), None)
    return None if command.word in ("drop", "approve", "deny") else voice("accepted")


def _targets(ledger: Ledger, word: str, sender: str) -> list[Request]:
    if word == "stop":
        own = requests.first_queued(ledger, sender)
        live = [*ledger.under_way("running", "waiting", "asking"), *([own] if own else [])]
        current = ledger.conversation.current
        live.sort(
            key=lambda request: (request.sender != sender, request.id != current, request.state != "waiting")
        )
        return [request for request in live if request.state in LIVE]
    undecided = ledger.under_way("asking") + ledger.open_in("held", RECENT)
    fitting = [
        request
        for request in undecided
        if request.awaiting and word in telling.CHOICES[request.awaiting["kind"]]
    ]
    if word == "retry":
        failed = [request for request in requests.latest(ledger, RECENT) if request.state == "failed"]
        fitting += ledger.under_way("waiting") + [one for one in failed if not requests.is_pruned(ledger, one)]
        return fitting or [request for request in undecided if request.state == "held"]
    # A bare /approve that is sent twice must not decide the next question before anyone has seen it.
    return [request for request in fitting[:RECENT] if not outbox.is_unseen(ledger, request)]


def _may(ledger: Ledger, settings: Settings, request: Request, word: str, sender: str) -> bool:
    reserved = word != "stop" and request.awaiting is not None and request.awaiting["approvers"] == "admins"
    return is_admin(ledger, settings, sender) or (request.sender == sender and not reserved)


def _choice(voice: Voice, word: str, request: Request) -> str:
    name = request.awaiting["ticket"] if request.awaiting else request.id
    subject = (request.awaiting and request.awaiting["label"]) or request.text[:40] or "…"
    return f"- {code(f'{voice.prefix}{word} {name}')}: {code(subject)}"
