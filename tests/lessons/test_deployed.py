"""Lessons through real replyq processes."""

import json

import pytest

from tests.fakes.model import Hang, call
from tests.fakes.tool_server import ToolServer
from tests.harness.waiting import until
from tests.lessons.events import failure, guard, verified


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ToolServer(tmp_path_factory.mktemp("tools")).over_http() as tools:
        yield tools


def test_a_tool_failure_in_two_runs_becomes_a_lesson_in_the_third_runs_prompt(
    deploy, model, server, database_url
):
    agents = {"assistant": model.settings(tools=["ops"])}
    app = deploy(agents=agents, tools={"ops": server.settings()})
    app.start()
    server.fail("lookup")
    secret = call("lookup", key="Ann's secret")
    model.script(start := Hang(secret), secret, "Sorry.", secret, "Sorry.", mended := Hang(secret), "Found.")
    # Queued, so that each run begins in the very commit that ends the one before.
    runs = [app.send(text) for text in ("Ann's secret, please", "again", "once more")]
    start.release()
    until(lambda: mended.reached)
    server.release("lookup")
    mended.release()
    third = app.wait(runs[2])
    told = ["lookup(key) failed with tool_error" in request.system for request in model.requests]
    assert told == [False] * 5 + [True] * 2

    assert app.cli("prune", env={"REPLYQ_RETENTION__COMPLETED_DAYS": "0"}).code == 0
    assert app.sql("SELECT * FROM steps") == []
    (lesson,) = app.api.get("/v1/lessons").json()["items"]
    assert (lesson["status"], lesson["fingerprint"]) == ("verified", "default|lookup|tool_error")
    assert lesson["lesson_id"] in str(third["events"])
    events = app.api.get(f"/v1/lessons/{lesson['lesson_id']}").json()["events"]
    assert [
        (runs.index(e["run_id"]), e.get("error") or e["outcome"], e.get("lesson_injected")) for e in events
    ] == [
        (0, "tool_error", None),
        (0, "tool_error", None),
        (1, "tool_error", None),
        (1, "failure", False),
        (2, "success", True),
    ]
    assert events[0]["evidence_refs"] == [f"request {runs[0]}, step tool.1.1"]
    assert "secret" not in str(events) and "out of order" not in str(events)


def test_a_damaged_projection_fails_preparation_and_the_request_is_answered_after_a_rebuild(deploy, model):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    assert app.api.get("/v1/lessons/status").json()["status"] == "UNINITIALIZED"
    events = verified("tax", "Tax is rounded per line", "default")
    assert app.api.post("/v1/lessons/events", json=events).json() == {"added": 2, "known": 0}
    app.sql("DROP TABLE lessons")
    request_id = app.send("What is the tax?")
    waiting = app.wait(request_id, "waiting")
    assert waiting["reason"] == "lessons_unavailable" and "replyq lessons rebuild" in str(waiting["events"])
    assert model.requests == []
    assert app.api.get("/v1/lessons/search", params={"text": "tax"}).json()["status"] == "UNAVAILABLE"
    assert app.api.get("/v1/lessons").status_code == 409
    status = app.cli("lessons", "status")
    assert status.code == 1 and status.out.startswith("UNAVAILABLE")

    assert app.cli("lessons", "rebuild", "--json").json["status"] == "AVAILABLE"
    app.api.post(f"/v1/requests/{request_id}/retry")
    app.wait(request_id)
    assert "- Tax is rounded per line" in model.requests[0].system


def test_an_import_is_all_or_nothing_and_idempotent_and_an_export_imports_elsewhere(deploy):
    app, elsewhere = deploy(), deploy()
    lines = [json.dumps(event) for event in (failure("a"), guard())]
    (file := app.folder / "events.jsonl").write_text("\n".join([*lines, "{oops"]))
    refused = app.cli("lessons", "import", file)
    assert refused.code == 1 and "events.jsonl: line 3" in refused.err and "Traceback" not in refused.err
    file.write_text("\n".join(lines * 2))
    assert app.cli("lessons", "import", file, "--json").json == {"added": 2, "known": 2}
    assert "operator_enforce" in app.cli("lessons", "enforce", "tax").out
    file.write_text(app.cli("lessons", "export", "tax").out)
    assert elsewhere.cli("lessons", "import", file, "--json").json["added"] == 4
    assert elsewhere.cli("lessons", "list", "--json").json == app.cli("lessons", "list", "--json").json


def test_each_action_of_an_operator_is_an_event_and_changes_what_is_retrieved(deploy):
    app = deploy()
    app.start("gateway")
    app.api.post("/v1/lessons/events", json=failure("a", lesson="ci/tax")).raise_for_status()

    def act(action, **more):
        return app.api.post("/v1/lessons/ci/tax/actions", json={"action": action, **more})

    def told():
        found = app.api.get("/v1/lessons/search", params={"project": "shop", "text": "levy"}).json()
        return [lesson["rule"] for lesson in found["lessons"]]

    assert act("enforce").is_success and act("reword", rule="Round the levy").is_success
    assert told() == ["Round the levy"]
    assert (act("enforce").status_code, act("reword").status_code) == (409, 422)
    for action, status in {
        "probation": "probationary",
        "reject": "rejected",
        "deprecate": "deprecated",
    }.items():
        assert (act(action, note="why").json()["status"], told()) == (status, [])
    actions = [event["action"] for event in act("export").json()["events"][1:]]
    assert actions == ["enforce", "reword", "probation", "reject", "deprecate", "export"]
    assert app.api.get("/v1/lessons/none").status_code == 404
    assert app.api.get("/v1/lessons", headers={"Authorization": ""}).status_code == 401
