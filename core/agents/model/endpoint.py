"""Where a model is reached, and with which key."""

import os
from dataclasses import dataclass, field
from hashlib import sha256

from config.agents.model import ModelChoice

HOMES = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "ollama": "http://127.0.0.1:11434/v1",
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: str
    url: str = field(repr=False)
    key: str | None = field(repr=False)

    @classmethod
    def of(cls, choice: ModelChoice) -> "Endpoint":
        provider = choice.provider
        url = choice.base_url or _default_url(provider)
        if choice.api_key:
            return cls(provider, url, choice.api_key.get_secret_value())
        # A key from the environment was made for the provider, and goes to nobody else.
        return cls(provider, url, (url == HOMES[provider] and _variable(provider, "API_KEY")) or None)

    @property
    def is_home(self) -> bool:
        """Whether this is the provider's hosted service, and not another server that speaks its API."""
        return self.url == HOMES[self.provider] and self.provider != "ollama"

    @property
    def is_default(self) -> bool:
        """Whether an SDK left to itself would call it, so that the SDK's variables are meant for it."""
        return self.url == _default_url(self.provider) and self.provider != "ollama"

    @property
    def digest(self) -> str:
        """Stands for the endpoint in the store, since a URL can hold a secret."""
        return sha256(f"{self.provider} {self.url}".encode()).hexdigest()[:16]

    @property
    def key_advice(self) -> str:
        variable = f"{self.provider.upper()}_API_KEY in the environment, or " if self.is_home else ""
        return f"set {variable}api_key in the agent's settings"


def _default_url(provider: str) -> str:
    return _variable(provider, "BASE_URL").rstrip("/") or HOMES[provider]


def _variable(provider: str, name: str) -> str:
    return os.environ.get(f"{provider.upper()}_{name}", "").strip()
