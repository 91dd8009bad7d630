"""The agent that is a language model with tools: replyq runs its loop, and records every step of it."""

from core.agents.model.agent import ModelAgent

__all__ = ["ModelAgent"]
