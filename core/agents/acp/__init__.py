"""Any command that speaks the Agent Client Protocol on its stdin and stdout."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib import import_module

from pydantic import SecretStr

from config.agents.external import AcpSettings
from core.agents.external.process import ProcessAgent
from core.agents.external.session import Relay, Session, Setup
from core.errors import needs_extra
from core.processes import child


class AcpAgent(ProcessAgent[AcpSettings]):
    def start(self, setup: Setup, relay: Relay) -> AbstractAsyncContextManager[Session]:
        # Other agents ask before they act; opencode does only if told to.
        rules = dict.fromkeys(("bash", "edit", "webfetch"), "deny" if setup.read_only else "ask")
        told = {"OPENCODE_PERMISSION": json.dumps(rules)}
        given = self.settings.env
        env: dict[str, str | SecretStr] = {**given, **told} if setup.read_only else {**told, **given}
        return connect(self.settings.command, env, setup, relay, extra="acp")


@asynccontextmanager
async def connect(
    command: Sequence[str], env: Mapping[str, str | SecretStr], setup: Setup, relay: Relay, *, extra: str
) -> AsyncIterator[Session]:
    async with child(command, env, stderr=asyncio.subprocess.PIPE) as process:
        with needs_extra(extra):
            await asyncio.to_thread(import_module, "core.agents.acp.session")  # takes a second
            from core.agents.acp.session import AcpSession

        secrets = [value.get_secret_value() for value in env.values() if isinstance(value, SecretStr)]
        session = AcpSession(setup, relay, process, secrets)
        try:
            await session.start()
            yield session
        finally:
            await session.close()
