"""A process's tool servers and hooks."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from config.settings import Settings
from core.agents.protocol import Turn
from core.errors import Failure
from core.tools.builtins import BUILTINS
from core.tools.execution import Execution
from core.tools.hooks import Hooks
from core.tools.table import table


class Toolbox:
    def __init__(self, settings: Settings) -> None:
        self.hooks = Hooks(settings.hooks)
        self.servers = {}
        if settings.tools:
            from core.tools.server import Server

            self.servers = {name: Server(name, server) for name, server in settings.tools.items()}

    async def open(
        self, turn: Turn, servers: Sequence[str], builtins: Sequence[str] | None, *, read_only: bool
    ) -> Execution:
        """The tools in a run's scope. With `builtins` unset, they come with any server."""
        if builtins is None:
            builtins = list(BUILTINS) if servers else []
        needed = ["read_output"] if servers else []  # without it, a cut output would be lost to the model
        tools = [tool for name, tool in BUILTINS.items() if name in (*builtins, *needed)]
        for listed in await asyncio.gather(*(self.servers[name].tools() for name in dict.fromkeys(servers))):
            tools += listed
        allowed = {name: tool for name, tool in table(tools).items() if tool.effect == "read" or not read_only}
        return Execution(turn, allowed, self.hooks)

    async def check(self, server: str) -> str:
        """Starts the server or connects to it, and says what it offers. Raises `Failure`."""
        tools = await self.servers[server].tools()
        names = [tool.own_name for tool in tools]
        if unknown := self.servers[server].settings.effects.keys() - names:
            detail = (
                f"tools.{server}.effects names {', '.join(sorted(unknown))}; its tools are {', '.join(names)}"
            )
            raise Failure("unknown_tool", detail, kind="permanent")
        effects = ", ".join(
            f"{count} {effect}" for effect, count in Counter(tool.effect for tool in tools).items()
        )
        return f"{len(tools)} tools ({effects}); {sum(tool.needs_approval for tool in tools)} need approval"

    async def close(self) -> None:
        await asyncio.gather(self.hooks.close(), *(server.close() for server in self.servers.values()))
