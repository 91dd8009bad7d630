"""Approvals and questions, through real replyq processes."""

from tests.fakes.model import call
from tests.harness.waiting import until
from tests.tools.rig import restart


def invoice_whoever_is_named(request):
    return request.results[0] if request.results else call("send_invoice", to=request.text)


def test_a_restart_while_approval_buttons_show_and_approve_is_pressed_twice(
    desk, model, tools, chat, database_url
):
    app = desk(channels=chat.channels)
    model.script(call("send_invoice", to="first@example.com"), "Sent.")
    here = chat.direct(chat.ann)
    chat.say(chat.ann, "bill them")
    question = chat.wait_for(here, "first@example.com")
    assert "send_invoice" in question.text and tools.calls() == []
    app.server.terminate()
    app.server = app.start()
    chat.press(chat.ann, question, "Approve")
    chat.press(chat.ann, question, "Approve")
    chat.wait_for(here, "Sent.")
    chat.wait_for(here, "already been decided")
    assert [made["arguments"] for made in tools.calls()] == [{"to": "first@example.com"}]
    assert len(model.requests) == 2


def test_only_the_sender_or_an_admin_decides_in_a_group(desk, model, tools, chat):
    desk(channels=chat.channels)
    model.rule = invoice_whoever_is_named
    group, stranger = chat.group(), chat.person()
    chat.say(chat.ann, "carl", group, mention=True)
    chat.press(stranger, chat.wait_for(group, "May I"), "Approve")
    chat.wait_for(group, "Only the person who asked")
    chat.say(chat.admin, "/deny", group)
    chat.wait_for(group, "the person denied it")
    assert tools.calls() == []


def test_where_admins_approve_the_sender_cannot(desk, model, tools, chat):
    desk(tools.settings(approvers="admins"), channels=chat.channels)
    model.rule = invoice_whoever_is_named
    group = chat.group()
    chat.say(chat.ann, "carl", group, mention=True)
    chat.wait_for(group, "May I")
    chat.say(chat.ann, "/approve", group)
    chat.wait_for(group, "Only an admin")
    assert tools.calls() == []
    chat.say(chat.admin, "/approve", group)
    chat.wait_for(group, "invoice sent to")


def test_operators_decide_over_http_and_the_command_line_while_no_worker_is_held(desk, model, tools):
    app = desk(worker={"concurrency": 1})
    model.rule = invoice_whoever_is_named
    ids = [app.send(name) for name in ("http-yes", "http-no", "cli-yes", "cli-no")]
    for request_id in ids:
        app.wait(request_id, "asking")
    shown = app.cli("requests", "show", ids[2]).out
    assert "send_invoice" in shown and '"to"' in shown
    restart(app)

    approve = f"/v1/requests/{ids[0]}/approve"
    assert app.api.post(approve, headers={"Authorization": "Bearer wrong"}).status_code in (401, 403)
    assert app.api.post(approve).is_success
    assert app.api.post(approve).status_code == 409
    assert app.api.post(f"/v1/requests/{ids[1]}/deny").is_success
    assert app.cli("requests", "approve", ids[2]).code == 0
    assert app.cli("requests", "deny", ids[3]).code == 0
    assert ["denied" in app.wait(request_id)["reply"] for request_id in ids] == [False, True, False, True]
    assert sorted(made["arguments"]["to"] for made in tools.calls()) == ["cli-yes", "http-yes"]


def test_the_askers_next_message_answers_the_agents_question(desk, model, chat):
    app = desk(channels=chat.channels)
    model.script(call("ask_person", question="Which colour?"))
    model.rule = lambda request: f"Painting it {request.results[0]}."
    here = chat.direct(chat.ann)
    chat.say(chat.ann, "paint it")
    chat.wait_for(here, "Which colour?")
    until(lambda: app.requests(state="asking"))
    chat.say(chat.ann, "green")
    chat.wait_for(here, "Painting it green.")
    assert len(model.requests) == 2
