"""The outbox, on both databases. Each platform's own side is in tests/channels."""

import math

from core.flow.delivery import SENDS_AT_ONCE
from tests.fakes.model import Hang
from tests.harness.waiting import until


def test_a_reply_outlasts_an_outage_of_the_platform_with_no_new_model_call(bot, model, telegram, database_url):
    bot().start()
    outage = telegram.fail("send", "error", times=math.inf)
    ann = telegram.person()
    telegram.say(ann, "A")
    telegram.say(ann, "B")
    until(lambda: outage.hits >= 2 and len(model.requests) == 2)
    outage.end()
    telegram.wait_for(telegram.direct(ann), "re: B")
    assert telegram.texts(telegram.direct(ann)) == ["re: A", "re: B"]
    assert len(model.requests) == 2


def test_a_kill_between_two_parts_repeats_only_the_part_in_doubt_and_labels_it(
    bot, model, telegram, database_url
):
    app = bot()
    server = app.start()
    ann = telegram.person()
    chat = telegram.direct(ann)
    model.script("\n\n".join(letter * 3000 for letter in "abc"))
    telegram.on_post = lambda posted: posted.text[0] == "a" and telegram.fail("send", "hang")
    telegram.say(ann, "long")
    telegram.wait_for(chat, "bbb")
    server.kill()
    app.start()
    telegram.wait_for(chat, "ccc")
    labelled = [
        (text.replace("(possible repeat)", "").strip()[0], "(possible repeat)" in text)
        for text in telegram.texts(chat)
    ]
    assert labelled == [("a", False), ("b", False), ("b", True), ("c", False)]
    until(lambda: not app.sql("SELECT * FROM outbox_parts"))


def test_a_refused_reply_ends_at_once_shows_as_undelivered_and_can_be_resent(
    bot, model, telegram, database_url
):
    app = bot()
    app.start()
    telegram.fail("send", "refuse")
    ann = telegram.person()
    telegram.say(ann, "A")
    telegram.wait_for(telegram.direct(ann), "wouldn't take it")
    (request,) = app.requests(undelivered=True)
    assert (request["state"], request["delivery"]) == ("answered", "failed")
    assert app.cli("requests", "resend", request["id"]).code == 0
    telegram.wait_for(telegram.direct(ann), "re: A")
    assert len(model.requests) == 1
    assert app.api.post(f"/v1/requests/{request['id']}/resend").status_code == 409


def test_a_reply_is_given_up_visibly_after_the_delivery_timeout(bot, telegram):
    app = bot(recovery={"delivery_timeout": 0.2})
    app.start()
    telegram.fail("send", "error", times=math.inf)
    telegram.say(telegram.person(), "A")
    (request,) = until(lambda: app.requests(undelivered=True))
    assert app.request(request["id"])["actions"] == ["resend"]


def test_a_wait_that_the_platform_asks_for_binds_every_worker_and_only_that_chat(bot, deploy_scaled, telegram):
    bot(deploy=deploy_scaled).start_scaled(workers=2)
    ann, bob, group = telegram.person(), telegram.person(), telegram.group()
    threads = [telegram.new_thread(group) for _ in range(3)]
    limit = telegram.fail("send", "limit", chat=group, seconds=3)
    telegram.say(ann, "first", group, thread=threads[0], mention=True)
    until(lambda: limit.hits)
    telegram.say(bob, "elsewhere")
    elsewhere = telegram.wait_for(telegram.direct(bob), "re: elsewhere")
    for thread in threads[1:]:
        telegram.say(ann, "more", group, thread=thread, mention=True)
    until(lambda: len(telegram.posted(group)) == 3)
    refused, *later = telegram.calls_to(group)[
        [call.fault for call in telegram.calls_to(group)].index("limit") :
    ]
    assert min(call.at for call in later) >= refused.at + 3
    assert elsewhere.at < later[0].at


def test_a_hung_platform_takes_no_turn_slot_and_few_sockets_and_a_reply_that_waited_is_in_no_doubt(
    bot, model, telegram, database_url
):
    app = bot(worker={"concurrency": 8})
    server = app.start()
    hang = telegram.fail("send", "hang", times=math.inf)
    chats = [telegram.say(telegram.person(), "A").chat for _ in range(SENDS_AT_ONCE + 20)]
    states = "SELECT state, count(*) FROM outbox GROUP BY state"
    until(lambda: dict(app.sql(states)) == {"sending": SENDS_AT_ONCE, "pending": 20})
    until(lambda: hang.hits == SENDS_AT_ONCE)
    waited = [chat for chat in chats if not telegram.texts(chat)]
    server.kill()
    hang.end()
    app.start()
    until(lambda: dict(app.sql(states)) == {"sent": len(chats)})
    assert [telegram.texts(chat) for chat in waited] == [["re: A"]] * 20


def test_the_next_turn_runs_while_a_reply_is_on_its_way_and_the_replies_keep_their_order(
    bot, model, telegram, database_url
):
    app = bot()
    app.start()
    model.script(first := Hang("re: A"))
    hang, ann = telegram.fail("send", "hang"), telegram.person()
    for text in "ABC":
        telegram.say(ann, text)
    telegram.wait_for_acknowledgements()
    first.release()
    until(lambda: len(app.requests(state="answered")) == 3)
    assert telegram.texts(telegram.direct(ann)) == ["re: A"]
    hang.end()
    telegram.wait_for(telegram.direct(ann), "re: C")
    assert telegram.texts(telegram.direct(ann)) == ["re: A", "re: B", "re: C"]
