"""Settings that every agent has."""

from config.base import Name, Section


class CommonAgentSettings(Section):
    instructions: str = ""
    queue: Name = "turns"
