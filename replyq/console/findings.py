"""The answer to "is anyone waiting, why, and what do I do?", the most urgent first."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from config.queues import worker_command
from config.settings import Settings
from core.store.overview import Pulse
from core.store.records import Request
from replyq.console.rendering import age, counted
from replyq.timeline import REASONS

SLOW_SECONDS = 60
CAUSES = {
    "unknown_effect": "`{}` may have run",
    "approval": "`{}` needs approval",
    "question": "the agent has a question",
}


class Finding(NamedTuple):
    tone: str  # bad, warn, ask or good
    fact: str
    advice: str
    link: str = ""
    command: str = ""


def broken_parts(pulse: Pulse, settings: Settings) -> Iterator[Finding]:
    for queue in settings.queues:
        if not pulse.serving(queue):
            fact = f"No worker serves the queue {queue}" if pulse.holding("worker") else "No worker is running"
            command = worker_command(queue)
            yield Finding("bad", fact, "Messages are kept, but not answered. Start one:", command=command)
    if pulse.holding("worker") and not pulse.is_sweeping:
        advice = "Retries, takeovers and schedules wait for it. Check the broker, or start one:"
        yield Finding("bad", "Beat is not ticking", advice, command="replyq beat")
    for name in settings.channels:
        if error := pulse.receiver_error(name):
            advice = f"{error.rstrip('.')}. To find the fix:"
            yield Finding("bad", f"The channel {name} is not receiving", advice, command="replyq doctor")


def waiting_people(pulse: Pulse, examples: Mapping[str, Request]) -> Iterator[Finding]:
    """`examples` holds the newest request of each state that has any."""
    for tone, state, size, fact, advice in (
        ("warn", "held", pulse.open["held"].size, "{are} held", "Nothing happens until someone decides."),
        ("ask", "asking", pulse.open["asking"].size, "{are} asking", "The sender can decide, or you can."),
        ("bad", "failed", pulse.failed, "{count} failed lately", "Mend that, then retry."),
        (
            "warn",
            "waiting",
            pulse.open["waiting"].size,
            "{count} will be retried",
            "The next try comes by itself.",
        ),
    ):
        if size and state in examples:
            cause = ("In the newest, " if size > 1 else "") + _cause(examples[state])
            link = "/requests?state=waiting" if state == "waiting" else f"/needs-you#{state}"
            fact = fact.format(are=_are(size), count=counted(size, "request"))
            yield Finding(tone, fact, f"{cause}. {advice}", link)
    if pulse.undelivered:
        advice = "The platform would not take the message. It can be sent again."
        yield Finding("bad", f"{_are(pulse.undelivered)} undelivered", advice, "/needs-you#undelivered")
    if (queued := pulse.open["queued"]).age > SLOW_SECONDS:
        advice = f"The oldest came {age(queued.age)} ago. It is behind an earlier turn, or no worker is free."
        yield Finding("warn", f"{_are(queued.size)} queued", advice, "/requests?state=queued")
    if pulse.unsent.age > SLOW_SECONDS:
        fact = f"{_are(pulse.unsent.size, 'message')} not sent yet"
        advice = f"The oldest has waited {age(pulse.unsent.age)}, and sending goes on. To find the cause:"
        yield Finding("warn", fact, advice, command="replyq doctor")


def _cause(request: Request) -> str:
    if request.awaiting and (cause := CAUSES.get(request.awaiting["kind"])):
        return cause.format(request.awaiting["label"][:60].replace("`", "'"))
    return REASONS.get(request.reason or "") or f"the cause is `{request.reason}`"


def at_the_door(strangers: int) -> Iterator[Finding]:
    if strangers:
        fact = f"{counted(strangers, 'person wants', 'people want')} to be let in"
        yield Finding("ask", fact, "Ask them for their pairing code, and accept it.", "/pairing")


def headline(pulse: Pulse, broken: list[Finding], strangers: int) -> Finding:
    backlog = pulse.backlog
    line = f"{_are(backlog.size)} in line, the oldest for {age(backlog.age)}." if backlog.size else ""
    longest = max(pile.age for pile in pulse.open.values())
    if broken:
        return Finding("bad", broken[0].fact, line or "Nothing is in line.")
    if pulse.needing_someone:
        fact = f"{counted(pulse.needing_someone, 'request needs', 'requests need')} you"
        wait = f"The longest wait is {age(longest)}." if longest else "Nothing is in line."
        return Finding("warn", fact, wait)
    if pulse.open["waiting"].size or max(pulse.open["queued"].age, pulse.unsent.age) > SLOW_SECONDS:
        return Finding("warn", "Answers are late", line or "They are written, but not sent yet.")
    if backlog.size or strangers:
        return Finding("good", "All is moving", line or "Nothing is in line.")
    return Finding("good", "Nobody is waiting", "Nothing is in line, and nothing needs a decision.")


def _are(amount: int, noun: str = "request") -> str:
    return counted(amount, f"{noun} is", f"{noun}s are")
