"""A small agent on the official ACP SDK: `python -m tests.fakes.acp_agent MODEL_URL THREADS [forgetful]`.

It asks before each command, and runs none in its `plan` mode. A thread is saved with its first message.
"""

import asyncio
import json
import sys
import uuid
from pathlib import Path

import acp
from acp import schema

from tests.fakes.toy_agent import ModelFailed, add_result, complete, shell

OPTIONS = [
    schema.PermissionOption(option_id=f"id-{kind}", name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


class Toy:
    def __init__(self, url, folder, forgetful=False):
        self.url, self.folder, self.forgetful = url, Path(folder), bool(forgetful)
        self.mode = "work"
        self.messages = []

    def on_connect(self, client):
        self.client = client

    async def initialize(self, **_):
        can = schema.AgentCapabilities(load_session=not self.forgetful)
        about = schema.Implementation(name="toy", version="1")
        return schema.InitializeResponse(protocol_version=1, agent_capabilities=can, agent_info=about)

    def modes(self):
        offered = [schema.SessionMode(id=mode, name=mode) for mode in ("work", "plan")]
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=offered)

    async def new_session(self, cwd, **_):
        self.cwd, self.id = cwd, str(uuid.uuid4())
        return schema.NewSessionResponse(session_id=self.id, modes=self.modes())

    async def load_session(self, cwd, session_id, **_):
        self.cwd, self.id = cwd, session_id
        if not (self.folder / self.id).exists():
            raise acp.RequestError.session_not_found(session_id)
        self.mode, self.messages = json.loads((self.folder / self.id).read_text())
        for message in self.messages:
            if message["role"] == "assistant":
                await self.say(message["content"])
        return schema.LoadSessionResponse(modes=self.modes())

    async def set_session_mode(self, mode_id, **_):
        self.mode = mode_id

    async def prompt(self, prompt, **_):
        self.messages.append({"role": "user", "content": prompt[0].text})
        self.working = asyncio.create_task(self.work())
        try:
            await self.working
        except asyncio.CancelledError:
            return schema.PromptResponse(stop_reason="cancelled")
        except ModelFailed as error:
            codes = {401: acp.RequestError.auth_required, 429: acp.RequestError.quota_exceeded}
            raise codes.get(error.status, acp.RequestError.internal_error)() from None
        return schema.PromptResponse(stop_reason="end_turn")

    async def cancel(self, **_):
        self.working.cancel()

    async def work(self):
        self.save()
        while call := await complete(self.url, self.messages, self.say):
            add_result(self.messages, call, await getattr(self, call[1])(call[0], **call[2]))
            self.save()
        self.save()

    def save(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / self.id).write_text(json.dumps([self.mode, self.messages]))

    async def update(self, kind, name, /, **fields):
        await self.client.session_update(self.id, kind(session_update=name, **fields))

    async def say(self, text):
        content = schema.TextContentBlock(type="text", text=text)
        await self.update(schema.AgentMessageChunk, "agent_message_chunk", content=content)

    async def shell(self, id, command):
        if self.mode == "plan":
            return "not in plan mode"
        details = {"title": "Run a command", "kind": "execute", "raw_input": {"command": command}}
        await self.update(schema.ToolCallStart, "tool_call", tool_call_id=id, **details)
        reply = await self.client.request_permission(self.id, schema.ToolCallUpdate(tool_call_id=id), OPTIONS)
        choice = getattr(reply.outcome, "option_id", "cancelled")
        output = await shell(command, self.cwd) if choice == "id-allow_once" else choice
        await self.update(schema.ToolCallProgress, "tool_call_update", tool_call_id=id, status="completed")
        return output

    async def ask(self, id, question):
        form = schema.ElicitationSchema.model_validate({"properties": {"reply": {"type": "string"}}})
        mode = schema.ElicitationFormSessionMode(session_id=self.id, requested_schema=form)
        return (await self.client.create_elicitation(question, mode)).model_dump_json()


asyncio.run(acp.run_agent(Toy(*sys.argv[1:]), use_unstable_protocol=True))
