"""Google's Antigravity SDK. Experimental, as the SDK is an alpha.

The SDK blocks its event loop, hands its whole environment to its harness and logs what is said, so it runs in
a process of its own, `bridge`, which speaks ACP.
"""

import sys
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from importlib.util import find_spec

import orjson
from pydantic import SecretStr

from config.agents.external import AntigravitySettings
from core.agents.acp import connect
from core.agents.external.process import ProcessAgent
from core.agents.external.session import Relay, Session, Setup
from core.agents.protocol import Brief
from core.errors import needs_extra

KEY_VARIABLE, OPTIONS_VARIABLE = "BRIDGE_API_KEY", "BRIDGE_OPTIONS"
BRIDGE = (sys.executable, "-P", "-m", "core.agents.antigravity.bridge")


class AntigravityAgent(ProcessAgent[AntigravitySettings]):
    def cannot_write(self, brief: Brief) -> bool:
        return self.must_not_write(brief)

    def start(self, setup: Setup, relay: Relay) -> AbstractAsyncContextManager[Session]:
        with needs_extra("antigravity"):
            if not find_spec("google.antigravity"):
                raise ModuleNotFoundError(name="google.antigravity")
        options = {
            "model": setup.frozen["model"],
            "base_url": self.settings.base_url,
            "home": str(self.home(self.settings.home)),
            "read_only": setup.read_only,
            "instructions": setup.instructions,
        }
        env: dict[str, str | SecretStr] = {
            **self.settings.env,
            OPTIONS_VARIABLE: orjson.dumps(options).decode(),
        }
        if self.settings.api_key:
            env[KEY_VARIABLE] = self.settings.api_key
        return connect(BRIDGE, env, replace(setup, instructions=""), relay, extra="antigravity")
