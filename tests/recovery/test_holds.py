"""What stops, holds or supersedes a waiting request, on both databases."""

from types import SimpleNamespace

import pytest

from tests.fakes.model import Error, Hang, call
from tests.fakes.tool_server import ToolServer
from tests.harness.waiting import until


@pytest.fixture
def waiting(bot, model, telegram, database_url):
    """A Telegram message whose first attempt has failed. The model works again; the retry is a minute off."""
    app = bot()
    app.start()
    model.script(Error(503), Error(503))
    ann = telegram.person()
    said = telegram.say(ann, "original")
    telegram.wait_for(said.chat, "try again")
    request_id = app.requests()[0]["id"]

    def comes_due():
        app.sql("update requests set due_at = 1 where state = 'waiting'")
        app.sql("update conversations set due_at = 1")

    return SimpleNamespace(app=app, said=said, chat=said.chat, ann=ann, id=request_id, comes_due=comes_due)


def sync(app, text):
    (app.folder / "project.toml").write_text(text)
    assert app.cli("registry", "sync", "project.toml").code == 0


def test_an_edit_holds_it_and_a_retry_runs_on_the_new_text(waiting, model, telegram):
    telegram.edit(waiting.said, "original")  # a link preview
    telegram.wait_for_acknowledgements()
    assert waiting.app.request(waiting.id)["state"] == "waiting"
    telegram.edit(waiting.said, "changed")
    notice = telegram.wait_for(waiting.chat, "You edited this")
    assert waiting.app.wait(waiting.id, "held")["reason"] == "edited"
    telegram.press(waiting.ann, notice, "Retry")
    telegram.wait_for(waiting.chat, "re: changed")
    assert model.requests[-1].said == ["changed"]


def test_stop_ends_it_and_frees_the_chat(waiting, telegram):
    telegram.say(waiting.ann, "/stop")
    telegram.say(waiting.ann, "next")
    telegram.wait_for(waiting.chat, "re: next")
    assert waiting.app.wait(waiting.id, "stopped")["reason"] == "stopped"
    assert telegram.texts(waiting.chat)[1:] == ["Stopped.", "re: next"]


def test_lost_access_stops_it_when_it_is_due(waiting, model):
    assert waiting.app.cli("pair", "revoke", waiting.ann).code == 0
    waiting.comes_due()
    assert waiting.app.wait(waiting.id, "stopped")["reason"] == "revoked"
    assert len(model.requests) == 2


def test_a_gap_in_the_journal_holds_it_until_a_person_retries(waiting):
    waiting.app.sql("delete from journal where seq = 2")
    waiting.comes_due()
    assert waiting.app.wait(waiting.id, "held")["reason"] == "incomplete_proof"
    assert waiting.app.cli("requests", "resolve", waiting.id, "done").code == 1
    assert waiting.app.cli("requests", "retry", waiting.id).code == 0
    assert waiting.app.wait(waiting.id)["reply"] == "re: original"


def test_a_new_binding_holds_it_and_a_retry_starts_afresh_with_the_projects_goals(waiting, model):
    goal = '[[goals]]\nid = "g"\ninstructions = "Refunds need a manager."'
    sync(waiting.app, f'project = "billing"\n{goal}\n[[bindings]]\nchannel = "tg"\nchats = [{waiting.chat}]')
    waiting.comes_due()
    assert waiting.app.wait(waiting.id, "held")["reason"] == "scope_changed"
    waiting.app.api.post(f"/v1/requests/{waiting.id}/retry").raise_for_status()
    assert waiting.app.wait(waiting.id)["project"] == "billing"
    assert "Refunds need a manager." in model.requests[-1].system


def test_another_projects_change_never_holds_it(waiting):
    sync(waiting.app, 'project = "other"\n[[bindings]]\nchannel = "tg"\nchats = ["42"]')
    waiting.comes_due()
    assert waiting.app.wait(waiting.id)["project"] == "default"


def test_the_same_text_again_supersedes_it(waiting, telegram):
    telegram.say(waiting.ann, "original")
    telegram.wait_for(waiting.chat, "re: original")
    assert [(one["state"], one["reason"]) for one in waiting.app.requests()] == [
        ("answered", None),
        ("superseded", "resubmitted"),
    ]


def test_the_same_text_again_after_a_write_is_itself_superseded(deploy, model, tmp_path, database_url):
    tools = ToolServer(tmp_path)
    app = deploy(agents={"a": model.settings(tools=["ops"])}, tools={"ops": tools.settings(approve="never")})
    app.start()
    model.script(call("send_invoice", to="ann"), Error(503), Error(503), "Sent.")
    original = app.send("bill ann")
    app.wait(original, "waiting")
    copy = app.send("bill ann")
    assert app.wait(original)["reply"] == "Sent."
    assert app.wait(copy, "superseded")["merged_into"] == original
    assert len(tools.calls("send_invoice")) == 1


def test_a_change_of_scope_during_the_turn_keeps_its_answer_from_being_committed(deploy, model, database_url):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.script(hang := Hang())
    request = app.send("A")
    until(lambda: hang.reached)
    sync(app, 'project = "late"\n[[bindings]]\nchannel = "api"')
    hang.release()
    held = app.wait(request, "held")
    assert (held["reason"], held["reply"]) == ("scope_changed", None)
    dropped = app.api.post(f"/v1/requests/{request}/resolve", json={"outcome": "drop"}).json()
    assert (dropped["state"], dropped["reason"]) == ("stopped", "dropped")


def test_a_queued_message_that_is_edited_reaches_the_agent_only_as_its_new_text(
    bot, model, telegram, database_url
):
    bot().start()
    model.script(hang := Hang())
    ann = telegram.person()
    telegram.say(ann, "A")
    telegram.edit(telegram.say(ann, "old"), "new")
    until(lambda: hang.reached)
    telegram.wait_for_acknowledgements()
    hang.release()
    telegram.wait_for(telegram.direct(ann), "re: new")
    assert model.requests[-1].said == ["A", "new"]
