"""Your own code behind a URL. docs/agents.md has the protocol."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property, partial
from uuid import uuid4

import aiohttp
from pydantic import BaseModel, ValidationError

from config.agents.external import HttpSettings
from core.agents.external import STOP_SECONDS, ExternalAgent, answer, ended, interruption, paragraphs
from core.agents.protocol import Answer, Brief, Json, Question, Turn
from core.channels.http import CONNECT_SECONDS, Http
from core.errors import Failure, FailureKind

MAX_BYTES = 10_000_000
MAX_QUESTIONS = 50


class Ask(BaseModel):
    text: str = ""
    action: str | None = None
    arguments: Json = {}


class Event(BaseModel):
    """The reply, or a line of it."""

    delta: str = ""
    text: str | None = None
    ask: Ask | None = None
    error: str | None = None
    permanent: bool = False


class HttpAgent(ExternalAgent[HttpSettings]):
    async def run(self, brief: Brief, turn: Turn) -> str:
        self.require_same_access(brief)
        if not (thread := turn.thread(self.name)):
            await turn.keep_thread(self.name, thread := str(uuid4()))
        reply = None
        for number in range(MAX_QUESTIONS + 1):
            name = f"handover-{number}"
            body = self._body(brief, turn, thread, reply) | {"continuation": turn.failures(name) > 0}
            result = await self.hand_over(name, brief, turn, partial(self._call, body, turn.key(name), turn))
            if "ask" not in result:
                return str(result["text"])
            reply = await self._ask(f"ask-{number}", Ask(**result["ask"]), brief, turn)
        raise Failure("agent_error", f"the agent asked over {MAX_QUESTIONS} questions", kind="permanent")

    async def check(self) -> str:
        # Any POST is a turn, and may have effects.
        try:
            async with self._http.session.options(self.settings.url, **self._options(STOP_SECONDS)) as response:
                if response.status not in (405, 501) and response.status >= 300:
                    raise _refusal(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Failure("agent_unreachable", f"got no response ({type(error).__name__})") from None
        return "its URL answers"

    async def close(self) -> None:
        await self._http.close()

    @cached_property
    def _http(self) -> Http:
        token = self.settings.token
        return Http({"Authorization": f"Bearer {token.get_secret_value()}"} if token else None)

    def _options(self, seconds: float | None = None, key: str | None = None) -> Json:
        timeout = aiohttp.ClientTimeout(total=seconds, connect=CONNECT_SECONDS)
        return {
            "timeout": timeout,
            "allow_redirects": False,
            "headers": {"Idempotency-Key": key} if key else {},
        }

    def _body(self, brief: Brief, turn: Turn, thread: str, reply: Answer | None) -> Json:
        images = brief.prompt.images
        return {
            "request_id": turn.request_id,
            "thread": thread,
            "sender": turn.sender,
            "text": brief.prompt.text,
            "images": [{"media_type": one.media_type, "data": b64encode(one.data).decode()} for one in images],
            "history": [asdict(exchange) for exchange in brief.history],
            "instructions": paragraphs(brief.frozen["instructions"], brief.context),
            "recovery": brief.recovery,
            "schema": brief.schema,
            "read_only": brief.read_only or self.settings.read_only is not False,
            "answer": reply and asdict(reply),
        }

    async def _ask(self, name: str, ask: Ask, brief: Brief, turn: Turn) -> Answer:
        """No process waits for this answer, so the question outlasts a restart."""
        if ask.action and self.must_not_write(brief):
            return Answer(approved=False)
        action = self.approval(ask.action, ask.arguments) if ask.action else None
        return await turn.ask(name, Question(ask.text, action))

    async def _call(self, body: Json, key: str, turn: Turn) -> Json:
        # Only an error's type is passed on: its text can hold the URL, and a URL can hold a token.
        try:
            async with self._http.session.post(
                self.settings.url, json=body, **self._options(key=key)
            ) as response:
                if response.status != 200:
                    raise _refusal(response)
                return await _result(response, turn)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            detail = f"could not connect ({type(error).__name__})"
            raise Failure("agent_unreachable", detail, outcome="unsent") from None
        except aiohttp.ClientError as error:
            raise Failure("agent_exited", f"the reply broke off ({type(error).__name__})") from None
        except asyncio.CancelledError:
            if await self._stopped(key):
                raise interruption() from None
            raise

    async def _stopped(self, key: str) -> bool:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with self._http.session.delete(
                self.settings.url, **self._options(STOP_SECONDS, key)
            ) as reply:
                return reply.status == 204
        return False


async def _result(response: aiohttp.ClientResponse, turn: Turn) -> Json:
    shown = ""
    async for line in _documents(response):
        try:
            event = Event.model_validate_json(line)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "the body"
            raise Failure("agent_protocol", f"the reply is malformed at {where} ({problem['type']})") from None
        if event.error is not None:
            kind: FailureKind = "permanent" if event.permanent else "continuation"
            raise ended("agent_error", f"the agent reported {event.error[:100]!r}", kind)
        if event.ask and (event.ask.action or event.ask.text.strip()):
            return {"ask": event.ask.model_dump()}
        if event.text is not None:
            return answer(event.text)
        turn.show(shown := shown + event.delta)
    raise Failure("agent_protocol", "the reply ended without `text`, `ask` or `error`")


async def _documents(response: aiohttp.ClientResponse) -> AsyncIterator[bytearray]:
    """The body's JSON documents: its lines if it is a stream, else all of it."""
    streamed = response.content_type in ("application/x-ndjson", "application/jsonl")
    pending = bytearray()
    async for chunk in response.content.iter_any():
        if response.content.total_bytes > MAX_BYTES:
            raise Failure("agent_protocol", f"the reply is over {MAX_BYTES} bytes")
        pending += chunk
        if streamed and b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in filter(bytearray.strip, lines):
                yield line
    if pending.strip():
        yield pending


def _refusal(response: aiohttp.ClientResponse) -> Failure:
    status = response.status
    detail = f"the agent answered HTTP {status}"
    if status == 429:
        wait = response.headers.get("Retry-After", "")
        seconds = float(wait) if wait.isdecimal() else None
        return Failure("model_rate_limited", detail, kind="quota", retry_after=seconds, outcome="unsent")
    if status == 410:
        return Failure("thread_gone", detail, kind="gone", outcome="unsent")
    if status == 408:
        return Failure("agent_unreachable", detail, outcome="unsent")
    # 409 says that a call with this key is still at work. A proxy's 5xx can come after the agent has begun.
    if status in (301, 307, 308) or (400 <= status < 500 and status != 409):
        cause = "agent_unauthorized" if status in (401, 403) else "agent_refused"
        return Failure(cause, detail, kind="permanent", outcome="unsent")
    return Failure("agent_error", detail)
