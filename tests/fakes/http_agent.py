"""A small agent that speaks all of the `http` kind's protocol: streams, questions, stopping, lost threads."""

import asyncio
import json
from collections import deque

from aiohttp import web

from tests.fakes.server import FakeServer
from tests.fakes.toy_agent import ModelFailed, add_result, complete, shell

TOKEN = "test-agent-token"


class FakeHttpAgent(FakeServer):
    def __init__(self, model_url=None, workspace=None):
        super().__init__()
        self.model_url, self.workspace = model_url, workspace
        self.posts = []  # (idempotency key, body)
        self.canned = deque()  # responses to give instead of working
        self.threads = {}
        self.open_calls = {}  # by thread, the tool call that awaits the person
        self.working = {}  # by idempotency key

    def settings(self, **more):
        return {"kind": "http", "url": self.url, "token": TOKEN, **more}

    def routes(self):
        return [web.post("/", self.post), web.delete("/", self.delete)]

    async def post(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPUnauthorized
        key, body = request.headers["Idempotency-Key"], await request.json()
        self.posts.append((key, body))
        if self.canned:
            return self.canned.popleft()
        if body["history"] and body["thread"] not in self.threads:
            raise web.HTTPGone
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await response.prepare(request)

        async def write(**event):
            await response.write(json.dumps(event).encode() + b"\n")

        self.working[key] = asyncio.create_task(self.work(body, lambda text: write(delta=text)))
        await write(**await self.working[key])
        return response

    async def delete(self, request):
        task = self.working[request.headers["Idempotency-Key"]]
        task.cancel()
        await asyncio.wait([task])
        return web.Response(status=204)

    async def work(self, body, on_text):
        messages = self.threads.setdefault(body["thread"], [{}])
        messages[0] = {"role": "system", "content": body["instructions"]}
        if body["answer"] and (call := self.open_calls.pop(body["thread"], None)):
            runs = call[1] == "shell" and body["answer"]["approved"]
            output = await shell(call[2]["command"], self.workspace) if runs else str(body["answer"])
            add_result(messages, call, output)
        else:
            task = "Go on." if body["continuation"] else body["text"]
            shape = json.dumps(body["schema"]) if body["schema"] else ""
            messages.append({"role": "user", "content": "\n".join([body["recovery"], task, shape]).strip()})
        try:
            while call := await complete(self.model_url, messages, on_text):
                if call[1] == "shell" and body["read_only"]:
                    add_result(messages, call, "read-only")
                    continue
                self.open_calls[body["thread"]] = call
                if call[1] == "shell":
                    return {"ask": {"action": "shell", "arguments": call[2]}}
                return {"ask": {"text": call[2]["question"]}}
        except ModelFailed as error:
            return {"error": "model_failed", "permanent": error.status in (400, 401)}
        return {"text": messages[-1]["content"]}
