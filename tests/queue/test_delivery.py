"""The outbox, on both databases. Each platform's own side is in tests/channels."""

import math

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
