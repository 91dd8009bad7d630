"""Reads registry files, checks them against the settings, and merges them into the store: all or nothing."""

from collections.abc import Sequence
from pathlib import Path

from config.errors import ConfigError
from config.files import read_toml, validated
from config.registry import Binding, Project
from config.settings import LOCAL_CHANNELS, Settings
from core.rules.registry import Registry, channel_agent
from core.store import registry
from core.store.database import Database


def sync_files(settings: Settings, database: Database, paths: Sequence[Path]) -> tuple[bool, int]:
    files: dict[str, Path] = {}
    projects = []
    for path in dict.fromkeys(paths):
        project = _read(settings, path)
        if (other := files.setdefault(project.project, path)) != path:
            raise ConfigError(
                f"{other} and {path} are both the project {project.project!r}; keep one file for it"
            )
        projects.append(project)
    return registry.sync(database, projects)


def _read(settings: Settings, path: Path) -> Project:
    project = validated(Project, read_toml(path), lambda place: path)
    for number, binding in enumerate(project.bindings, 1):
        if problem := _problem(settings, binding):
            raise ConfigError(f"{path}: bindings[{number}].{problem}")
    try:
        Registry([project])
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return project


def _problem(settings: Settings, binding: Binding) -> str | None:
    channels = [*settings.channels, *LOCAL_CHANNELS]
    if binding.channel not in channels:
        return f"channel: there is no [channels.{binding.channel}]; use one of {', '.join(channels)}"
    agent = binding.agent or channel_agent(settings, binding.channel)
    if agent is None:
        return None  # each message of the API names its own
    if agent not in settings.agents:
        return f"agent: there is no [agents.{agent}]; use one of {', '.join(settings.agents)}"
    if wider := [server for server in binding.tools or () if server not in settings.tools_of(agent)]:
        return f"tools: the agent {agent!r} has no {wider[0]!r}; a binding can only narrow its agent's tools"
    return None
