"""The model agent without tools, on both providers' APIs."""

import asyncio
import json
import subprocess
import sys
import time
from email.utils import formatdate

import pytest
from pydantic import ValidationError

from config.agents.model import ModelSettings
from core.agents.model.endpoint import HOMES, Endpoint
from core.agents.protocol import Exchange, Image
from core.errors import Failure
from tests.fakes.model import KEY, Error, Hang, Overflow, Say
from tests.harness.waiting import until
from tests.tools.rig import MemoryTurn, rig

HISTORY = [Exchange(f"question {number} " + "x" * 300, f"answer {number}") for number in range(20)]


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
async def app(model, provider):
    async with rig(model.settings(provider, instructions="Be brief.")) as app:
        yield app


async def test_a_plain_turn_is_one_call_and_one_closing_step(app, model, provider):
    assert await app.run("hi", history=[Exchange("before", "earlier")]) == "re: hi"
    [request] = model.requests
    assert (request.model, request.said, request.answered) == ("test", ["before", "hi"], ["earlier"])
    assert request.streamed == (provider == "anthropic")
    assert "tools" not in request.body
    assert KEY in request.headers["Authorization"]
    assert app.turn.closing == ["model.1"]
    assert app.turn.usage == [(f"{provider}:test", 10, 5)]
    assert app.turn.shown == app.turn.notes == []


async def test_goals_and_the_recovery_context_go_in_the_instructions(app, model):
    await app.run("hi", context="Refunds need a manager.", recovery="Do not repeat send_invoice.")
    assert model.requests[0].system == "Be brief.\n\nRefunds need a manager.\n\nDo not repeat send_invoice."
    assert model.requests[0].said == ["hi"]


async def test_a_streamed_answer_is_shown_as_it_grows(app, model):
    app.turn.streaming = True
    model.script("one two three")
    assert await app.run() == "one two three"
    assert app.turn.shown == ["one", "one two", "one two three"]
    assert app.turn.usage[0][1:] == (10, 5)


@pytest.mark.parametrize("cut", ["drop", "end", "error"])
async def test_a_cut_stream_is_never_taken_for_an_answer(app, model, cut):
    app.turn.streaming = True
    model.script(Say("one two three four five six seven eight", cut=cut, pause=0.002))
    failure = await app.failure()
    assert (failure.cause, failure.kind) == ("model_unavailable", "transient")
    assert app.turn.results == {}


async def test_a_call_that_has_shown_text_gets_no_second_try(app, model):
    app.turn.streaming = True
    model.script(Say("one two three four five six seven eight", cut="end"))
    await app.failure()
    assert len(model.requests) == 1


async def test_an_answer_cut_by_the_token_limit_says_so(app, model):
    model.script(Say("It was a dark and", finish="length"))
    answer = await app.run()
    assert answer.startswith("It was a dark and") and "cut off" in answer


@pytest.mark.parametrize("streaming", [False, True])
async def test_half_of_a_surrogate_pair_does_not_spoil_an_answer(app, model, streaming):
    app.turn.streaming = streaming
    model.script("a \ud83d b 😀")
    assert await app.run() == "a \ufffd b 😀"


@pytest.mark.parametrize("first", [Error(503), Say(cut="drop")])
async def test_a_call_that_fails_before_any_output_is_tried_once_more(app, model, first):
    model.script(first)
    assert await app.run("hi") == "re: hi"
    [note] = app.turn.notes
    assert "trying once more" in note


async def test_errors_are_sorted_for_recovery_and_quote_no_text(app, model):
    for reply, cause, kind, calls in [
        (Error(500, message="cannot do: my secret"), "model_unavailable", "transient", 2),
        (Error(529), "model_unavailable", "transient", 2),
        (Error(503, retry_after=5), "model_unavailable", "transient", 1),
        (Error(429), "model_rate_limited", "quota", 1),
        (Error(401, message=f"bad key {KEY}"), "model_auth", "permanent", 1),
        (Error(404), "model_not_found", "permanent", 1),
        (Error(400, message="cannot do: my secret"), "model_refused", "permanent", 1),
        (Overflow(), "context_too_long", "permanent", 1),
        (Say(" \n"), "empty_answer", "permanent", 1),
        (Say(finish="length"), "empty_answer", "permanent", 1),
        (Say("Well,", finish="filtered"), "filtered", "permanent", 1),
    ]:
        model.requests.clear()
        model.rule = lambda _, reply=reply: reply
        failure = await app.failure("my secret")
        assert (failure.cause, failure.kind, len(model.requests)) == (cause, kind, calls)
        told = f"{failure} {failure.detail} {app.turn.notes}"
        assert "my secret" not in told and KEY not in told
    assert app.turn.results == {}


