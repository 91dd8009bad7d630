"""Every setting and its default. `config.loading` fills them from the file, `.env` and the environment."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, SecretStr, field_validator, model_validator

from config.agents import AgentSettings
from config.agents.model import EchoSettings, ModelSettings
from config.agents.planner import PlannerSettings
from config.base import Name, Seconds, Secret, Section, Url
from config.channels import ChannelSettings
from config.memory import LessonSettings, RetentionSettings
from config.queues import UPKEEP
from config.schedules import ScheduleSettings
from config.spend import SpendSettings
from config.tools import HookSettings, ToolServerSettings

API_CHANNEL = "api"
ASK_CHANNEL = "cli"
# Their senders hold the token or a shell, and read answers from the store.
LOCAL_CHANNELS = (API_CHANNEL, ASK_CHANNEL)

Port = Annotated[int, Field(ge=1, le=65535)]


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 8700


class WorkerSettings(Section):
    concurrency: PositiveInt = 100
    lease: Annotated[float, Field(ge=1, le=3600)] = 4
    grace: Seconds = 25
    step_timeout: Seconds = 300
    turn_timeout: Seconds = 1800


class RecoverySettings(Section):
    delays: tuple[Annotated[float, Field(ge=0, allow_inf_nan=False)], ...] = Field((60, 120, 240), min_length=1)
    ask_timeout: Seconds = 86400
    live_ask_timeout: Seconds = 600
    delivery_timeout: Seconds = 86400


class LimitSettings(Section):
    messages_per_minute: PositiveInt = 300
    backlog: PositiveInt = 200
    history_turns: Annotated[int, Field(ge=0)] = 20
    file_bytes: PositiveInt = 20_000_000
    bot_turns: PositiveInt = 5


class FlowerSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 5555
    user: str = "admin"
    password: Secret | None = None
    url: Url | None = None


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "text", "json"] = "auto"
    otlp_url: Url | None = None


class Settings(Section):
    data_dir: Path = Path(".replyq")
    database_url: Secret | None = None
    prepared_statements: bool = True
    broker_url: Secret | None = None
    api_token: Secret | None = None
    default_agent: str | None = None

    server: ServerSettings = Field(default_factory=ServerSettings)
    worker: WorkerSettings = Field(default_factory=WorkerSettings)
    recovery: RecoverySettings = Field(default_factory=RecoverySettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    lessons: LessonSettings = Field(default_factory=LessonSettings)
    spend: SpendSettings = Field(default_factory=SpendSettings)
    flower: FlowerSettings = Field(default_factory=FlowerSettings)
    log: LogSettings = Field(default_factory=LogSettings)

    channels: dict[Name, ChannelSettings] = {}
    agents: dict[Name, AgentSettings] = Field(default_factory=dict, validate_default=True)
    tools: dict[Name, ToolServerSettings] = {}
    hooks: dict[Name, HookSettings] = {}
    schedules: dict[Name, ScheduleSettings] = {}

    @field_validator("agents")
    @classmethod
    def _echo_if_none(cls, agents: dict[str, AgentSettings]) -> dict[str, AgentSettings]:
        return agents or {"echo": EchoSettings(kind="echo")}

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: SecretStr | None) -> SecretStr | None:
        schemes = ("postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///")
        if url and not url.get_secret_value().startswith(schemes):
            raise ValueError("must look like postgresql://user@host:5432/replyq or sqlite:///file.db")
        return url

    @field_validator("broker_url")
    @classmethod
    def _known_broker(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://", "redis+socket://")):
            raise ValueError("must look like redis://host:6379/0; leave it out for the in-process broker")
        return url

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if self.default_agent:
            _require("default_agent", self.default_agent, "agents", self.agents)
        for name, channel in self.channels.items():
            if name in LOCAL_CHANNELS:
                raise ValueError(f"channels.{name}: this name is built in; choose another")
            if not (channel.agent or self.fallback_agent):
                raise ValueError(f"channels.{name}.agent: set it to one of {', '.join(self.agents)}")
            if channel.agent:
                _require(f"channels.{name}.agent", channel.agent, "agents", self.agents)
        for name, schedule in self.schedules.items():
            _require(f"schedules.{name}.channel", schedule.channel, "channels", [*self.channels, API_CHANNEL])
            if schedule.agent:
                _require(f"schedules.{name}.agent", schedule.agent, "agents", self.agents)
        for name, agent in self.agents.items():
            if agent.queue == UPKEEP:
                raise ValueError(f"agents.{name}.queue: 'upkeep' is built in; choose another")
            if isinstance(agent, ModelSettings):
                for server in agent.tools:
                    _require(f"agents.{name}.tools", server, "tools", self.tools)
            if isinstance(agent, PlannerSettings):
                for key, part in (("planner", agent.planner), ("executor", agent.executor)):
                    _require(f"agents.{name}.{key}", part, "agents", self.agents)
                    if isinstance(self.agents[part], PlannerSettings):
                        raise ValueError(f"agents.{name}.{key}: {part!r} is a planner; name another kind")
        return self

    @cached_property
    def fallback_agent(self) -> str | None:
        """The agent that serves where none is named."""
        return self.default_agent or (next(iter(self.agents)) if len(self.agents) == 1 else None)

    @cached_property
    def queues(self) -> list[str]:
        return sorted({agent.queue for agent in self.agents.values()})

    def tools_of(self, name: str) -> tuple[str, ...]:
        """The tool servers that an agent may use at most."""
        agent = self.agents[name]
        if isinstance(agent, PlannerSettings):
            return tuple(dict.fromkeys(self.tools_of(agent.planner) + self.tools_of(agent.executor)))
        return agent.tools if isinstance(agent, ModelSettings) else ()


def _require(key: str, name: str, table: str, defined: Collection[str]) -> None:
    if name not in defined:
        known = f", or use one of {', '.join(defined)}" if defined else ""
        raise ValueError(f"{key}: there is no [{table}.{name}]; add it{known}")
