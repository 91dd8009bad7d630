"""Real replyq processes, broken and killed around tool calls."""

from tests.fakes.model import Error, Hang, call, calls
from tests.harness.waiting import until
from tests.tools.rig import gone, restart

INVOICE = call("send_invoice", to="ann")


def test_a_write_succeeds_and_the_next_model_call_fails(desk, model, tools, database_url):
    app = desk(tools.settings(approve="never"))
    model.script(INVOICE, Error(503), Error(503), "Sent.")
    request = app.wait(app.send("bill ann"))
    assert request["reply"] == "Sent."
    assert [attempt["budget"] for attempt in request["attempts"]][1:] == ["resume"]
    assert len(tools.calls()) == 1
    retry = model.requests[-1]
    assert (retry.said, retry.results) == (["bill ann"], ["invoice sent to ann"])
    assert "send_invoice" in retry.system and "must not be repeated" in retry.system


def test_a_turn_killed_between_two_calls_repeats_no_finished_step(desk, model, tools, database_url):
    app = desk(tools.settings(approve="never"))
    tools.block("lookup")
    batch = calls(("read", {"path": "x"}), ("send_invoice", {"to": "ann"}), ("lookup", {"key": "k"}))
    model.script(batch, "Done.")
    request_id = app.send("go")
    until(lambda: tools.calls("lookup"), why=app.logs)
    restart(app)
    tools.release("lookup")
    assert app.wait(request_id)["reply"] == "Done."
    assert [made["tool"] for made in tools.calls()] == ["read", "send_invoice", "lookup", "lookup"]
    assert [request.results for request in model.requests] == [
        [],
        ["(no such file)", "invoice sent to ann", "value of k"],
    ]


def test_a_worker_killed_inside_writes_holds_each_until_a_person_settles_it(desk, model, tools, database_url):
    app = desk(tools.settings(approve="never", effects={"write": "idempotent"}))
    outcomes = ("done", "redo", "drop")
    model.rule = lambda request: (
        request.results[0]
        if request.results
        else call("send_invoice", to=request.text)
        if request.text in outcomes
        else call("write", path="x", text="safe")
    )
    tools.block("send_invoice")
    tools.block("write")
    ids = {text: app.send(text, conversation=text) for text in (*outcomes, "repeatable")}
    until(lambda: len(tools.calls()) == 4, why=app.logs)
    restart(app)
    tools.release("send_invoice")
    tools.release("write")

    assert app.wait(ids["repeatable"])["reply"] == "wrote x"
    for outcome in outcomes:
        assert app.wait(ids[outcome], "held")["reason"] == "unknown_effect"
        assert app.api.post(f"/v1/requests/{ids[outcome]}/retry").status_code == 409
    assert len(tools.calls("send_invoice")) == 3

    for outcome in outcomes:
        resolve = f"/v1/requests/{ids[outcome]}/resolve"
        assert app.api.post(resolve, json={"outcome": outcome}).is_success
        assert app.api.post(resolve, json={"outcome": "redo"}).status_code == 409
    assert "took effect" in app.wait(ids["done"])["reply"]
    assert app.wait(ids["redo"])["reply"] == "invoice sent to redo"
    app.wait(ids["drop"], "stopped")
    assert sorted(made["arguments"]["to"] for made in tools.calls("send_invoice")) == [
        "done",
        "drop",
        "redo",
        "redo",
    ]


def test_the_worker_dies_inside_a_write_tool(desk, model, stdio_tools, chat):
    app = desk(stdio_tools.settings(approve="never"), channels=chat.channels)
    stdio_tools.block("send_invoice")
    model.script(INVOICE, "Sent.")
    chat.say(chat.ann, "bill ann")
    [made] = until(stdio_tools.calls, why=app.logs)
    restart(app)
    until(lambda: gone(made["pid"]))
    stdio_tools.release("send_invoice")
    notice = chat.wait_for(chat.direct(chat.ann), "send_invoice may have run")

    restart(app)
    chat.say(chat.ann, "/status")
    chat.wait_for(chat.direct(chat.ann), "Paused")
    assert app.wait_for_any("held")["reason"] == "unknown_effect"
    chat.press(chat.ann, notice, "It happened")
    chat.wait_for(chat.direct(chat.ann), "Sent.")
    assert len(stdio_tools.calls()) == 1


def test_a_stop_during_a_write_lets_it_finish_and_starts_no_other(desk, model, tools):
    app = desk(tools.settings(approve="never"))
    tools.block("send_invoice")
    model.script(calls(("send_invoice", {"to": "ann"}), ("send_invoice", {"to": "bob"})))
    request_id = app.send("bill them")
    until(tools.calls, why=app.logs)
    assert app.api.post(f"/v1/requests/{request_id}/stop").is_success
    tools.release("send_invoice")
    app.wait(request_id, "stopped")
    assert (len(tools.calls()), len(model.requests)) == (1, 1)


def test_a_write_that_never_left_is_retried_without_a_person(desk, model, stdio_tools):
    model.script(hang := Hang(INVOICE), "Sent.")
    with stdio_tools.over_http():
        app = desk(stdio_tools.settings(approve="never"), recovery={"delays": [600]})
        request_id = app.send("bill ann")
        until(lambda: hang.reached, why=app.logs)
    hang.release()
    app.wait(request_id, "waiting")
    with stdio_tools.over_http():
        assert app.api.post(f"/v1/requests/{request_id}/retry").is_success
        assert app.wait(request_id)["reply"] == "Sent."
    assert len(stdio_tools.calls()) == 1