async def test_retry_after_is_read_as_seconds_or_as_a_date(app, model):
    model.script(Error(429, 7), Error(429, formatdate(time.time() + 600, usegmt=True)), Error(429, "soon"))
    assert (await app.failure()).retry_after == 7
    assert 500 < (await app.failure()).retry_after <= 600
    assert (await app.failure()).retry_after is None


async def test_a_refused_connection_is_a_passing_failure(app, model):
    model.stop()
    failure = await app.failure()
    assert failure.kind == "transient" and "could not connect" in failure.detail


async def test_a_stop_ends_the_call_at_the_provider(app, model):
    model.script(hang := Hang())
    run = asyncio.create_task(app.run())
    await asyncio.to_thread(until, lambda: hang.reached)
    run.cancel()
    await asyncio.to_thread(until, lambda: model.requests[0].hung_up)
    assert run.cancelled()


async def test_no_connection_limit_holds_calls_back(app, model):
    hang = Hang()
    model.rule = lambda _: hang

    async def one():
        app.turn = MemoryTurn()
        return await app.run()

    runs = asyncio.gather(*(one() for _ in range(120)))
    await asyncio.to_thread(until, lambda: hang.reached == 120)
    hang.release()
    assert await runs == ["re: hello"] * 120


async def test_an_overflow_is_followed_by_a_smaller_request_with_the_message_once(app, model):
    model.context_chars = 2000
    assert await app.run("the question", history=HISTORY) == "re: the question"
    sizes = [len(request.messages) for request in model.requests]
    assert sizes == sorted(set(sizes), reverse=True) and len(sizes) > 1
    assert model.requests[-1].answered[-1] == "answer 19"
    assert all(request.said.count("the question") == 1 for request in model.requests)


async def test_history_is_trimmed_from_the_oldest_to_fit_the_context(model):
    async with rig(model.settings(context_tokens=1000)) as app:
        await app.run(history=HISTORY)
    assert model.requests[0].answered == [f"answer {number}" for number in range(16, 20)]


async def test_images_and_blank_messages_reach_the_model(app, model):
    model.script("A cat.")
    assert await app.run("", images=(Image("image/png", b"png!"),), history=[Exchange("", "Hm?")]) == "A cat."
    assert "cG5nIQ==" in json.dumps(model.requests[0].images)


async def test_a_schema_is_enforced_where_the_endpoint_can_and_asked_for_where_not(app, model):
    schema = {"type": "object", "properties": {"steps": {"type": "integer"}}}
    model.script(Error(400), '{"steps": 1}')
    assert await app.run(schema=schema) == '{"steps": 1}'
    formats = [r.body.get("response_format") or r.body.get("output_config") for r in model.requests]
    assert "steps" in json.dumps(formats[0]) and formats[1] is None
    assert json.dumps(schema) in model.requests[1].system


async def test_fallbacks_are_tried_in_order_across_providers(model):
    other = {key: value for key, value in model.settings("anthropic").items() if key != "kind"}
    async with rig(model.settings(fallbacks=["openai:second", other])) as app:
        model.script(Error(503), Error(503), Error(429))
        assert await app.run("hi") == "re: hi"
    tried = [(request.api, request.model) for request in model.requests]
    assert tried == [("openai", "test"), ("openai", "test"), ("openai", "second"), ("anthropic", "test")]
    assert "falling back to openai:second" in app.turn.notes[1]
    assert "HTTP 429" in app.turn.notes[2]
    assert app.turn.usage == [("anthropic:test", 10, 5)]


async def test_a_request_stays_retryable_if_any_of_its_models_may_come_back(model):
    async with rig(model.settings(fallbacks=["openai:second"])) as app:
        model.script(Error(401), Error(503))
        assert (await app.failure()).kind == "transient"


