"""OpenAI's Codex, through its SDK's app-server client."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

from config.agents.external import CodexSettings
from core.agents.external.process import ProcessAgent
from core.agents.external.session import Relay, Session, Setup
from core.agents.protocol import Brief, Json
from core.errors import needs_extra
from core.processes import clean_environment, tethered

KEY_VARIABLE = "MODEL_API_KEY"
OPENAI_URL = "https://api.openai.com/v1"
# What would call home, act outside the sandbox, or go on working after the turn has ended.
FEATURES_OFF = (
    "apps",
    "browser_use",
    "computer_use",
    "daemon_auto_start",
    "daemon_updates",
    "goals",
    "image_generation",
    "multi_agent",
    "plugins",
    "shell_snapshot",
    "unbounded_connection_retries",
)


class CodexAgent(ProcessAgent[CodexSettings]):
    def cannot_write(self, brief: Brief) -> bool:
        return self.must_not_write(brief)

    @asynccontextmanager
    async def start(self, setup: Setup, relay: Relay) -> AsyncIterator[Session]:
        with needs_extra("codex"):
            await asyncio.to_thread(import_module, "core.agents.codex.session")  # takes a second
            import codex_cli_bin as bundle  # type: ignore[import-untyped]

            from core.agents.codex.session import CodexSession

        environment = clean_environment(self.settings.env)
        environment["CODEX_HOME"] = str(self.home(self.settings.home))
        environment["PATH"] = os.pathsep.join(
            [str(bundle.bundled_path_dir()), environment.get("PATH", os.defpath)]
        )
        if self.settings.api_key:
            environment[KEY_VARIABLE] = self.settings.api_key.get_secret_value()
        options = [
            f"--config={key}={_toml(value)}" for key, value in self._config(setup, bundle.bundled_package_dir())
        ]
        command = tethered([str(bundle.bundled_codex_path()), *options, "app-server"], environment)
        # The SDK adds to our environment, and has no way to replace it.
        unset = [word for name in os.environ.keys() - environment.keys() for word in ("-u", name)]
        session = CodexSession(setup, relay, ["env", *unset, *command], environment)
        try:
            await session.start()
            yield session
        finally:
            await session.close()

    def _config(self, setup: Setup, installation: Path) -> list[tuple[str, object]]:
        # Codex's own read-only sandbox reads the whole disk, and so our settings and our store.
        files = {":minimal": "read", str(installation): "read"}
        files[str(setup.workspace)] = "read" if setup.read_only else "write"
        config: Json = {
            "analytics.enabled": False,
            "feedback.enabled": False,
            "check_for_update_on_startup": False,
            "web_search": "disabled",
            "allow_login_shell": False,
            "default_permissions": "replyq",
            "permissions.replyq.filesystem": files,
            "shell_environment_policy.exclude": [KEY_VARIABLE],
            "features.default_mode_request_user_input": True,
            **{f"features.{name}": False for name in FEATURES_OFF},
        }
        if self.settings.base_url or self.settings.api_key:
            config["model_provider"] = "replyq"
            config["model_providers.replyq"] = {
                "name": "replyq",
                "base_url": self.settings.base_url or OPENAI_URL,
                "wire_api": "responses",
                "request_max_retries": 0,
                "stream_max_retries": 0,
                **({"env_key": KEY_VARIABLE} if self.settings.api_key else {}),
            }
        return [*config.items()]


def _toml(value: object) -> str:
    """TOML writes these values as JSON does, but for the sign between a key and its value."""
    return json.dumps(value, ensure_ascii=False, separators=(",", "="))
