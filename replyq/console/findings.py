"""The answer to "is anyone waiting, why, and what do I do?", the most urgent first."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from config.settings import Settings
from core.flow.upkeep import BEAT
from core.store.overview import RECENT_DAYS, Pulse
from replyq.console.rendering import age, counted

SLOW_SECONDS = 60


class Finding(NamedTuple):
    tone: Literal["bad", "warn", "ask", "good"]
    fact: str
    advice: str
    link: str = ""
    command: str = ""


def broken_parts(pulse: Pulse, settings: Settings) -> Iterator[Finding]:
    for queue in sorted({agent.queue for agent in settings.agents.values()}):
        if not pulse.serving(queue):
            fact = f"No worker serves the queue {queue}" if pulse.holding("worker") else "No worker is running"
            command = "replyq worker" + ("" if queue == "turns" else f" --queue {queue}")
            yield Finding("bad", fact, "Messages are kept, but not answered. Start one:", command=command)
    if pulse.holding("worker") and not pulse.holding(BEAT):
        advice = "Retries, takeovers and schedules wait for it. Check the broker, or start one:"
        yield Finding("bad", "Beat is not ticking", advice, command="replyq beat")
    for name in settings.channels:
        if error := pulse.receiver_error(name):
            advice = f"{error.rstrip('.')}. To find the fix:"
            yield Finding("bad", f"The channel {name} is not receiving", advice, command="replyq doctor")


def waiting_people(pulse: Pulse, strangers: int, retry_cause: str) -> Iterator[Finding]:
    held, asking, waiting, queued = (pulse.open[state] for state in ("held", "asking", "waiting", "queued"))
    if held.size:
        advice = f"Nothing happens until someone decides. The oldest came {age(held.age)} ago."
        yield Finding("warn", f"{_are(held.size)} held", advice, "/needs-you#held")
    if asking.size:
        advice = f"The sender can decide in the chat, or you can here. The oldest came {age(asking.age)} ago."
        yield Finding(
            "ask", f"{_are(asking.size)} asking for approval or an answer", advice, "/needs-you#asking"
        )
    if pulse.failed:
        fact = f"{counted(pulse.failed, 'request')} failed in the last {RECENT_DAYS} days"
        yield Finding("bad", fact, "Mend the cause, then retry them all at once.", "/needs-you#failed")
    if pulse.undelivered:
        fact = f"{counted(pulse.undelivered, 'request has', 'requests have')} an undelivered message"
        yield Finding(
            "bad", fact, "The platform would not take it. It can be resent.", "/needs-you#undelivered"
        )
    if waiting.size:
        advice = f"It happens by itself. The oldest broke with: {retry_cause}."
        yield Finding("warn", f"{_are(waiting.size)} waiting for a retry", advice, "/requests?state=waiting")
    if queued.age > SLOW_SECONDS:
        advice = f"The oldest came {age(queued.age)} ago. It is behind an earlier turn, or no worker is free."
        yield Finding("warn", f"{_are(queued.size)} queued", advice, "/requests?state=queued")
    if pulse.unsent.age > SLOW_SECONDS:
        advice = (
            f"The oldest has waited {age(pulse.unsent.age)}. Sending goes on by itself; check the platform."
        )
        yield Finding(
            "warn", f"{_are(pulse.unsent.size, 'message')} not sent yet", advice, command="replyq doctor"
        )
    if strangers:
        fact = f"{counted(strangers, 'person wants', 'people want')} to be let in"
        yield Finding("ask", fact, "Compare the pairing code with the one that they were given.", "/pairing")


def headline(pulse: Pulse, broken: list[Finding], strangers: int) -> Finding:
    backlog = pulse.backlog
    line = f"{_are(backlog.size)} in line, the oldest for {age(backlog.age)}." if backlog.size else ""
    if broken:
        return Finding("bad", broken[0].fact, line or "Nothing is in line.")
    if pulse.needing_someone:
        fact = f"{counted(pulse.needing_someone, 'request needs', 'requests need')} you"
        return Finding("warn", fact, line or "Everything else is answered.")
    if pulse.open["waiting"].size or max(pulse.open["queued"].age, pulse.unsent.age) > SLOW_SECONDS:
        return Finding("warn", "Answers are late", line or "They are written, but not sent yet.")
    if backlog.size or strangers:
        return Finding("good", "All is moving", line or "Nothing is in line.")
    return Finding("good", "Nobody is waiting", "Nothing is in line, and nothing needs a decision.")


def _are(amount: int, noun: str = "request") -> str:
    return counted(amount, f"{noun} is", f"{noun}s are")
