"""A connection to an ACP agent's process."""

import asyncio
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import acp
from acp import schema
from pydantic import ValidationError

from core.agents.acp.client import Client
from core.agents.external import ended, interruption, model_failure, paragraphs
from core.agents.external.session import Relay, Session, Setup, ThreadMissing
from core.agents.protocol import Json, Prompt
from core.errors import Failure

READ_ONLY_MODES = ("read-only", "plan")
CATEGORIES = {"model": "model", "effort": "thought_level"}
# The protocol's error codes, as the HTTP statuses that mean the same.
STATUSES = {-32000: 401, -32003: 429, -32004: 503, -32600: 400, -32602: 400}
EXIT_SECONDS = 2


class AcpSession(Session):
    def __init__(
        self, setup: Setup, relay: Relay, process: asyncio.subprocess.Process, secrets: list[str]
    ) -> None:
        super().__init__(setup, relay)
        self._process = process
        self._secrets = secrets
        self._client = Client(relay, setup.read_only)
        self._agent = acp.connect_to_agent(
            cast(acp.Client, self._client), process.stdin, process.stdout, use_unstable_protocol=True
        )
        self._complaint = b""
        self._draining = asyncio.create_task(self._drain())
        self._can = schema.AgentCapabilities()
        self._thread = ""

    async def start(self) -> None:
        forms = schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities())
        with self._preparing():
            hello = await self._agent.initialize(1, schema.ClientCapabilities(elicitation=forms))
        self._can = hello.agent_capabilities or self._can
        self.about = f"{hello.agent_info.name} {hello.agent_info.version}" if hello.agent_info else "the agent"
        sessions = self._can.session_capabilities or schema.SessionCapabilities()
        self.keeps_threads = bool(self._can.load_session or sessions.resume)

    async def close(self) -> None:
        """Gives the agent a moment to save its thread and exit, as it does when its input ends."""
        self.relay.close()
        with suppress(OSError):
            await self._agent.close()
        if self._process.stdin:
            self._process.stdin.close()
        await asyncio.wait([self._draining], timeout=EXIT_SECONDS)
        self._draining.cancel()

    async def open(self, thread: str | None) -> str:
        where: Json = {"cwd": str(self.setup.workspace), "mcp_servers": []}
        with self._preparing():
            if thread:
                opened = await self._resume(thread, where)
            else:
                opened = await self._agent.new_session(**where)
            self._thread = thread or opened.session_id
            await self._configure(opened)
        return self._thread

    async def _resume(self, thread: str, where: Json) -> Any:
        if not self.keeps_threads:
            raise ThreadMissing
        resume = self._agent.load_session if self._can.load_session else self._agent.resume_session
        try:
            return await resume(session_id=thread, **where)
        except acp.RequestError as error:
            # Agents differ in how they say that they know no such session.
            if STATUSES.get(error.code) in (401, 429, 503):
                raise
            raise ThreadMissing from None

    async def _configure(self, opened: schema.LoadSessionResponse) -> None:
        options = _by_category(opened.config_options)
        for key, category in CATEGORIES.items():
            wanted, option = self.setup.frozen.get(key), options.get(category)
            if wanted and option and wanted != option.current_value:
                if wanted not in _values(option):
                    raise Failure("settings_gone", f"the agent offers no {key} {wanted!r}", kind="gone")
                changed = await self._agent.set_config_option(option.id, self._thread, wanted)
                options = _by_category(changed.config_options)  # the model decides which efforts there are
            if option:
                self.chosen[key] = wanted or option.current_value
            elif wanted:
                raise Failure("settings_gone", f"the agent lets no client choose its {key}", kind="gone")
        await self._choose_mode(opened.modes, options.get("mode"))

    async def _choose_mode(self, modes: schema.SessionModeState | None, option: Any) -> None:
        offered = _values(option) if option else [mode.id for mode in modes.available_modes] if modes else []
        careful = next((mode for mode in READ_ONLY_MODES if mode in offered), None)
        wanted = self.setup.frozen.get("mode")
        if self.setup.read_only or not (wanted or self.setup.frozen["read_only"] is False):
            wanted = careful
        elif not wanted:
            # A thread keeps its mode, and a planning stage may have left it in the careful one.
            current = option.current_value if option else modes and modes.current_mode_id
            wanted = offered[0] if careful and current == careful else None
        elif wanted not in offered:
            detail = f"the agent has no mode {wanted!r}; it offers: {', '.join(offered) or 'none'}"
            raise Failure("agent_start", detail, kind="permanent")
        if wanted and option:
            await self._agent.set_config_option(option.id, self._thread, wanted)
        elif wanted:
            await self._agent.set_session_mode(self._thread, wanted)

    async def send(self, prompt: Prompt, schema: Json | None) -> None:
        self._client.listening = True
        try:
            response = await self._agent.prompt(self._thread, self._blocks(prompt))
        except acp.RequestError as error:
            status = error.data.get("status") if isinstance(error.data, dict) else None
            status = status if isinstance(status, int) else STATUSES.get(error.code)
            raise model_failure(status, f"code {error.code}") from None
        except (OSError, ValidationError) as error:
            raise Failure("agent_exited", f"the agent broke off ({type(error).__name__})") from None
        if used := (response.field_meta or {}).get("replyq/usage"):
            self.relay.usage.append((used["model"], used["input"], used["output"]))
        if response.stop_reason == "cancelled":
            raise interruption()
        if response.stop_reason == "refusal":
            raise ended("filtered", "the agent refused to go on", "permanent")
        if response.stop_reason != "end_turn":
            raise ended("agent_error", f"the agent stopped early ({response.stop_reason})")

    async def interrupt(self) -> None:
        with suppress(OSError):
            await self._agent.cancel(self._thread)
        self.relay.close()

    def _blocks(self, prompt: Prompt) -> list[Any]:
        sees = self._can.prompt_capabilities and self._can.prompt_capabilities.image
        unseen = "(The message has images, which you cannot be shown.)" if prompt.images and not sees else ""
        text = paragraphs(self.setup.instructions, prompt.text, unseen)
        # Agents take a leading slash for a command of their own, such as /share or /logout.
        text = f"The message: {text}" if text.lstrip().startswith("/") else text
        images = [
            schema.ImageContentBlock(type="image", data=b64encode(one.data).decode(), mime_type=one.media_type)
            for one in prompt.images
            if sees
        ]
        return [schema.TextContentBlock(type="text", text=text), *images]

    async def _drain(self) -> None:
        while self._process.stderr and (chunk := await self._process.stderr.read(65536)):
            self._complaint = (self._complaint + chunk)[-65536:]

    @contextmanager
    def _preparing(self) -> Iterator[None]:
        """Before the hand-over, the agent's own words hold no chat text and are worth passing on."""
        try:
            yield
        except acp.RequestError as error:
            detail = self._scrubbed(f"the agent refused to start: {error} {error.data or ''}")
            if STATUSES.get(error.code) == 401:
                raise Failure("agent_unauthorized", detail, kind="permanent") from None
            raise Failure("agent_start", detail) from None
        except ValidationError:
            raise Failure("agent_start", "the command does not speak version 1 of ACP") from None
        except OSError:
            last = self._complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise Failure("agent_start", self._scrubbed(f"the agent exited at its start: {last}")) from None

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= 8:  # shorter values are switches, such as "1"
                text = text.replace(secret, "***")
        return text[:400]


def _by_category(options: list[Any] | None) -> dict[str, Any]:
    return {option.category: option for option in reversed(options or []) if option.type == "select"}


def _values(option: Any) -> list[str]:
    return [choice.value for entry in option.options for choice in getattr(entry, "options", [entry])]
