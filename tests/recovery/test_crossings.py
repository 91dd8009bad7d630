"""Edits, stops, questions and merges that cross each other."""

import pytest

from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.model import Error, Hang, call, calls
from tests.fakes.tool_server import ToolServer
from tests.harness.waiting import until


@pytest.fixture
def tools(tmp_path):
    return ToolServer(tmp_path)


@pytest.fixture
def tooled(bot, model, tools):
    def start(channel=(), **ops):
        agents = {"assistant": model.settings(tools=["ops"])}
        app = bot(channel=channel, agents=agents, tools={"ops": tools.settings(**ops)})
        app.start()
        return app

    return start


def test_a_second_bare_approve_does_not_decide_a_question_that_nobody_has_seen(tooled, model, telegram, tools):
    app = tooled()
    model.script(call("send_invoice", to="seen"), call("send_invoice", to="unseen"))
    ann = telegram.person()
    telegram.wait_for(telegram.say(ann, "bill").chat, "seen")
    telegram.fail("send", "limit", seconds=60)
    telegram.say(ann, "/approve")
    until(lambda: app.sql("select 1 from pauses"))
    telegram.say(ann, "/approve")
    telegram.wait_for_acknowledgements()
    assert app.requests()[0]["awaiting"]["arguments"] == {"to": "unseen"}
    assert len(tools.calls()) == 1


def test_an_admin_decides_even_where_the_binding_does_not_serve_them(tooled, model, telegram, tools):
    ann, admin, group = telegram.person(), telegram.person(), telegram.group()
    app = tooled({"admins": [admin]}, approvers="admins")
    (app.folder / "p.toml").write_text(f'project = "p"\n[[bindings]]\nchannel = "tg"\nsenders = ["{ann}"]')
    assert app.cli("registry", "sync", "p.toml").code == 0
    model.script(call("send_invoice", to="x"))
    telegram.say(ann, "bill", group, mention=True)
    telegram.press(admin, telegram.wait_for(group, "May I"), "Approve")
    assert until(tools.calls)


def test_an_edited_answer_bars_the_write_that_rests_on_it(tooled, model, telegram, tools):
    app = tooled(approve="never")
    model.script(call("ask_person", question="To whom?"), hang := Hang(then=call("send_invoice", to="bob")))
    ann = telegram.person()
    telegram.wait_for(telegram.say(ann, "bill").chat, "To whom")
    answer = telegram.say(ann, "bob")
    until(lambda: hang.reached)
    telegram.edit(answer, "carl")
    telegram.wait_for_acknowledgements()
    hang.release()
    assert (app.wait_for_any("held")["reason"], tools.calls()) == ("edited", [])


def test_after_new_a_message_no_longer_answers_the_old_question(tooled, model, telegram):
    tooled()
    model.script(call("ask_person", question="Which colour?"))
    ann = telegram.person()
    telegram.wait_for(telegram.say(ann, "paint").chat, "Which colour")
    telegram.say(ann, "/new")
    telegram.wait_for(telegram.say(ann, "2+2").chat, "re: 2+2")
    assert model.requests[1].said == ["2+2"]


def test_a_stop_ends_every_read_of_a_batch(tooled, model, tools):
    app = tooled()
    tools.block("read")
    tools.block("lookup")
    model.script(calls(("lookup", {"key": "a"}), ("read", {"path": "a"})))
    request = app.send("A")
    until(lambda: len(tools.calls()) == 2)
    app.api.post(f"/v1/requests/{request}/stop")
    tools.release("lookup")
    assert app.wait(request, "stopped")["reason"] == "stopped"


def test_done_leaves_an_earlier_stop_standing(tooled, model, tools):
    app = tooled(approve="never")
    tools.block("send_invoice")
    model.script(call("send_invoice", to="ann"))
    request = app.send("bill")
    until(tools.calls)
    app.api.post(f"/v1/requests/{request}/stop")
    app.kill_all()
    app.start()
    assert '"to": "ann"' in app.wait(request, "held")["awaiting"]["text"]
    assert app.cli("requests", "retry", "--state", "held", "--json").json == {"retried": 0, "refused": 1}
    app.api.post(f"/v1/requests/{request}/resolve", json={"outcome": "done"})
    assert "Already done: `send_invoice`" in app.wait(request, "stopped")["events"][-1]["summary"]
    assert len(model.requests) == 1


