"""What a model is sent and what it answers, in a form that belongs to no provider."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NotRequired, TypedDict

from core.agents.protocol import Exchange, Json, Prompt
from core.tools.table import Call, Tool

# Sizes are UTF-8 bytes. English has about four to a token and Chinese about three, so this errs high.
BYTES_PER_TOKEN = 3
IMAGE_BYTES = 1600 * BYTES_PER_TOKEN
RESULT_HEAD_CHARS = 200
LEFT_OUT = "\n[The call ended; the rest of its result is left out to fit the context.]"


class Response(TypedDict):
    """A model's response, as its step records it."""

    model: str
    text: str
    finish: Literal["stop", "length", "filtered"]
    calls: NotRequired[list[Call]]
    # What this model wants back with its calls, such as signed reasoning. No other model gets it.
    private: NotRequired[Any]


@dataclass(frozen=True, slots=True)
class Round:
    """Calls and their results are one value, so that no trimming can part them."""

    response: Response
    results: Sequence[Json]
    steering: Sequence[Prompt] = ()


@dataclass(frozen=True, slots=True)
class Dialogue:
    instructions: str
    prompt: Prompt
    history: Sequence[Exchange] = ()
    rounds: Sequence[Round] = ()
    tools: Sequence[Tool] = ()
    may_call: bool = True
    schema: Json | None = None

    def size(self) -> int:
        size = _size(self.instructions) + _prompt_size(self.prompt) + sum(map(_exchange_size, self.history))
        for past in self.rounds:
            size += _size(past.response["text"]) + sum(map(_prompt_size, past.steering))
            size += sum(_size(call["arguments"]) for call in past.response["calls"])
            size += sum(_size(result["text"]) for result in past.results)
        return size + sum(tool.size for tool in self.tools)

    def fitted(self, limit: int, *, spare_latest: bool) -> "Dialogue":
        """Drops the oldest exchanges, then shortens the oldest tool results. The prompt stays whole."""
        excess = self.size() - limit
        if excess <= 0:
            return self
        dropped = 0
        while excess > 0 and dropped < len(self.history):
            excess -= _exchange_size(self.history[dropped])
            dropped += 1
        rounds = list(self.rounds)
        for number, past in enumerate(rounds[:-1] if spare_latest else self.rounds):
            results = []
            for result in past.results:
                text = _shortened(result["text"], excess)
                excess -= _size(result["text"]) - _size(text)
                results.append(result | {"text": text})
            rounds[number] = replace(past, results=results)
        return replace(self, history=self.history[dropped:], rounds=rounds)

    def plain(self) -> "Dialogue":
        """Without the parts that an endpoint may refuse and that a model can do without."""
        rounds = [replace(past, response=past.response | {"private": None}) for past in self.rounds]
        has_private = any(past.response.get("private") for past in self.rounds)
        return replace(self, rounds=rounds if has_private else self.rounds, schema=None)


def _shortened(text: str, excess: int) -> str:
    if excess <= 0 or len(text) <= RESULT_HEAD_CHARS + len(LEFT_OUT):
        return text
    return text[: max(RESULT_HEAD_CHARS, len(text) - excess - len(LEFT_OUT))] + LEFT_OUT


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _prompt_size(prompt: Prompt) -> int:
    return _size(prompt.text) + IMAGE_BYTES * len(prompt.images)


def _exchange_size(exchange: Exchange) -> int:
    return _size(exchange.said) + _size(exchange.answered)
