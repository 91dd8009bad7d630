"""Settings that every agent has."""

from config.base import Name, Section
from config.queues import TURNS


class CommonAgentSettings(Section):
    instructions: str = ""
    queue: Name = TURNS