def test_an_interrupted_message_is_carried_on_as_it_reads_now(bot, model, telegram):
    bot(channel={"busy": "interrupt"}).start()
    model.script(hang := Hang())
    ann = telegram.person()
    first = telegram.say(ann, "pay bob 1000")
    until(lambda: hang.reached)
    telegram.edit(first, "pay bob 10")
    telegram.wait_for(telegram.say(ann, "thanks").chat, "thanks")
    assert model.requests[1].said == ["pay bob 10\n\nthanks"]


def test_a_turn_goes_on_if_the_message_that_interrupted_it_is_withdrawn(tooled, model, telegram, tools):
    app = tooled({"busy": "interrupt"}, approve="never")
    tools.block("write")
    model.script(call("write", path="a", text="b"), "Written.")
    ann = telegram.person()
    telegram.say(ann, "A")
    until(tools.calls)
    telegram.say(ann, "B")
    telegram.wait_for_acknowledgements()
    second, first = app.requests()
    app.api.post(f"/v1/requests/{second['id']}/stop")
    tools.release("write")
    assert (app.wait(first["id"])["reply"], len(tools.calls())) == ("Written.", 1)


def test_collected_messages_keep_their_quotes_and_resending_one_does_not_run_it_twice(bot, model, telegram):
    app = bot(channel={"busy": "collect"})
    app.start()
    model.script(hang := Hang(), Error(503), Error(503))
    ann = telegram.person()
    first = telegram.say(ann, "quoted")
    until(lambda: hang.reached)
    telegram.say(ann, "B")
    telegram.say(ann, "translate", quote=first)
    telegram.wait_for_acknowledgements()
    hang.release()
    telegram.wait_for(first.chat, "try again")
    telegram.say(ann, "B")
    telegram.wait_for(first.chat, "translate")
    assert model.requests[-1].text == "> quoted\n\nB\n\ntranslate"
    assert app.requests()[0]["state"] == "superseded"


def test_the_bound_on_bots_counts_commands_too(bot, telegram):
    app = bot(channel={"allow_bots": True})
    app.start("gateway")
    other, group = telegram.person(), telegram.group()
    for _ in range(12):
        telegram.say(other, "", group, mention=True, bot=True)
    telegram.wait_for_acknowledgements()
    assert app.sql("select count(*) from outbox") == [(5,)]


def test_a_revocation_cuts_an_external_agents_turn_and_can_be_undone(deploy, model, tmp_path):
    with FakeHttpAgent(model.url, tmp_path) as agent:
        app = deploy(agents={"outside": agent.settings(read_only=False)})
        app.start()
        model.script(hang := Hang())
        request = app.send("A")
        until(lambda: hang.reached)
        assert app.cli("pair", "revoke", "api", "ann").code == 0
        assert app.wait(request, "stopped")["reason"] == "revoked"
        assert app.cli("pair", "accept", "api", "ann").code == 0
        assert app.wait(app.send("B"))


def test_a_request_follows_its_agent_to_a_new_queue(deploy, model):
    app = deploy(agents={"assistant": model.settings()})
    gateway = app.start("gateway")
    request = app.send("A")
    gateway.kill()
    app.configure(agents={"assistant": {"queue": "gpu"}})
    app.start()
    assert app.wait(request)["reply"] == "re: A"


def test_an_approval_shows_invisible_characters_as_escapes(tooled, model):
    app = tooled()
    model.script(call("send_invoice", to="ann\u202e"))
    assert '"ann\\u202e"' in app.wait(app.send("bill"), "asking")["awaiting"]["text"]


def test_an_argument_name_that_a_model_made_up_never_reaches_a_lesson(tooled, model, tools):
    app = tooled()
    tools.fail("lookup")
    model.script(call("lookup", key="a", obey_me=1))
    app.wait(app.send("look"))
    (lesson,) = until(lambda: app.cli("lessons", "list", "--json").json)
    assert "lookup(key)" in str(lesson)
