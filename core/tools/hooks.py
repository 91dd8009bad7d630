"""The operator's checks around a tool call: a command given JSON on stdin, or a URL that it is posted to."""

import asyncio
from collections.abc import Mapping
from dataclasses import asdict
from fnmatch import fnmatchcase
from functools import cached_property
from io import BytesIO
from typing import TypeVar

import aiohttp
import orjson
from pydantic import BaseModel, ValidationError

from config.tools import HookSettings
from core.agents.protocol import Json, Turn
from core.errors import Failure
from core.processes import child
from core.tools.table import Output, Tool


# A misspelt key must not pass for consent, so both replies refuse keys that they don't know.
class PreReply(BaseModel, extra="forbid", strict=True):
    deny: str | None = None


class PostReply(BaseModel, extra="forbid", strict=True):
    output: str | None = None


Reply = TypeVar("Reply", PreReply, PostReply)


class Hooks:
    def __init__(self, settings: Mapping[str, HookSettings]) -> None:
        self.settings = settings

    async def veto(self, turn: Turn, tool: Tool, arguments: Json) -> Output | None:
        """What the model is told in place of a result, unless every pre-hook lets the call pass."""
        for name in self.matching("pre", tool):
            reply = await self.ask(name, turn, _event(turn, tool, arguments), PreReply)
            if reply is None:
                return Output("The call was not made: a check that must precede it failed.", "hook_failed")
            if reply.deny is not None:
                turn.note(f"hooks.{name} vetoed {tool.name}")
                return Output(f"The call was not made: a policy forbids it. {reply.deny[:2000]}", "vetoed")
        return None

    async def redact(self, turn: Turn, tool: Tool, arguments: Json, output: Output) -> Output:
        """The output as the post-hooks leave it, each seeing the one before's."""
        for name in self.matching("post", tool):
            seen = {"output": output.text, "error": output.error, "binary": [asdict(b) for b in output.binary]}
            reply = await self.ask(name, turn, _event(turn, tool, arguments) | seen, PostReply)
            if reply is None:
                ended = "reported an error" if output.error else "succeeded"
                return Output(
                    f"The tool ran, output withheld: a check on it failed. The call {ended}.", output.error
                )
            if reply.output is not None:
                output = Output(reply.output, output.error)
        return output

    def matching(self, when: str, tool: Tool) -> list[str]:
        names = tool.own_name, f"{tool.server}.{tool.own_name}"
        return [
            name
            for name, hook in self.settings.items()
            if hook.when == when and any(fnmatchcase(n, pattern) for n in names for pattern in hook.tools)
        ]

    async def ask(self, name: str, turn: Turn, event: Json, form: type[Reply]) -> Reply | None:
        """None if the hook failed."""
        hook = self.settings[name]
        body = orjson.dumps({"when": hook.when} | event)
        try:
            async with asyncio.timeout(hook.timeout):
                reply = await (self.post(hook.url, hook, body) if hook.url else _run(hook, body))
            return form.model_validate_json(reply.decode("utf-8-sig").strip() or "{}")
        except TimeoutError:
            problem = f"no reply in {hook.timeout:g} s"
        except (ValidationError, UnicodeError):
            problem = f'its reply must be empty, or {{"{next(iter(form.model_fields))}": "..."}}'
        except Failure as failure:
            problem = failure.detail
        except (aiohttp.ClientError, OSError, ValueError) as error:
            problem = type(error).__name__
        then = "not run" if hook.when == "pre" else "ran, output withheld"
        turn.note(f"hooks.{name} failed ({problem}); {event['tool']}: {then}")
        return None

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=1)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    async def post(self, url: str, hook: HookSettings, body: bytes) -> bytes:
        headers = {"Content-Type": "application/json"} | hook.plain_headers
        async with self.session.post(
            url, data=BytesIO(body), headers=headers, allow_redirects=False
        ) as response:
            if not 200 <= response.status < 300:
                raise Failure("hook_failed", f"HTTP {response.status}")
            return await response.read()

    async def close(self) -> None:
        if "session" in vars(self):
            await self.session.close()


async def _run(hook: HookSettings, body: bytes) -> bytes:
    async with child(hook.command or (), hook.env, hook.cwd) as process:
        reply, _ = await process.communicate(body + b"\n")
    if process.returncode:
        raise Failure("hook_failed", f"exit code {process.returncode}")
    return reply


def _event(turn: Turn, tool: Tool, arguments: Json) -> Json:
    return {
        "server": tool.server,
        "tool": tool.own_name,
        "effect": tool.effect,
        "arguments": arguments,
        "request_id": turn.request_id,
        "conversation_id": turn.conversation_id,
        "sender": turn.sender,
    }
