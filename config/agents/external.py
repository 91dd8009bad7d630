from typing import Literal

from config.agents.base import CommonAgentSettings
from config.base import Command, Url


class CodexSettings(CommonAgentSettings):
    kind: Literal["codex"]


class AntigravitySettings(CommonAgentSettings):
    kind: Literal["antigravity"]


class AcpSettings(CommonAgentSettings):
    kind: Literal["acp"]
    command: Command


class HttpSettings(CommonAgentSettings):
    kind: Literal["http"]
    url: Url
