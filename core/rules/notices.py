"""Words a decision for the person, and the same facts for the agent."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from config.settings import Settings
from config.wording import WORDING
from core.rules.journal import EntryFacts
from core.rules.recovery import Halt, Retry

# Their clients keep a leading slash for themselves.
BANG_PLATFORMS = ("slack", "matrix")


class Voice:
    """A channel's wording."""

    def __init__(self, settings: Settings, channel: str) -> None:
        configured = settings.channels.get(channel)
        self._lines = WORDING[configured.language] | configured.notices if configured else WORDING["en"]
        self.prefix = "!" if configured and configured.kind in BANG_PLATFORMS else "/"

    def __call__(self, line: str, /, **values: object) -> str:
        return self._lines[line].format(p=self.prefix, **values)

    def cause(self, code: str | None) -> str:
        return self(f"cause_{code}" if f"cause_{code}" in self._lines else "cause_other")

    def duration(self, seconds: float) -> str:
        count, unit = (round(seconds / 60), "minute") if seconds >= 59.5 else (max(round(seconds), 1), "second")
        return self(unit) if count == 1 else self(f"{unit}s", count=count)

    def retry(self, decision: Retry, now: float) -> str:
        return self("retrying", cause=self.cause(decision.reason), wait=self.duration(decision.at - now))

    def halt(
        self,
        decision: Halt,
        *,
        cause: str | None,
        attempts: int,
        doubt: tuple[str, Mapping[str, Any]],
        done: Sequence[str],
    ) -> str:
        if decision.state == "failed":
            line = "budget_spent" if decision.reason == "budget_spent" else "failed"
            text = self(line, cause=self.cause(cause), attempts=attempts)
        else:
            text = self(decision.reason, action=code(doubt[0]))
        if done:
            text += " " + self("already_done", actions=", ".join(map(code, done)))
        return text + _block(doubt[1]) if decision.state == "held" else text

    def approval(self, label: str, arguments: Mapping[str, Any]) -> str:
        return self("approval", action=code(label), details=_block(arguments))


def spelled_out(arguments: Mapping[str, Any], indent: int | None = None) -> str:
    """JSON in which invisible and direction-changing characters show as escapes: nothing is disguised."""
    text = json.dumps(arguments, ensure_ascii=False, indent=indent)
    return "".join(one if one.isprintable() or one == "\n" else json.dumps(one)[1:-1] for one in text)


def _block(arguments: Mapping[str, Any]) -> str:
    shown = spelled_out(arguments, indent=2)
    fence = _fence(shown, 3)
    return f"\n\n{fence}json\n{shown}\n{fence}" if arguments else ""


def code(text: str) -> str:
    """Inline code that the text cannot break out of."""
    text = " ".join(text.split())
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def recovery_context(journal: Sequence[EntryFacts], done: Sequence[str]) -> str:
    """The one text that tells every kind of agent what went before. Empty if nothing went wrong."""
    if not done and not any(entry.kind in ("failure", "held") for entry in journal):
        return ""
    lines = ["An earlier attempt at this request was cut short. Continue it; do not start over."]
    lines += [
        f"The person was already told: {entry.data['text']}"
        for entry in journal
        if entry.kind == "notice" and not entry.data.get("question")
    ]
    if done:
        lines += ["These actions are already done and must not be repeated:", *(f"- {item}" for item in done)]
    lines.append("Do not repeat anything that is already done, and do not repeat those notices.")
    return "\n".join(lines)
