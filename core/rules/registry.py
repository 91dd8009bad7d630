"""How projects are merged, and which binding serves a sender in a chat."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from config.errors import ConfigError
from config.registry import ANY, Binding, Project
from config.settings import Settings

DEFAULT_PROJECT = "default"

T = TypeVar("T")


@dataclass(frozen=True)
class Scope:
    """All of the registry that applies to one request. It is compared again before every effect."""

    project: str
    agent: str
    tools: tuple[str, ...]


class Registry:
    def __init__(self, projects: Iterable[Project] = ()) -> None:
        self.projects = {project.project: project for project in projects}
        self._chats: dict[tuple[str, str], tuple[str, dict[str, Binding]]] = {}
        for project in self.projects.values():
            for number, binding in enumerate(project.bindings, 1):
                for chat in binding.chats:
                    self._claim(project.project, number, binding, chat)

    def _claim(self, project: str, number: int, binding: Binding, chat: str) -> None:
        owner, senders = self._chats.setdefault((binding.channel, chat), (project, {}))
        place = f"chat {chat!r} of channel {binding.channel!r}"
        if owner != project:
            raise ConfigError(f"the projects {owner!r} and {project!r} both claim {place}; leave it to one")
        for sender in binding.senders:
            if senders.setdefault(sender, binding) is not binding:
                raise ConfigError(f"bindings[{number}] of {project!r} binds sender {sender!r} in {place} again")

    def merged(self, incoming: Sequence[Project]) -> "Registry":
        projects = dict(self.projects)
        for new in incoming:
            old = projects.get(new.project, new)
            Registry([new])  # its own clashes would vanish in the merge
            goals = _in_standing_order(old.goals, new.goals, lambda goal: goal.id)
            bindings = _in_standing_order(old.bindings, new.bindings, _binding_key)
            projects[new.project] = new.model_copy(update={"goals": goals, "bindings": bindings})
        return Registry(projects.values())

    def scope(self, settings: Settings, channel: str, chat: str, sender: str, wish: str | None) -> Scope | None:
        """None if the chat's bindings leave out this sender, or the agent that was wished for."""
        project, binding = DEFAULT_PROJECT, None
        if claimed := self._chats.get((channel, chat)) or self._chats.get((channel, ANY)):
            project, senders = claimed
            binding = senders.get(sender) or senders.get(ANY)
            if binding is None or (wish and binding.agent not in (None, wish)):
                return None
        agent = (binding and binding.agent) or wish or channel_agent(settings, channel) or ""
        tools = settings.tools_of(agent) if agent in settings.agents else ()
        if binding and binding.tools is not None:
            tools = tuple(server for server in tools if server in binding.tools)
        return Scope(project, agent, tuple(sorted(tools)))

    def goals(self, project: str) -> list[str]:
        found = self.projects.get(project)
        return [goal.instructions for goal in found.goals] if found else []


def channel_agent(settings: Settings, channel: str) -> str | None:
    configured = settings.channels.get(channel)
    return (configured and configured.agent) or settings.fallback_agent


def _binding_key(binding: Binding) -> Hashable:
    return binding.channel, frozenset(binding.chats), frozenset(binding.senders)


def _in_standing_order(old: Sequence[T], new: Sequence[T], key: Callable[[T], Hashable]) -> tuple[T, ...]:
    places = {key(item): place for place, item in enumerate(old)}
    return tuple(sorted(new, key=lambda item: places.get(key(item), len(places))))
