"""One module or folder per kind of agent, behind `protocol.Agent`."""

from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from config.settings import Settings
from core.agents.protocol import Agent

if TYPE_CHECKING:
    from core.tools.toolbox import Toolbox


class Agents:
    """A process's agents, each made on first use as `<Kind>Agent(name, its settings, this)`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._made: dict[str, Agent] = {}

    def __getitem__(self, name: str) -> Agent:
        if name not in self._made:
            settings = self.settings.agents[name]
            module = import_module(f"core.agents.{settings.kind}")
            self._made[name] = getattr(module, f"{settings.kind.title()}Agent")(name, settings, self)
        return self._made[name]

    @cached_property
    def toolbox(self) -> "Toolbox":
        from core.tools.toolbox import Toolbox

        return Toolbox(self.settings)

    async def close(self) -> None:
        for agent in self._made.values():
            await agent.close()
        if "toolbox" in vars(self):
            await self.toolbox.close()
