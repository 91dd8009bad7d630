"""Settings of tool servers and hooks."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from config.base import Command, Seconds, Secret, Section, Url


class Program(Section):
    """Something that replyq either starts or calls."""

    command: Command | None = None
    env: dict[str, SecretStr] = {}
    cwd: Path | None = None
    url: Url | None = None
    headers: dict[str, Secret] = {}

    @model_validator(mode="after")
    def _command_or_url(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("set either command or url")
        if self.url and (self.env or self.cwd):
            raise ValueError("env and cwd go with command; with url, use headers")
        if self.command and self.headers:
            raise ValueError("headers go with url; with command, use env")
        return self

    @property
    def plain_headers(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.headers.items()}


class ToolServerSettings(Program):
    effects: dict[str, Literal["read", "write", "idempotent"]] = {}
    approve: Literal["writes", "always", "never"] = "writes"
    approvers: Literal["sender", "admins"] = "sender"
    timeout: Seconds = 240
    start_timeout: Seconds = 60
    output_chars: Annotated[int, Field(ge=200, le=1_000_000)] = 16_000


class HookSettings(Program):
    when: Literal["pre", "post"]
    tools: tuple[str, ...] = Field(("*",), min_length=1)
    timeout: Seconds = 10
