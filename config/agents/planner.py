"""Settings of the agent that composes two others."""

from typing import Literal

from config.agents.base import CommonAgentSettings


class PlannerSettings(CommonAgentSettings):
    kind: Literal["planner"]
    planner: str
    executor: str
    approvers: Literal["sender", "admins"] = "sender"
