"""Starting, losing and ending MCP servers, and what each loss proves about a write."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest
from aiohttp import ClientSession, web
from pydantic import ValidationError

from config.tools import ToolServerSettings
from tests.fakes.model import call, calls
from tests.fakes.server import FakeServer
from tests.harness.waiting import until
from tests.tools.rig import MemoryTurn, gone, rig


async def test_a_stdio_server_is_started_once_cleanly_and_again_when_it_dies(model, stdio_tools, monkeypatch):
    monkeypatch.setenv("REPLYQ_API_TOKEN", "secret")
    settings = stdio_tools.settings(approve="never", env={"GIVEN": "yes"})
    async with rig(model.settings(), tools={"ops": settings}) as app:
        await asyncio.gather(*(app.agents.toolbox.check("ops") for _ in range(3)))
        model.script(calls(("environment", {}), ("lookup", {"key": "a"})))
        await app.run()
        environment = json.loads(model.requests[-1].results[0])
        assert environment["GIVEN"] == "yes" and "secret" not in environment.values()
        [first] = {made["pid"] for made in stdio_tools.calls()}

        # Dead while idle: the next write goes to a new process, and is not in doubt.
        psutil.Process(first).kill()
        await asyncio.to_thread(until, lambda: not app.agents.toolbox.servers["ops"].connection.usable)
        app.turn = MemoryTurn()
        model.script(call("send_invoice", to="ann"))
        await app.run()
        assert model.requests[-1].results == ["invoice sent to ann"]

        stdio_tools.die("send_invoice")
        app.turn = MemoryTurn()
        model.script(call("send_invoice", to="bob"))
        failure = await app.failure()
        assert (failure.cause, failure.outcome) == ("tool_server_lost", "unknown")
        assert len(stdio_tools.calls("send_invoice")) == 2
        app.turn = MemoryTurn()
        model.script(call("lookup", key="b"))
        await app.run()
    assert gone(stdio_tools.calls("lookup")[-1]["pid"])


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["no-such-program"], "was not found"),
        (["true"], "closed the connection"),
        (["sh", "-c", "cat >/dev/null"], "in time"),
    ],
)
async def test_a_server_that_cannot_start_fails_before_the_model_is_called(model, command, said):
    limit = 0.2 if said == "in time" else 30
    async with rig(model.settings(), tools={"ops": {"command": command, "start_timeout": limit}}) as app:
        failure = await app.failure()
    assert (failure.cause, failure.kind) == ("tool_server_unavailable", "transient")
    assert "tools.ops" in failure.detail and said in failure.detail
    assert model.requests == []


async def test_a_time_out_is_an_error_for_a_read_and_unknown_for_a_write(model, tools):
    tools.block("lookup")
    tools.block("send_invoice")
    model.script(calls(("lookup", {"key": "a"}), ("send_invoice", {"to": "ann"})))
    async with rig(model.settings(), tools={"ops": tools.settings(approve="never", timeout=0.3)}) as app:
        failure = await app.failure()
    assert app.turn.errors == ["tool_timeout"]
    assert (failure.cause, failure.outcome) == ("tool_timeout", "unknown")


class Proxy(FakeServer):
    """Passes requests on. While `spoil` is set, a tool's response is replaced once the tool has run."""

    def __init__(self, target):
        super().__init__()
        self.target, self.spoil, self.headers = target, None, []

    def routes(self):
        return [web.post("/mcp", self.forward)]

    async def forward(self, request):
        self.headers.append(request.headers)
        headers = {key: value for key, value in request.headers.items() if key != "Host"}
        body = await request.read()
        async with ClientSession() as http, http.post(self.target, data=body, headers=headers) as response:
            passed = web.Response(
                status=response.status, body=await response.read(), content_type=response.content_type
            )
            if session := response.headers.get("Mcp-Session-Id"):
                passed.headers["Mcp-Session-Id"] = session
        if self.spoil == "drop":
            request.transport.abort()
        passed.force_close()
        return web.Response(status=504) if self.spoil else passed


@pytest.mark.parametrize("spoil", ["drop", "504"])
async def test_a_write_is_unsent_only_if_the_connection_was_refused(model, tools, spoil):
    with Proxy(tools.url) as proxy:
        settings = {"url": f"{proxy.url}/mcp", "approve": "never", "headers": {"Authorization": "Bearer t"}}
        async with rig(model.settings(), tools={"ops": settings}) as app:
            await app.agents.toolbox.check("ops")
            model.script(call("send_invoice", to="ann"))
            proxy.stop()
            assert ((await app.failure()).outcome, tools.calls()) == ("unsent", [])
            proxy.start()
            proxy.spoil = spoil
            assert ((await app.failure()).outcome, len(tools.calls())) == ("unknown", 1)
    assert {headers["Authorization"] for headers in proxy.headers} == {"Bearer t"}


class Forgetful(Proxy):
    """Speaks only the older protocol, which has sessions, and can forget them as a restart does."""

    forgotten = ()

    async def forward(self, request):
        if (await request.json()).get("method") == "server/discover":
            return web.Response(status=400)
        if request.headers.get("Mcp-Session-Id") in self.forgotten:
            return web.Response(status=404)
        return await super().forward(request)


async def test_a_write_that_a_restarted_server_turns_away_goes_through_a_new_session(model, tools):
    with Forgetful(tools.url) as proxy:
        async with rig(model.settings(), tools={"ops": {"url": f"{proxy.url}/mcp", "approve": "never"}}) as app:
            await app.agents.toolbox.check("ops")
            proxy.forgotten = [proxy.headers[-1]["Mcp-Session-Id"]]
            model.script(call("send_invoice", to="ann"))
            await app.run()
    assert (model.requests[-1].results, len(tools.calls())) == (["invoice sent to ann"], 1)


class Locked(FakeServer):
    def routes(self):
        async def refuse(_):
            return web.Response(status=401)

        return [web.post("/mcp", refuse)]


async def test_a_server_that_refuses_the_credentials_is_named_without_them(model):
    with Locked() as server:
        async with rig(model.settings(), tools={"ops": {"url": f"{server.url}/mcp?key=secret"}}) as app:
            assert (await app.failure()).detail == "tools.ops: it answered HTTP 401; check url and headers"


def test_a_child_and_its_children_end_when_their_owner_is_killed():
    script = """
import asyncio, shutil
from core.processes import child

async def main():
    apart = "setsid" if shutil.which("setsid") else ""
    script = f"trap '' TERM; sleep 300 & first=$!; {apart} sleep 300 & echo $$ $first $!; wait"
    async with child(["sh", "-c", script]) as process:
        print((await process.stdout.readline()).decode(), end="", flush=True)
        await asyncio.sleep(300)

asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as owner:
        pids = [int(pid) for pid in owner.stdout.readline().split()]
        assert len(pids) == 3 and not any(map(gone, pids))
        owner.kill()
    until(lambda: all(map(gone, pids)))


@pytest.mark.parametrize("wrong", [{}, {"command": ["x"], "url": "http://127.0.0.1:1/mcp"}])
def test_a_server_needs_either_a_command_or_a_url(wrong):
    with pytest.raises(ValidationError, match="either command or url"):
        ToolServerSettings(**wrong)
