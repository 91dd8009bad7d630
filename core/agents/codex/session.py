"""A Codex app-server process. Its client blocks, so every call runs in a thread of the session's own."""

import asyncio
import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from openai_codex.client import CodexClient, CodexConfig
from openai_codex.errors import CodexError, InvalidRequestError, JsonRpcError
from openai_codex.models import Notification, UnknownNotification

from core.agents.external import ended, interruption, model_failure, with_options
from core.agents.external.session import Relay, Session, Setup, ThreadMissing
from core.agents.protocol import Json, Prompt
from core.errors import Failure

T = TypeVar("T")

ACTING = ("commandExecution", "fileChange", "mcpToolCall")
STATUSES = {"unauthorized": 401, "badRequest": 400, "modelNotFound": 404, "rateLimitExceeded": 429}
HOPELESS = re.compile(
    r"contextWindowExceeded|\w*LimitExceeded|\w*Policy(Violation)?|sandboxError|tooManyDenials"
)


class CodexSession(Session):
    def __init__(self, setup: Setup, relay: Relay, command: list[str], environment: dict[str, str]) -> None:
        super().__init__(setup, relay)
        config = CodexConfig(launch_args_override=tuple(command), env=environment, client_name="replyq")
        self._client = CodexClient(config, approval_handler=self._on_request)
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(3, "codex")  # one to listen, one to interrupt, one to close
        self._thread = ""
        self._turn: asyncio.Future[str] = self._loop.create_future()
        self._items: dict[str, asyncio.Future[Json]] = defaultdict(self._loop.create_future)

    async def start(self) -> None:
        self._client.start()
        server = (await self._call(self._client.initialize)).userAgent or ""
        self.about = f"Codex {server.split(' ')[0].rpartition('/')[2]}"

    async def close(self) -> None:
        self.relay.close()
        closing = self._loop.run_in_executor(self._threads, self._client.close)
        self._threads.shutdown(wait=False)
        await asyncio.shield(asyncio.gather(closing, return_exceptions=True))  # its pipe may be broken

    async def open(self, thread: str | None) -> str:
        login = await self._call(self._client.account_read)
        if login.requires_openai_auth and not login.account:
            detail = "Codex has no login: set api_key, or home to a folder where `codex login` was run"
            raise Failure("agent_unauthorized", detail, kind="permanent")
        options = {
            "cwd": str(self.setup.workspace),
            "model": self.setup.frozen["model"],
            "permissions": "replyq",
            # "never" keeps every command inside the sandbox; "untrusted" asks before each.
            "approvalPolicy": "never" if self.setup.read_only else "untrusted",
            "approvalsReviewer": "user",
        }
        opened = await self._call(
            lambda: self._resume(thread, options) if thread else self._client.thread_start(options)
        )
        frozen, default = self.setup.frozen, opened.model_dump(mode="json", include={"reasoning_effort"})
        # An empty effort is the model's own, as opposed to one that is still to be found out.
        effort = default["reasoning_effort"] or "" if frozen["effort"] is None else frozen["effort"]
        self.chosen = {"model": opened.model, "effort": effort}
        self._thread = opened.thread.id
        return self._thread

    def _resume(self, thread: str, options: Json) -> Any:
        try:
            return self._client.thread_resume(thread, options | {"excludeTurns": True})
        except InvalidRequestError as error:
            if "no rollout found" in error.message:
                raise ThreadMissing from None
            raise

    async def send(self, prompt: Prompt, schema: Json | None) -> None:
        items: list[Json] = [{"type": "text", "text": prompt.text}]
        for image in prompt.images:
            url = f"data:{image.media_type};base64,{b64encode(image.data).decode()}"
            items.append({"type": "image", "url": url})
        # A thread's own instructions are fixed at its start; a mode's follow the settings and the goals.
        settings = {
            "model": self.chosen["model"],
            "reasoning_effort": self.chosen["effort"] or None,
            "developer_instructions": self.setup.instructions or None,
        }
        options: Json = {"outputSchema": schema, "collaborationMode": {"mode": "default", "settings": settings}}
        turn = (await self._call(self._client.turn_start, self._thread, items, options)).turn.id
        self._turn.set_result(turn)
        while True:
            event = await self._call(self._client.next_turn_notification, turn)
            if event.method == "turn/completed":
                return self._finish(_fields(event)["turn"])
            self._hear(event.method, _fields(event))

    async def interrupt(self) -> None:
        self.relay.close()  # an open question blocks the client's only reader
        await self._call(self._client.turn_interrupt, self._thread, await asyncio.shield(self._turn))

    def _hear(self, method: str, fields: Json) -> None:
        item = fields.get("item", {})
        if method == "item/agentMessage/delta":
            self.relay.say(fields["itemId"], fields["delta"])
        elif method == "item/started" and item["type"] in ACTING:
            self.relay.running.add(item["id"])
            if not self._items[item["id"]].done():
                self._items[item["id"]].set_result(item)
        elif method == "item/completed":
            self.relay.heard.set()
            self.relay.running.discard(item["id"])
            if item["type"] == "agentMessage":
                self.relay.say(item["id"], item["text"], whole=True)
        elif method == "thread/tokenUsage/updated":
            used = fields["tokenUsage"]["last"]
            self.relay.usage.append((self.chosen["model"], used["inputTokens"], used["outputTokens"]))

    def _finish(self, turn: Json) -> None:
        if turn["status"] == "interrupted":
            raise interruption()
        if turn["status"] != "completed":
            raise _failure(turn.get("error") or {})

    def _on_request(self, method: str, params: Json | None) -> Json:
        """Runs in the client's reader thread. Without a handler, the SDK would approve everything."""
        return asyncio.run_coroutine_threadsafe(self._decide(method, params or {}), self._loop).result()

    async def _decide(self, method: str, params: Json) -> Json:
        match method:
            case "item/commandExecution/requestApproval":
                shown = ("command", "cwd", "reason", "additionalPermissions", "networkApprovalContext")
                return await self._decision("run_command", {key: params.get(key) for key in shown})
            case "item/fileChange/requestApproval":
                item = await self._items[params["itemId"]]
                details = {key: params.get(key) for key in ("reason", "grantRoot")}
                return await self._decision("change_files", {"changes": item["changes"], **details})
            case "item/tool/requestUserInput":
                return {"answers": {one["id"]: await self._answer(one) for one in params["questions"]}}
            case "mcpServer/elicitation/request":
                # With no fields to fill in, this is how Codex asks whether it may call a server's tool.
                plain = not params.get("requestedSchema", {"properties": True}).get("properties")
                details = {"server": params["serverName"], "request": params.get("message")}
                details["arguments"] = (params.get("_meta") or {}).get("tool_params")
                allowed = plain and await self._approved("call_tool", details)
                return {"action": "accept", "content": {}} if allowed else {"action": "decline"}
            case "item/permissions/requestApproval":
                return {"permissions": {}}  # the sandbox is for the settings to widen
        return {}

    async def _approved(self, label: str, arguments: Json) -> bool:
        return not self.setup.read_only and await self.relay.approve(label, arguments)

    async def _decision(self, label: str, arguments: Json) -> Json:
        if await self._approved(label, arguments):
            return {"decision": "accept"}
        return {"decision": "cancel" if self.relay.closed else "decline"}

    async def _answer(self, question: Json) -> Json:
        if question.get("isSecret"):  # a chat is no place for one
            return {"answers": []}
        options = [f"{one['label']}: {one['description']}" for one in question.get("options") or []]
        text = await self.relay.inquire(with_options(question["question"], options))
        return {"answers": [text] if text else []}

    async def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return await self._loop.run_in_executor(self._threads, function, *arguments)
        except JsonRpcError as error:
            detail = f"Codex refused a call ({error.code})" + ("" if self._thread else f": {error.message}")
            outcome: Any = "unknown" if self._turn.done() or error.code == -32603 else "unsent"
            raise Failure("agent_error", detail, outcome=outcome) from None
        except (CodexError, OSError) as error:
            # Its last words can quote the chat, once it has been given any.
            detail = "Codex has exited" if self.about else f"Codex did not start: {str(error)[-300:]}"
            raise Failure("agent_exited" if self.about else "agent_start", detail) from None


def _fields(event: Notification) -> Json:
    if isinstance(event.payload, UnknownNotification):
        return event.payload.params
    return event.payload.model_dump(mode="json", by_alias=True)


def _failure(error: Json) -> Failure:
    info = error.get("codexErrorInfo") or "other"
    if isinstance(info, dict):
        [(code, details)] = info.items()
        return model_failure(details.get("httpStatusCode"), code)
    if info not in STATUSES and HOPELESS.fullmatch(info):
        return ended("agent_refused", f"Codex ended the turn with {info}", "permanent")
    # A 400, such as for a schema that the provider does not take, comes as its bare body.
    refused = "invalid_request_error" in error.get("message", "")
    return model_failure(STATUSES.get(info, 400 if refused else None), info)
