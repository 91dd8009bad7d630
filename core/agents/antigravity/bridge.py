"""The Antigravity SDK as an ACP agent, for one thread."""

import asyncio
import json
import os
import re
from base64 import b64decode
from contextlib import AsyncExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import acp
from acp import schema
from google.antigravity import (  # type: ignore[import-untyped]
    Agent,
    LocalAgentConfig,
    LocalOpenAIAgentConfig,
    types,
)
from google.antigravity.hooks import hooks, policy  # type: ignore[import-untyped]

from core.agents.antigravity import KEY_VARIABLE, OPTIONS_VARIABLE
from core.agents.external import with_options

Tool = types.BuiltinTools
# Each with the argument that says where it looks.
READING = {Tool.VIEW_FILE: "AbsolutePath", Tool.LIST_DIR: "DirectoryPath", Tool.SEARCH_DIR: "SearchPath"}
WRITING = (Tool.CREATE_FILE, Tool.EDIT_FILE, Tool.RUN_COMMAND)
CHOICES = [
    schema.PermissionOption(option_id="yes", name="Approve", kind="allow_once"),
    schema.PermissionOption(option_id="no", name="Deny", kind="reject_once"),
]


class Bridge:
    def __init__(self, stack: AsyncExitStack) -> None:
        # Taken out of the environment, which the agent's commands inherit.
        self.options = json.loads(os.environ.pop(OPTIONS_VARIABLE))
        self.key = os.environ.pop(KEY_VARIABLE, None)
        self.stack = stack
        self.cancelled = False

    def __deepcopy__(self, memo: object) -> "Bridge":
        return self  # the SDK copies its config, and with it the owner of each callback

    def on_connect(self, client: acp.Client) -> None:
        self.client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        images = schema.PromptCapabilities(image=True)
        return schema.InitializeResponse(
            protocol_version=1,
            agent_info=schema.Implementation(name="Antigravity", version=version("google-antigravity")),
            agent_capabilities=schema.AgentCapabilities(load_session=True, prompt_capabilities=images),
        )

    async def new_session(self, cwd: str, **_: Any) -> schema.NewSessionResponse:
        await self.open(cwd, str(uuid4()), types.SessionContinuationMode.CREATE_ONLY)
        return schema.NewSessionResponse(session_id=self.thread, config_options=self.config_options())

    async def load_session(self, cwd: str, session_id: str, **_: Any) -> schema.LoadSessionResponse:
        try:
            await self.open(cwd, session_id, types.SessionContinuationMode.RESUME)
        except RuntimeError as error:
            if "cannot resume" in str(error):
                raise acp.RequestError.session_not_found(session_id) from None
            raise acp.RequestError.overloaded() from None
        return schema.LoadSessionResponse(config_options=self.config_options())

    def config_options(self) -> list[Any]:
        model = self.options["model"]
        only = [schema.SessionConfigSelectOption(value=model, name=model)]
        fields = {"id": "model", "name": "Model", "category": "model", "current_value": model, "options": only}
        return [schema.SessionConfigOptionSelect(type="select", **fields)]

    async def open(self, cwd: str, thread: str, mode: types.SessionContinuationMode) -> None:
        self.thread, self.workspace = thread, Path(cwd).resolve()
        home, base_url = Path(self.options["home"]), self.options["base_url"]
        tools = [*READING, Tool.ASK_QUESTION, *(() if self.options["read_only"] else WRITING)]
        common: dict[str, Any] = {
            "model": self.options["model"],
            "system_instructions": self.options["instructions"] or None,
            "conversation_id": thread,
            "session_continuation_mode": mode,
            "save_dir": str(home / "threads"),
            "app_data_dir": str(home / "data"),
            "workspaces": [cwd],
            "capabilities": types.CapabilitiesConfig(
                enabled_tools=tools, enable_subagents=False, agent_behavior=types.AgentBehavior.INTERACTIVE
            ),
            "policies": [policy.ask_user("*", handler=self.allows)],
            "hooks": [hooks.on_interaction(self.inquire)],
            "retry_config": types.RetryConfig(api_retry=types.ModelAPIRetryConfig(max_retries=0)),
        }
        config = (
            LocalOpenAIAgentConfig(base_url=base_url, **common)
            if base_url
            else LocalAgentConfig(api_key=self.key, **common)
        )
        self.conversation = (await self.stack.enter_async_context(Agent(config))).conversation

    async def allows(self, call: types.ToolCall) -> bool:
        if call.name == Tool.ASK_QUESTION:
            return True
        if call.name in READING:
            # The SDK's own workspace policy lets the agent read elsewhere too.
            path = Path(call.args.get(READING[Tool(call.name)], ""))
            return path.is_absolute() and path.resolve().is_relative_to(self.workspace)
        asked = schema.ToolCallUpdate(tool_call_id=str(uuid4()), name=str(call.name), raw_input=call.args)
        outcome = (await self.client.request_permission(self.thread, asked, CHOICES)).outcome
        await self.report(asked.tool_call_id, "completed")  # the SDK gives the call its id only as it runs
        return getattr(outcome, "option_id", None) == "yes"

    async def inquire(self, spec: types.AskQuestionInteractionSpec) -> types.QuestionHookResult:
        form = schema.ElicitationSchema.model_validate({"properties": {"answer": {"type": "string"}}})
        mode = schema.ElicitationFormSessionMode(session_id=self.thread, requested_schema=form)
        responses = []
        for entry in spec.questions:
            asked = with_options(entry.question, [option.text for option in entry.options])
            reply = (await self.client.create_elicitation(asked, mode)).model_dump(mode="json")
            text = (reply.get("content") or {}).get("answer", "")
            responses.append(types.QuestionResponse(freeform_response=text, skipped=not text))
        return types.QuestionHookResult(responses=responses)

    async def prompt(self, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        await self.conversation.send([_content(block) for block in prompt])
        try:
            async for step in self.conversation.receive_steps():
                await self.relay(step)
        except (types.AntigravityCancelledError, types.AntigravityExecutionError) as error:
            if self.cancelled:
                return schema.PromptResponse(stop_reason="cancelled")
            raise _failure(error) from None
        except types.AntigravityConnectionError as error:
            if str(error).startswith(("Harness process exited", "Error in reader loop")):
                os._exit(1)  # any reply would claim that the turn was seen to end
            raise _failure(error) from None
        meta = {}
        if used := self.conversation.last_turn_usage:
            output = (used.candidates_token_count or 0) + (used.thoughts_token_count or 0)
            tokens = {"input": used.prompt_token_count or 0, "output": output}
            meta["replyq/usage"] = {"model": self.options["model"], **tokens}
        return schema.PromptResponse(stop_reason="end_turn", field_meta=meta)

    async def relay(self, step: types.Step) -> None:
        if step.source != types.StepSource.MODEL:
            return
        if any(call.name in WRITING for call in step.tool_calls):
            over = step.status in (types.StepStatus.DONE, types.StepStatus.ERROR)
            await self.report(step.id, "completed" if over else "in_progress")
        elif step.target == types.StepTarget.USER and step.status != types.StepStatus.ERROR:
            text = schema.TextContentBlock(type="text", text=step.content_delta)
            chunk = schema.AgentMessageChunk(
                session_update="agent_message_chunk", content=text, message_id=step.id
            )
            await self.client.session_update(self.thread, chunk)

    async def report(self, call: str, status: schema.ToolCallStatus) -> None:
        update = schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=call, status=status)
        await self.client.session_update(self.thread, update)

    async def cancel(self, **_: Any) -> None:
        self.cancelled = True
        await self.conversation.cancel()


def _content(block: Any) -> Any:
    return (
        block.text
        if block.type == "text"
        else types.Image(data=b64decode(block.data), mime_type=block.mime_type)
    )


def _failure(error: BaseException) -> acp.RequestError:
    """The SDK's errors are only text."""
    status = re.search(r"\b(?:status|code|Error) (\d{3})\b", str(error))
    return acp.RequestError.internal_error({"status": status and int(status[1])})


async def main() -> None:
    async with AsyncExitStack() as stack:
        await acp.run_agent(cast(acp.Agent, Bridge(stack)), use_unstable_protocol=True)


if __name__ == "__main__":
    asyncio.run(main())
