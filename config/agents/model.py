from typing import Literal

from config.agents.base import CommonAgentSettings
from config.base import Secret, Url


class EchoSettings(CommonAgentSettings):
    kind: Literal["echo"]


class ModelSettings(CommonAgentSettings):
    kind: Literal["model"]
    model: str
    base_url: Url | None = None
    api_key: Secret | None = None
    tools: tuple[str, ...] = ()
