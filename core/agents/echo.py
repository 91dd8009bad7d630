"""Answers with the message's text: the agent of a replyq that has no model yet."""

from config.agents.model import EchoSettings
from core.agents import Agents
from core.agents.protocol import Agent, Brief, Json, Turn


class EchoAgent(Agent):
    def __init__(self, name: str, settings: EchoSettings, agents: Agents) -> None:
        pass

    def freeze(self) -> Json:
        return {}

    async def run(self, brief: Brief, turn: Turn) -> str:
        return brief.prompt.text

    async def check(self) -> str:
        return "answers with the text it gets"
