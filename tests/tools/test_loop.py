"""The model agent with a real MCP server."""

import json

import pytest

from core.agents.protocol import Answer, Prompt, Settled, Suspended
from core.errors import Failure
from tests.fakes.model import Error, Say, call, calls
from tests.tools.rig import rig


@pytest.fixture
async def app(model, tools):
    async with rig(model.settings(), tools={"ops": tools.settings(approve="never")}) as app:
        yield app


@pytest.mark.parametrize(("provider", "streaming"), [("openai", False), ("openai", True), ("anthropic", True)])
async def test_a_read_after_an_edit_in_one_batch_sees_the_edit(model, tools, provider, streaming):
    reading = ("read", {"path": "x"})
    model.script(
        calls(reading, ("write", {"path": "x", "text": "new 好"}), reading, ("environment", {})), "Done."
    )
    async with rig(model.settings(provider), tools={"ops": tools.settings(approve="never")}) as app:
        app.turn.streaming = streaming
        assert await app.run() == "Done."
    assert model.requests[1].results[:3] == ["(no such file)", "wrote x", "new 好"]
    assert [action.effect for action in app.turn.actions.values()] == [
        "read",
        "read",
        "write",
        "read",
        "read",
        "read",
    ]
    assert app.turn.closing == ["model.2"]


async def test_a_fallback_of_another_provider_carries_on_from_the_same_calls(model, tools):
    other = {key: value for key, value in model.settings("anthropic").items() if key != "kind"}
    model.script(calls(("lookup", {"key": "a"}), ("lookup", "{broken")), Error(429), "Done.")
    async with rig(model.settings(fallbacks=[other]), tools={"ops": tools.settings()}) as app:
        assert await app.run() == "Done."
    assert (model.requests[-1].api, model.requests[-1].results[0]) == ("anthropic", "value of a")


@pytest.mark.parametrize(("provider", "streaming"), [("openai", False), ("openai", True), ("anthropic", True)])
async def test_reasoning_goes_back_only_to_the_model_that_made_it(model, tools, provider, streaming):
    model.script(Say(calls=(("lookup", {"key": "a"}),), reasoning="let me think"), Error(429), "Done.")
    agent = model.settings(provider, fallbacks=[f"{provider}:other"])
    async with rig(agent, tools={"ops": tools.settings()}) as app:
        app.turn.streaming = streaming
        assert await app.run() == "Done."
    _, same, other = (json.dumps(request.messages) for request in model.requests)
    assert "let me think" in same and ("signed" in same) == (provider == "anthropic")
    assert "think" not in other + str(app.turn.shown)


async def test_calls_that_share_an_id_each_get_their_own(app, model):
    twins = Say(calls=(("lookup", {"key": "a"}), ("lookup", {"key": "b"})), call_id="call_0")
    model.script(twins, twins)
    await app.run()
    assert len({message.get("tool_call_id") for message in model.requests[-1].messages} - {None}) == 4


async def test_bad_calls_become_tool_errors_and_reach_no_server(app, model, tools):
    huge = '{"to": "ann", "amount": 123456789012345678901234567890}'
    bad = ["[1]", '{"to": ', '{"to": "\\ud800"}', "[" * 5000, huge, {"to": 5, "my secret": 1}]
    model.script(calls(("my secret!", {}), *(("send_invoice", arguments) for arguments in bad)), "Sorry.")
    assert await app.run() == "Sorry."
    assert app.turn.errors == ["unknown_tool", *["invalid_arguments"] * len(bad)]
    assert "$.to: 5 is not of type 'string'" in model.requests[1].results[-1]
    assert tools.calls() == []
    assert "secret" not in str(app.turn.actions)


async def test_a_call_cut_by_the_token_limit_is_not_made(app, model, tools):
    model.script(Say(calls=(("environment", ""),), finish="length"))
    await app.run()
    assert (app.turn.errors, tools.calls()) == (["invalid_arguments"], [])


async def test_a_tools_own_error_goes_to_the_model(app, model, tools):
    tools.fail("send_invoice")
    model.script(call("send_invoice", to="ann"))
    await app.run()
    assert app.turn.errors == ["tool_error"]
    assert "out of order" in model.requests[1].results[0]


async def test_a_write_settled_as_done_is_not_run_and_the_model_is_told(app, model, tools):
    app.turn.results["tool.1.1"] = Settled()
    model.script(call("send_invoice", to="ann"))
    await app.run()
    assert tools.calls() == []
    assert "took effect" in model.requests[1].results[0]


