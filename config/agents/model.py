"""Settings of the `model` and `echo` agents."""

from typing import Annotated, Literal

from pydantic import AfterValidator, JsonValue, PositiveInt, ValidationInfo, field_validator

from config.agents.base import CommonAgentSettings
from config.base import Seconds, Secret, Section, Url

PROVIDERS = ("openai", "anthropic", "ollama")
OWN_REQUEST_KEYS = frozenset({"model", "messages", "system", "stream", "tools", "tool_choice"})


def _with_provider(model: str) -> str:
    provider, _, name = model.partition(":")
    if provider not in PROVIDERS or not name.strip():
        raise ValueError(
            "must be openai:NAME, anthropic:NAME or ollama:NAME; "
            "for another provider, use openai:NAME with its base_url"
        )
    return model.strip()


def _not_ours(options: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if taken := OWN_REQUEST_KEYS & options.keys():
        raise ValueError(f"replyq sets {', '.join(sorted(taken))} itself; remove it")
    return options


class EchoSettings(CommonAgentSettings):
    kind: Literal["echo"]


class ModelChoice(Section):
    """One model, and where to reach it."""

    model: Annotated[str, AfterValidator(_with_provider)]
    base_url: Url | None = None
    api_key: Secret | None = None
    max_tokens: PositiveInt | None = None
    context_tokens: PositiveInt = 128_000
    timeout: Seconds | None = None
    options: Annotated[dict[str, JsonValue], AfterValidator(_not_ours)] = {}

    @property
    def provider(self) -> str:
        return self.model.partition(":")[0]


class ModelSettings(ModelChoice, CommonAgentSettings):
    kind: Literal["model"]
    fallbacks: tuple[ModelChoice, ...] = ()
    tools: tuple[str, ...] = ()
    builtins: tuple[Literal["ask_person", "read_output", "schedule"], ...] | None = None
    max_rounds: PositiveInt = 50

    @field_validator("fallbacks", mode="before")
    @classmethod
    def _names_as_tables(cls, fallbacks: object, info: ValidationInfo) -> object:
        """A bare name of the agent's own provider shares its endpoint, so no text goes anywhere new."""
        if not isinstance(fallbacks, list | tuple):
            return fallbacks
        prefix = info.data.get("model", "").partition(":")[0] + ":"
        shared = {key: info.data.get(key) for key in ("base_url", "api_key")}
        return [
            {"model": entry, **(shared if entry.startswith(prefix) else {})}
            if isinstance(entry, str)
            else entry
            for entry in fallbacks
        ]
