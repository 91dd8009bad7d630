"""Settings of tool servers and hooks."""

from typing import Literal

from config.base import Command, Section, Url


class ToolServerSettings(Section):
    command: Command | None = None
    url: Url | None = None
    effects: dict[str, Literal["read", "write", "idempotent"]] = {}
    approve: Literal["writes", "always", "never"] = "writes"
    approvers: Literal["sender", "admins"] = "sender"


class HookSettings(Section):
    when: Literal["pre", "post"]
