"""Settings of the agents that run outside replyq: in a child process, or behind a URL."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PositiveInt, SecretStr, StringConstraints, model_validator

from config.agents.base import CommonAgentSettings
from config.base import Command, Id, Secret, Url

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class ExternalSettings(CommonAgentSettings):
    # Left out where replyq cannot enforce it, the agent is asked to change nothing but not trusted to obey.
    read_only: bool | None = None
    approvers: Literal["sender", "admins"] = "sender"


class ProcessSettings(ExternalSettings):
    workspace: Folder | None = None
    env: dict[Variable, SecretStr] = {}
    processes: PositiveInt = 4


class CodexSettings(ProcessSettings):
    kind: Literal["codex"]
    read_only: bool = True
    model: Id | None = None
    effort: Id | None = None
    base_url: Url | None = None
    api_key: Secret | None = None
    home: Folder | None = None


class AntigravitySettings(ProcessSettings):
    kind: Literal["antigravity"]
    read_only: bool = True
    model: Id
    base_url: Url | None = None
    api_key: Secret | None = None
    home: Folder | None = None

    @model_validator(mode="after")
    def _one_provider(self) -> Self:
        if bool(self.base_url) == bool(self.api_key):
            raise ValueError("set either api_key, for Gemini, or base_url, for a server that needs no key")
        return self


class AcpSettings(ProcessSettings):
    kind: Literal["acp"]
    command: Command
    model: Id | None = None
    effort: Id | None = None
    mode: Id | None = None


class HttpSettings(ExternalSettings):
    kind: Literal["http"]
    url: Url
    token: Secret | None = None