async def test_a_model_that_hangs_leaves_time_for_its_fallback(model):
    fallback = {"model": "openai:second", "base_url": f"{model.url}/v1", "timeout": 60}
    async with rig(model.settings(fallbacks=[fallback]), worker={"step_timeout": 0.4}) as app:
        model.rule = lambda request: Hang() if request.model == "test" else None
        assert await app.run("hi") == "re: hi"
    assert "silent" in app.turn.notes[0]


async def test_a_run_keeps_its_frozen_settings_but_uses_todays_key(model):
    async with rig(model.settings(instructions="Old.", options={"temperature": 0})) as app:
        frozen = app.agent.freeze()
    assert KEY not in json.dumps(frozen) and model.url not in json.dumps(frozen)
    async with rig(model.settings(instructions="New.", model="openai:new", api_key="rotated")) as app:
        await app.run(frozen=frozen)
    [request] = model.requests
    assert (request.model, request.system, request.body["temperature"]) == ("test", "Old.", 0)
    assert request.headers["Authorization"] == "Bearer rotated"
    async with rig(model.settings(base_url=f"{model.url}/elsewhere")) as app:
        assert (await app.failure(frozen=frozen)).kind == "gone"
        assert (await app.failure(frozen={})).kind == "gone"


async def test_a_key_in_the_environment_goes_to_its_provider_and_nobody_else(model, provider, monkeypatch):
    monkeypatch.delenv(f"{provider.upper()}_BASE_URL", raising=False)
    for variable in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{provider.upper()}_{variable}", "from-the-environment")
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "Authorization: Bearer from-the-environment")
    async with rig(model.settings(provider, api_key=None)) as app:
        await app.run()
    assert "from-the-environment" not in str(model.requests[0].headers)
    assert Endpoint.of(ModelSettings(kind="model", model=f"{provider}:x")).key == "from-the-environment"


async def test_headers_in_the_environment_go_to_the_environments_endpoint(model, provider, monkeypatch):
    settings = model.settings(provider)
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", settings.pop("base_url"))
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "X-Team: blue")
    async with rig(settings) as app:
        await app.run()
    assert model.requests[0].headers["X-Team"] == "blue"


async def test_a_missing_key_names_the_fix(model, provider, monkeypatch):
    monkeypatch.setitem(HOMES, provider, model.url)
    for variable in ("API_KEY", "BASE_URL"):
        monkeypatch.delenv(f"{provider.upper()}_{variable}", raising=False)
    async with rig({"kind": "model", "model": f"{provider}:x"}) as app:
        failure = await app.failure()
    assert failure.cause == "model_auth" and f"set {provider.upper()}_API_KEY" in failure.detail


async def test_ollama_needs_no_key_and_keeps_a_models_tag(model):
    async with rig(
        {"kind": "model", "model": "ollama:llama3:8b", "base_url": f"{model.url}/v1", "max_tokens": 9}
    ) as app:
        await app.run()
    assert (model.requests[0].model, model.requests[0].body["max_tokens"]) == ("llama3:8b", 9)


async def test_a_check_calls_the_model_and_passes_on_the_providers_words(app, model):
    assert "answered" in await app.agent.check()
    model.script(Error(400, message=f"The balance of {KEY} is too low."))
    with pytest.raises(Failure, match=r"The balance of \*\*\* is too low"):
        await app.agent.check()


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"model": "gpt-test"}, "openai:NAME"),
        ({"model": "openai:x", "fallbacks": ["llama3:8b"]}, "ollama:NAME"),
        ({"model": "openai:x", "options": {"stream": True}}, "sets stream itself"),
    ],
)
def test_a_wrong_setting_names_the_fix(wrong, advice):
    with pytest.raises(ValidationError, match=advice):
        ModelSettings(kind="model", **wrong)


def test_a_plain_agent_imports_nothing_that_it_does_not_use(model):
    script = (
        "import sys; from config.settings import Settings; from core.agents import Agents;"
        f"Agents(Settings(agents={{'a': {model.settings()}}}))['a'];"
        "print([name for name in ('openai', 'anthropic', 'mcp', 'jsonschema') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "['openai']"