async def test_only_tools_in_scope_are_offered_or_run(app, model, tools):
    model.script(call("send_invoice", to="ann"))
    await app.run(read_only=True)
    assert set(model.requests[0].tools) == {
        "ask_person",
        "read_output",
        "read",
        "lookup",
        "flood",
        "environment",
    }
    assert (app.turn.errors, tools.calls()) == (["unknown_tool"], [])
    app.turn.results.clear()
    await app.run(tools=())
    assert model.requests[-1].tools == []


@pytest.mark.parametrize(
    ("settings", "asked"),
    [
        ({}, ["write"]),
        ({"approve": "always"}, ["read", "lookup", "write"]),
        ({"effects": {"lookup": "write", "write": "read"}}, ["lookup"]),
        ({"effects": {"write": "idempotent"}}, ["write"]),
    ],
)
async def test_the_table_decides_what_needs_approval(model, tools, settings, asked):
    model.script(calls(("read", {"path": "x"}), ("lookup", {"key": "k"}), ("write", {"path": "x", "text": ""})))
    async with rig(model.settings(), tools={"ops": tools.settings(**settings)}) as app:
        for label in asked:
            with pytest.raises(Suspended):
                await app.run()
            [name] = app.turn.questions.keys() - app.turn.answers.keys()
            assert app.turn.questions[name].action.label == label
            assert tools.calls(label) == []
            app.turn.answers[name] = Answer(True)
        await app.run()
    assert sorted(made["tool"] for made in tools.calls()) == ["lookup", "read", "write"]


async def test_two_servers_with_the_same_tool_are_told_apart(model, tools):
    model.script(call("b__send_invoice", to="ann"))
    async with rig(
        model.settings(), tools={"a": tools.settings(), "b": tools.settings(approve="never")}
    ) as app:
        await app.run()
    assert model.requests[1].results == ["invoice sent to ann"]


async def test_built_ins_come_with_tools_or_by_a_setting(model, tools):
    async with rig(model.settings(builtins=["ask_person"])) as app:
        await app.run()
    async with rig(model.settings(builtins=[]), tools={"ops": tools.settings()}) as app:
        await app.run()
    assert model.requests[0].tools == ["ask_person"]
    assert {"ask_person", "read_output"} & set(model.requests[1].tools) == {"read_output"}


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_steering_message_joins_after_the_rounds_results(model, tools, provider):
    model.script(call("lookup", key="a"))
    async with rig(model.settings(provider), tools={"ops": tools.settings()}) as app:
        app.turn.steers["steering.1"] = [Prompt("in French, please")]
        assert await app.run() == "re: in French, please"


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_an_overflow_shortens_results_and_parts_no_call_from_its_result(model, tools, provider):
    model.context_chars = 9000
    model.script(*[call("flood", size=6000)] * 3, "Done.")
    async with rig(model.settings(provider), tools={"ops": tools.settings()}) as app:
        assert await app.run() == "Done."
    assert len(model.requests[-1].results) == len(tools.calls()) == 3
    assert "left out" in model.requests[-1].results[0]


async def test_a_loop_is_nudged_once_and_ends_at_the_limit_with_a_true_account(model, tools):
    model.rule = lambda request: (
        "All done!" if "tool_choice" in request.body else call("send_invoice", to="ann")
    )
    async with rig(model.settings(max_rounds=5), tools={"ops": tools.settings(approve="never")}) as app:
        answer = await app.run()
        assert await app.run() == answer
    assert "limit of 5 rounds" in answer and "`send_invoice` × 5" in answer
    assert ["same call" in result for result in model.requests[-1].results] == [
        False,
        False,
        True,
        False,
        False,
    ]
    assert (len(tools.calls()), len(model.requests)) == (5, 6)


async def test_a_model_that_calls_on_at_the_limit_still_ends(model, tools):
    model.rule = lambda _: call("lookup", key="a")
    async with rig(model.settings(max_rounds=1), tools={"ops": tools.settings()}) as app:
        assert (await app.run()).startswith("I stopped at the limit")
    assert len(tools.calls()) == 1


async def test_binary_output_is_stored_and_not_shown(app, model):
    model.script(call("flood", size=3000, binary=True))
    await app.run()
    [result] = model.requests[1].results
    assert "image/png" in result and len(result) < 200
    assert [len(data) for data in app.turn.outputs.values()] == [4000]
    assert json.dumps(app.turn.results).count("AAEC") == 0


async def test_a_check_counts_the_tools_and_finds_a_misspelt_effect(model, tools):
    servers = {"ops": tools.settings(), "typo": tools.settings(effects={"lokup": "write"})}
    async with rig(model.settings(), tools=servers) as app:
        assert await app.agents.toolbox.check("ops") == "6 tools (4 read, 2 write); 2 need approval"
        with pytest.raises(Failure, match="names lokup"):
            await app.agents.toolbox.check("typo")
