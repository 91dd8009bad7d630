from typing import Literal

from config.agents.base import CommonAgentSettings


class PlannerSettings(CommonAgentSettings):
    kind: Literal["planner"]
    planner: str
    executor: str
