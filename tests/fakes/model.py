"""A model provider that speaks OpenAI's Chat Completions and Anthropic's Messages, streamed or not.

    with FakeModel() as model:
        app = deploy(agents={"assistant": model.settings()})
        model.script(Error(503), call("send_invoice", to="ann"), "Sent.")

Each request takes the next scripted reply; with none left, what `model.rule(request)` returns; with no rule,
or if that is None, "re: " and the last user text. A reply is a text, `Say`, `Error`, `Overflow` or `Hang`.
"""

import asyncio
import itertools
import json
import re
import time
from collections import deque
from dataclasses import dataclass

from aiohttp import web

from tests.fakes import model_wire
from tests.fakes.server import FakeServer

KEY = "test-model-key"


@dataclass
class Say:
    text: str = ""
    calls: tuple = ()  # (name, arguments); arguments given as a string are sent as they are
    reasoning: str = ""  # sent as `reasoning_content`, or as a signed thinking block
    call_id: str | None = None  # given to every call, as some local servers do
    finish: str | None = None  # "length" or "filtered"
    pause: float = 0  # seconds between the words of a stream, or before a whole reply
    # Ends the reply half-way: "drop" closes the socket, "end" ends it cleanly, "error" sends an error event.
    cut: str | None = None
    midway: "Hang | None" = None  # a stream waits half-way until this is released


@dataclass
class Error:
    status: int = 503
    retry_after: float | str | None = None
    message: str = "The service is having trouble."
    code: str | None = None


class Overflow:
    """Refuses the context as too long, in the provider's own words."""


class Hang:
    """Answers with `then` (default: the usual answer) once `release` is called. May serve many requests."""

    def __init__(self, then=None):
        self.then = then
        self.reached = 0
        self.released = False

    def release(self):
        self.released = True

    async def wait(self):
        self.reached += 1
        while not self.released:
            await asyncio.sleep(0.01)


def call(name, /, **arguments):
    return Say(calls=((name, arguments),))


def calls(*pairs):
    return Say(calls=pairs)


def text_of(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


class Request:
    """What the provider got, readable the same way for both APIs."""

    def __init__(self, api, headers, body):
        self.api, self.headers, self.body = api, headers, body
        self.at = time.time()
        self.model = body.get("model")
        self.messages = body.get("messages", [])
        self.streamed = bool(body.get("stream"))
        self.hung_up = False  # the client left before the reply was complete
        self.refused = None  # why, if the real provider would not have taken it

    def texts(self, role):
        return [text for m in self.messages if m["role"] == role and (text := text_of(m.get("content")))]

    def parts(self, *kinds):
        lists = (m["content"] for m in self.messages if isinstance(m.get("content"), list))
        return [part for parts in lists for part in parts if part["type"] in kinds]

    @property
    def system(self):
        return text_of(self.body.get("system")) + "".join(self.texts("system"))

    @property
    def said(self):
        """Every user text, oldest first."""
        return self.texts("user")

    @property
    def text(self):
        return self.said[-1] if self.said else ""

    @property
    def answered(self):
        return self.texts("assistant")

    @property
    def results(self):
        """Every tool result's text, oldest first."""
        ours = [text_of(m["content"]) for m in self.messages if m["role"] == "tool"]
        return ours + [text_of(part.get("content")) for part in self.parts("tool_result")]

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def images(self):
        return self.parts("image_url", "image")


class FakeModel(FakeServer):
    def __init__(self):
        super().__init__()
        self.requests = []
        self.replies = deque()
        self.rule = None
        self.delay = 0
        self.context_chars = None  # if set, longer conversations overflow
        self.numbers = itertools.count(1)

    def settings(self, provider="openai", **more):
        """An `[agents.NAME]` table that uses this provider."""
        base_url = self.url if provider == "anthropic" else f"{self.url}/v1"
        return {"kind": "model", "model": f"{provider}:test", "base_url": base_url, "api_key": KEY, **more}

    def script(self, *replies):
        self.replies.extend(replies)

    @property
    def texts(self):
        """The last user text of each request."""
        return [request.text for request in self.requests]

    def routes(self):
        return [web.post("/v1/chat/completions", self.handle), web.post("/v1/messages", self.handle)]

    async def handle(self, http):
        wire = model_wire.Anthropic if http.path == "/v1/messages" else model_wire.OpenAI
        request = Request(wire.name, http.headers, await http.json())
        self.requests.append(request)
        try:
            return await self.respond(http, wire, request, await self.choose(wire, request))
        except (asyncio.CancelledError, ConnectionError):
            request.hung_up = True
            raise

    async def choose(self, wire, request):
        if problem := wire.problem(request):
            request.refused = problem
            return Error(400, message=problem)
        if self.context_chars and len(json.dumps(request.messages)) > self.context_chars:
            return Overflow()
        reply = self.replies.popleft() if self.replies else self.rule and self.rule(request)
        await asyncio.sleep(self.delay)
        if isinstance(reply, Hang):
            await reply.wait()
            reply = reply.then
        reply = f"re: {request.text}" if reply is None else reply
        return Say(reply) if isinstance(reply, str) else reply

    async def respond(self, http, wire, request, reply):
        if isinstance(reply, Overflow):
            reply = Error(400, message=wire.overflow, code="context_length_exceeded")
        if isinstance(reply, Error):
            headers = {} if reply.retry_after is None else {"Retry-After": str(reply.retry_after)}
            return web.json_response(wire.error(reply), status=reply.status, headers=headers)
        made = [(reply.call_id or f"call_{next(self.numbers)}", *made) for made in reply.calls]
        if request.streamed:
            words = re.findall(r"\s*\S+|\s+", reply.text)
            return await self.stream(http, wire, reply, list(wire.events(request, reply, words, made)))
        await asyncio.sleep(reply.pause)
        if reply.cut:
            http.transport.close()
        return web.json_response(wire.whole(request, reply, made))

    async def stream(self, http, wire, reply, events):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for number, event in enumerate(events):
            if number == len(events) // 2:
                if reply.midway:
                    await reply.midway.wait()
                if reply.cut == "drop":
                    http.transport.close()
                if reply.cut == "error":
                    await response.write(wire.frame(wire.error(Error(529))))
                if reply.cut:
                    break
            await response.write(wire.frame(event))
            await asyncio.sleep(reply.pause)
        return response
