"""Settings of an `[agents.NAME]` table, by its `kind`."""

from typing import Annotated

from pydantic import Field

from config.agents.external import AcpSettings, AntigravitySettings, CodexSettings, HttpSettings
from config.agents.model import EchoSettings, ModelSettings
from config.agents.planner import PlannerSettings

AgentSettings = Annotated[
    ModelSettings
    | CodexSettings
    | AntigravitySettings
    | AcpSettings
    | HttpSettings
    | PlannerSettings
    | EchoSettings,
    Field(discriminator="kind"),
]
