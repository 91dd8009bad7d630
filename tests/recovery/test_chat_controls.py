"""Commands and access, as people meet them in a chat."""

import re

from tests.fakes.model import Error, Hang
from tests.harness.waiting import until


def test_status_and_stop_act_while_the_model_hangs_and_every_slot_is_full(bot, deploy_scaled, model, telegram):
    app = bot(deploy=deploy_scaled, worker={"concurrency": 1})
    app.start_scaled()
    model.script(hang := Hang())
    ann = telegram.person()
    chat = telegram.say(ann, "A").chat
    until(lambda: hang.reached)
    telegram.say(ann, "B")
    telegram.say(ann, "/status")
    assert "Messages in line: 1" in telegram.wait_for(chat, "Working on a message").text
    telegram.say(ann, "/stop@replyq_bot")
    until(lambda: model.requests[0].hung_up)
    hang.release()
    telegram.wait_for(chat, "re: B")
    assert telegram.texts(chat)[1:] == ["Stopped.", "re: B"]
    assert model.requests[-1].said == ["B"]


def test_only_the_sender_or_an_admin_may_stop_a_request(bot, model, telegram):
    ann, bob, admin, group = telegram.person(), telegram.person(), telegram.person(), telegram.group()
    app = bot(channel={"admins": [admin]})
    app.start()
    model.script(hang := Hang())
    telegram.say(ann, "A", group, mention=True)
    until(lambda: hang.reached)
    telegram.say(bob, "/stop", group, mention=True)
    telegram.wait_for(group, "Only the person who asked")
    assert app.requests()[0]["state"] == "running"
    telegram.say(admin, "/stop", group, mention=True)
    assert app.wait_for_any("stopped")


def test_a_bare_command_with_several_targets_asks_which(bot, model, telegram):
    bot().start()
    model.script(Error(401), Error(401))
    ann = telegram.person()
    chat = telegram.say(ann, "first").chat
    telegram.say(ann, "second")
    until(lambda: len(telegram.texts(chat)) == 2)
    telegram.say(ann, "/retry")
    choices = dict(
        line[::-1] for line in re.findall(r"(/retry \w+): (\w+)", telegram.wait_for(chat, "Which one?").text)
    )
    telegram.say(ann, choices["first"])
    telegram.wait_for(chat, "re: first")
    assert len(model.requests) == 3


def test_new_draws_a_line_where_it_was_sent(bot, model, telegram):
    bot().start()
    model.script("one", hang := Hang())
    ann = telegram.person()
    for text in ("A", "B", "/New", "C", "/new idea", "/usage"):
        chat = telegram.say(ann, text).chat
    telegram.wait_for(chat, "Today (UTC)")
    hang.release()
    telegram.wait_for(chat, "re: /new idea")
    assert [request.said for request in model.requests] == [["A"], ["A", "B"], ["C"], ["C", "/new idea"]]


def test_a_stranger_gets_one_code_and_is_served_only_between_accept_and_revoke(
    bot, model, telegram, database_url
):
    app = bot(channel={"allow": []})
    app.start()
    ann, group = telegram.person(), telegram.group()
    telegram.say(ann, "in a group", group, mention=True)
    chat = telegram.say(ann, "let me in").chat
    telegram.say(ann, "please")
    code = telegram.wait_for(chat, "pair accept").text.split()[-1]
    telegram.wait_for_acknowledgements()
    assert [(one["sender"], one["code"]) for one in app.cli("pair", "list", "--json").json] == [(ann, code)]
    assert [app.cli("pair", "accept", code.lower()).code for _ in range(2)] == [0, 1]
    telegram.say(ann, "thanks")
    telegram.wait_for(chat, "re: thanks")
    assert app.cli("pair", "revoke", "tg", ann).code == 0
    telegram.say(ann, "again")
    until(lambda: len(telegram.texts(chat)) == 3)
    assert code not in telegram.texts(chat)[-1]
    assert [request["text"] for request in app.requests()] == ["thanks"]
    assert telegram.texts(group) == []


def test_a_revoked_senders_backlog_gets_one_notice_even_behind_anothers_reply(bot, model, telegram):
    app = bot()
    app.start()
    model.script(thinking := Hang("for Ann"))
    ann, bob, group = telegram.person(), telegram.person(), telegram.group()
    for sender, text in (ann, "A"), (bob, "B"), (bob, "C"):
        telegram.say(sender, text, group, mention=True)
    telegram.wait_for_acknowledgements()
    assert app.cli("pair", "revoke", "tg", bob).code == 0
    thinking.release()
    until(lambda: len(app.requests(state="stopped")) == 2)
    assert [request["delivery"] is not None for request in app.requests(state="stopped")] == [False, True]
    until(lambda: len(telegram.texts(group)) == 2)


def test_a_binding_narrows_who_is_served_and_never_widens_it(bot, telegram):
    ann, bob, stranger = (telegram.person() for _ in range(3))
    app = bot(channel={"allow": [ann, bob]})
    (app.folder / "p.toml").write_text(
        f'project = "p"\n[[bindings]]\nchannel = "tg"\nsenders = [{ann}, {stranger}]'
    )
    assert app.cli("registry", "sync", "p.toml").code == 0
    app.start()
    for person, expected in ((ann, "re: hi"), (bob, "not set up to serve you"), (stranger, "pair accept")):
        assert telegram.wait_for(telegram.say(person, "hi").chat, expected)


def test_a_daily_cap_holds_across_workers_and_says_so(bot, deploy_scaled, model, telegram):
    spend = {"daily_per_sender": {"tokens": 1}, "prices": {"openai:test": {"input": 1e6, "output": 2e6}}}
    app = bot(deploy=deploy_scaled, spend=spend)
    app.start_scaled(workers=2)
    ann, bob = telegram.person(), telegram.person()
    telegram.wait_for(telegram.say(ann, "one").chat, "re: one")
    telegram.wait_for(telegram.say(ann, "two", telegram.group(), mention=True).chat, "daily usage limit")
    telegram.wait_for(telegram.say(bob, "three").chat, "re: three")
    assert len(model.requests) == 2
    used = app.requests()[-1]["usage"]
    assert used["cost"] == used["input_tokens"] + 2 * used["output_tokens"] > 0
    assert telegram.wait_for(telegram.say(ann, "/usage").chat, f"${used['cost']:.2f}")
