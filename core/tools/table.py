"""The tool table: the one place that says which tools a turn has, and what each of them may do."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import TypedDict

import orjson

from core.agents.protocol import Json, Turn
from core.rules.steps import Approvers, Effect

NAME_CHARS = 64


class Call(TypedDict):
    """A model's wish to use a tool."""

    id: str
    name: str
    arguments: str  # JSON, if the model got it right


@dataclass(frozen=True, slots=True)
class Binary:
    media_type: str
    base64: str


@dataclass(frozen=True, slots=True)
class Output:
    text: str
    error: str | None = (
        None  # a short, stable kind such as `tool_error`; lessons keep it, so never people's words
    )
    binary: Sequence[Binary] = ()


Work = Callable[[], Awaitable[Output]]
# Gets the turn, the step's name and the arguments. It does what must precede the step, such as connecting or
# asking a person, and returns the work that the step records.
Prepare = Callable[[Turn, str, Json], Awaitable[Work]]


@dataclass(frozen=True)
class Tool:
    own_name: str
    description: str
    schema: Json
    prepare: Prepare
    effect: Effect = "read"
    server: str = ""  # empty for a built-in
    needs_approval: bool = False
    approvers: Approvers = "sender"
    asks: bool = False  # it waits for a person itself
    output_chars: int | None = None  # None if the tool bounds its own output
    alias: str = ""

    @property
    def name(self) -> str:
        """What the model and people call it."""
        return self.alias or self.own_name

    @property
    def overlappable(self) -> bool:
        """People are asked one thing at a time, and a write is a barrier."""
        return self.effect == "read" and not (self.needs_approval or self.asks)

    @cached_property
    def size(self) -> int:
        return len(self.description) + len(orjson.dumps(self.schema))


def provider_safe(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:NAME_CHARS] or "_"


def table(tools: Sequence[Tool]) -> dict[str, Tool]:
    """By name. A server's tool keeps its own name, unless another has it too or providers would refuse it."""
    claims = Counter(tool.own_name for tool in tools)
    named: dict[str, Tool] = {}
    for tool in tools:
        if tool.server and (claims[tool.own_name] > 1 or provider_safe(tool.own_name) != tool.own_name):
            full = f"{tool.server}__{tool.own_name}"
            alias = provider_safe(full)
            if alias != full or alias in claims or alias in named:
                alias = f"{alias[: NAME_CHARS - 7]}_{sha256(full.encode()).hexdigest()[:6]}"
            tool = replace(tool, alias=alias)
        named[tool.name] = tool
    return named
