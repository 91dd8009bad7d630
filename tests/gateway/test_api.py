"""The HTTP API, and what it does with bad input."""

import stat

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.fakes.model import Error, Hang, Say
from tests.fakes.server import FakeServer
from tests.harness.waiting import until

MESSAGE = {"conversation": "c", "sender": "ann", "text": "hi"}


def test_the_same_id_gives_the_same_request_only_for_the_same_conversation_and_sender(deploy, database_url):
    app = deploy()
    app.start()
    first = app.send("hi", "c", "ann", id="1")
    assert app.send("other text", "c", "ann", id="1") == first
    assert len({first, app.send("hi", "d", "ann", id="1"), app.send("hi", "c", "bob", id="1")}) == 3
    answered = app.api.get(f"/v1/requests/{first}", params={"wait": 30}).json()
    assert (answered["state"], answered["reply"], answered["next_attempt_at"]) == ("answered", "hi", None)
    assert [event["kind"] for event in answered["events"]] == ["received", "running", "answered"]


def test_the_list_is_newest_first_with_filters_and_pages(deploy, database_url):
    app = deploy()
    app.start("gateway")
    sent = [app.send(f"m{number}", f"c{number % 2}") for number in range(5)]
    app.api.post(f"/v1/requests/{sent[2]}/stop").raise_for_status()
    seen, cursor = [], ""
    while cursor is not None:
        page = app.api.get("/v1/requests", params={"state": "", "limit": 2, "cursor": cursor}).json()
        seen, cursor = seen + [item["id"] for item in page["items"]], page["next_cursor"]
    assert seen == sent[::-1]
    assert [item["id"] for item in app.requests(conversation="c0", state="queued")] == [sent[4], sent[0]]
    assert app.cli("requests", "list", "--state", "stopped", "--json").json["items"] == app.requests(
        state="stopped"
    )


def test_bad_input_is_refused_with_its_cause_and_makes_no_turn(bot, telegram):
    app = bot()
    app.start("gateway")
    secret, update = telegram.webhook_request({"update_id": 1, "poll": {"id": "1"}}, 0)
    huge = b" " * 1_000_001
    as_json = {"Content-Type": "application/json"}
    for status, method, path, options in (
        (401, "POST", "/v1/messages", {"json": MESSAGE, "headers": {"Authorization": "Bearer wrong"}}),
        (401, "GET", "/v1/requests", {"headers": {"Authorization": "Bearer é".encode()}}),
        (401, "POST", "/hooks/tg", {"content": update}),
        (404, "POST", "/hooks/nope", {"content": update}),
        (400, "POST", "/hooks/tg", {"content": b"{", "headers": secret}),
        (400, "POST", "/hooks/tg", {"content": b"[" * 100_000, "headers": secret}),
        (413, "POST", "/hooks/tg", {"content": huge, "headers": secret}),
        (413, "POST", "/v1/messages", {"content": iter([huge]), "headers": as_json}),
        (200, "POST", "/hooks/tg", {"content": update, "headers": secret}),
        (422, "POST", "/v1/messages", {"content": b"{", "headers": as_json}),
        (422, "POST", "/v1/messages", {"json": MESSAGE | {"text": " "}}),
        (422, "POST", "/v1/messages", {"json": MESSAGE | {"agent": "nobody"}}),
        (422, "POST", "/v1/messages", {"json": MESSAGE | {"sender": "x" * 256}}),
        (422, "GET", "/v1/requests?state=lost", {}),
        (404, "GET", "/v1/requests/nope%00?wait=1", {}),
        (404, "POST", "/v1/requests/nope/retry", {}),
    ):
        response = app.api.request(method, path, **options)
        assert response.status_code == status, (path, response.text)
        assert status == 200 or isinstance(response.json()["detail"], str)
    assert app.requests() == []


def test_unstorable_characters_in_any_field_are_replaced(deploy, database_url):
    app = deploy()
    app.start()
    body = b'{"conversation": "c\\u0000", "sender": "\\ud800", "text": "a\\u0000b\\udfff", "id": "\\u0000"}'
    accepted = app.api.post("/v1/messages", content=body, headers={"Content-Type": "application/json"})
    assert app.wait(accepted.json()["request_id"])["reply"] == "a\ufffdb\ufffd"


def test_a_message_that_was_refused_can_be_sent_again_with_its_id(deploy):
    app = deploy(limits={"backlog": 1})
    app.start("gateway")
    first = app.send("one", "c")
    assert app.api.post("/v1/messages", json=MESSAGE | {"id": "2"}).status_code == 429
    app.api.post(f"/v1/requests/{first}/stop")
    assert app.request(app.send("hi", "c", id="2"))["state"] == "queued"


def test_a_streamed_request_shows_its_answer_as_it_grows(deploy, model):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.script(Say("one two three four", midway=(hang := Hang())))
    request = app.send("hi", stream=True)
    assert "one two three four".startswith(until(lambda: app.request(request)["partial"]))
    hang.release()
    assert app.wait(request)["partial"] is None


def test_a_token_is_generated_once_and_kept_private(deploy):
    app = deploy()
    del app.settings["api_token"]
    app.configure()
    app.start("gateway").kill()
    path = app.folder / ".replyq" / "api_token"
    token = path.read_text().strip()
    app.start("gateway")
    assert app.api.get("/v1/requests", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert token not in app.logs()


@pytest.fixture
def collector():
    class Collector(FakeServer):
        def routes(self):
            self.spans, self.bodies = [], b""
            return [web.post("/v1/traces", self.export)]

        async def export(self, request):
            self.bodies += (body := await request.read())
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.spans += [span for scope in resource.scope_spans for span in scope.spans]
            return web.Response()

    with Collector() as fake:
        yield fake


def test_one_trace_leads_from_webhook_to_reply_and_no_log_or_span_holds_text_or_secrets(
    bot, model, telegram, collector
):
    app = bot(log={"otlp_url": collector.url, "level": "debug"}, recovery={"delays": [0.1]})
    app.start(env={"OTEL_BSP_SCHEDULE_DELAY": "50"})
    model.script(Error(503), Error(503))
    telegram.fail("send", "drop")
    telegram.wait_for(telegram.say(telegram.person(), "private words").chat, "re: private words")
    until(lambda: [span.name for span in collector.spans].count("send") == 3)
    assert {span.name for span in collector.spans} == {"receive", "turn", "model", "send"}
    assert len({span.trace_id for span in collector.spans}) == 1
    assert app.requests()[0]["id"] in app.logs()
    for private in ("private", app.settings["channels"]["tg"]["token"], model.settings()["api_key"]):
        assert private not in app.logs()
        assert private.encode() not in collector.bodies
