"""What the agents that run outside replyq share: the hand-over, and the words and failures around it."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, Literal, TypeVar

import orjson

from config.agents.external import ExternalSettings
from core.agents import Agents
from core.agents.protocol import Action, Agent, Brief, Json, Settled, Turn
from core.errors import Failure, FailureKind

S = TypeVar("S", bound=ExternalSettings)

# How an agent is reached is not frozen, so that an operator can mend it and retry.
FROZEN = {"kind", "instructions", "read_only", "workspace", "model", "effort", "mode"}
STOP_SECONDS = 5
CONTINUE = (
    "Your last turn broke off. Go on from where it stopped: check what is already done, "
    "repeat none of it, and give your whole answer."
)
SETTLED = "Marked as done. The agent's own answer was lost; ask it if you want a summary."


class ExternalAgent(Agent, Generic[S]):
    def __init__(self, name: str, settings: S, agents: Agents) -> None:
        self.name = name
        self.settings = settings
        self.data_dir = agents.settings.data_dir

    def freeze(self) -> Json:
        return self.settings.model_dump(mode="json", include=FROZEN)

    async def pin(self, frozen: Json) -> Json:
        """`frozen`, with the defaults that only the agent itself knows."""
        return frozen

    def require_same_access(self, brief: Brief) -> None:
        today = self.freeze()
        for key in ("kind", "read_only", "workspace"):
            if brief.frozen.get(key) != today.get(key):
                raise Failure("settings_gone", f"agents.{self.name}.{key} has changed", kind="gone")

    def must_not_write(self, brief: Brief) -> bool:
        return brief.read_only or self.settings.read_only is True

    def cannot_write(self, brief: Brief) -> bool:
        """Whether a turn is sure to change nothing: enforced by us, or vouched for by the settings."""
        return self.settings.read_only is True

    async def hand_over(self, name: str, brief: Brief, turn: Turn, call: Callable[[], Awaitable[Json]]) -> Json:
        effect: Literal["read", "write"] = "read" if self.cannot_write(brief) else "write"
        action = Action(self.name, effect, "handover", approvers=self.settings.approvers)
        result = await turn.step(name, action, call)
        return {"text": SETTLED} if isinstance(result, Settled) else result

    def approval(self, label: str, arguments: Json) -> Action:
        return Action(label, "write", "tool", arguments, self.settings.approvers)


async def record(turn: Turn, name: str, facts: Json) -> None:
    """Commits facts that later attempts find with `turn.recorded`."""

    async def known() -> Json:
        return facts

    await turn.step(name, Action(name), known)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def wanted_shape(schema: Json | None) -> str:
    if not schema:
        return ""
    return f"Answer with one JSON object of this schema, and nothing else:\n{orjson.dumps(schema).decode()}"


def with_options(question: str, options: list[str]) -> str:
    return paragraphs(question, "\n".join(f"- {option}" for option in options))


def ended(cause: str, detail: str, kind: FailureKind = "continuation", **more: Any) -> Failure:
    """The failure of a turn that was seen to end."""
    return Failure(cause, detail, kind=kind, outcome="ended", **more)


def interruption() -> Failure:
    return ended("agent_interrupted", "the agent's turn was interrupted")


def model_failure(status: int | None, code: str = "") -> Failure:
    """A turn ended because the agent's model failed. The provider's own words may quote the chat or a key."""
    detail = f"the agent's turn ended in an error ({f'HTTP {status}' if status else code or 'no reason given'})"
    if status == 429:
        return ended("model_rate_limited", detail, "quota")
    if status in (401, 403):
        return ended("agent_unauthorized", detail, "permanent")
    if status in (400, 404, 413, 422):
        return ended("agent_refused", detail, "permanent")
    return ended("agent_error", detail)


def answer(text: str) -> Json:
    """A hand-over's result. An empty one must not be recorded, or a retry would only replay it."""
    if not text.strip():
        raise ended("empty_answer", "the agent's turn ended without an answer", "permanent")
    return {"text": text}
