import json

import pytest
from aiohttp import web

from tests.fakes.model import call, calls
from tests.fakes.server import FakeServer
from tests.tools.rig import rig

BROKEN = ["exit 1", "echo not json", """echo '{"denny": "x"}'""", """echo '{"deny": true}'""", "sleep 30"]


def shell(when, script, **more):
    return {"when": when, "command": ["sh", "-c", script], "timeout": 0.2 if "sleep" in script else 30, **more}


class HookServer(FakeServer):
    def __init__(self, reply):
        super().__init__()
        self.reply, self.events = reply, []

    def routes(self):
        return [web.post("/", self.handle)]

    async def handle(self, request):
        self.events.append(await request.json())
        return self.reply(self.events[-1])


async def run(model, tools, reply, approve="never", **hooks):
    model.script(reply)
    async with rig(model.settings(), tools={"ops": tools.settings(approve=approve)}, hooks=hooks) as app:
        await app.run()
    return app.turn


async def test_a_veto_comes_before_approval_and_any_call_in_a_batch_or_alone(model, tools, tmp_path):
    hook = shell(
        "pre", f"""cat >> {tmp_path}/seen; echo '{{"deny": "Not today."}}'""", tools=["send_*", "ops.lookup"]
    )
    batch = calls(("lookup", {"key": "a"}), ("read", {"path": "x"}), ("send_invoice", {"to": "ann"}))
    turn = await run(model, tools, batch, approve="writes", policy=hook)
    assert (turn.errors, turn.questions) == (["vetoed", None, "vetoed"], {})
    assert [made["tool"] for made in tools.calls()] == ["read"]
    assert "Not today." in model.requests[1].results[2]
    assert json.loads((tmp_path / "seen").read_text().splitlines()[-1]) == {
        "when": "pre",
        "server": "ops",
        "tool": "send_invoice",
        "effect": "write",
        "arguments": {"to": "ann"},
        "request_id": "request-1",
        "conversation_id": "conversation-1",
        "sender": "ann",
    }


async def test_a_silent_hook_lets_a_call_pass_without_reading_its_input(model, tools):
    await run(
        model, tools, call("write", path="x", text="y" * 300_000), a=shell("pre", ":"), b=shell("post", "echo")
    )
    assert model.requests[1].results == ["wrote x"]


@pytest.mark.parametrize("script", BROKEN)
async def test_a_failing_pre_hook_denies(model, tools, script):
    turn = await run(model, tools, call("send_invoice", to="ann"), guard=shell("pre", script))
    assert (turn.errors, tools.calls()) == (["hook_failed"], [])
    assert "hooks.guard failed" in turn.notes[0]


async def test_a_failing_post_hook_withholds_the_output_of_a_call_that_ran(model, tools):
    with HookServer(lambda _: web.Response(status=500)) as server:
        turn = await run(
            model, tools, call("send_invoice", to="ann"), scrub={"when": "post", "url": server.url}
        )
    [result] = model.requests[1].results
    assert "ran, output withheld" in result and "invoice sent" not in result
    assert (turn.errors, len(tools.calls())) == ([None], 1)


async def test_a_redaction_comes_before_the_model_or_the_record_sees_the_output(model, tools):
    with HookServer(lambda event: web.json_response({"output": event["output"].replace("0", "#")})) as server:
        batch = calls(("flood", {"size": 50_000}), ("flood", {"size": 900, "binary": True}))
        turn = await run(model, tools, batch, scrub={"when": "post", "url": server.url})
    assert "0" * 10 not in str((turn.results, turn.outputs, model.requests[1].results))
    assert [len(data) for data in turn.outputs.values()] == [50_000]
    assert sum(len(event["binary"]) for event in server.events) == 1
