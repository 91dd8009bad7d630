"""Every message is answered once, and in order."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.fakes.model import Hang
from tests.harness.waiting import free_port, until


def test_messages_that_arrive_during_a_turn_all_reach_the_agent_in_order(bot, model, telegram, database_url):
    bot().start()
    model.script(first := Hang())
    ann = telegram.person()
    telegram.say(ann, "A")
    until(lambda: first.reached)
    for text in "BCDE":
        telegram.say(ann, text)
    telegram.wait_for_acknowledgements()
    first.release()
    telegram.wait_for(telegram.direct(ann), "re: E")
    assert telegram.texts(telegram.direct(ann)) == [f"re: {text}" for text in "ABCDE"]
    assert model.requests[-1].said == list("ABCDE")
    assert model.requests[-1].answered == [f"re: {text}" for text in "ABCD"]


def test_past_the_backlog_limit_the_sender_is_told_once_and_others_are_served(
    bot, model, telegram, database_url
):
    app = bot(limits={"backlog": 2})
    app.start()
    model.script(first := Hang())
    ann, bob, group = telegram.person(), telegram.person(), telegram.group()
    telegram.say(ann, "A", group, mention=True)
    until(lambda: first.reached)
    for text in "BCDE":
        telegram.say(ann, text, group, mention=True)
    telegram.say(bob, "F", group, mention=True)
    telegram.wait_for(group, "Too many of your messages")
    first.release()
    telegram.wait_for(group, ": F")
    assert [text[-1] for text in telegram.texts(group)[1:]] == list("ABCF")


def test_a_sender_over_the_rate_is_told_and_can_still_use_commands(bot, telegram):
    bot(limits={"messages_per_minute": 2}).start()
    ann = telegram.person()
    for number in range(7):  # enough to pass the limit even if the minute turns
        telegram.say(ann, f"message {number}")
    telegram.wait_for(telegram.direct(ann), "too fast")
    telegram.say(ann, "/help")
    assert telegram.wait_for(telegram.direct(ann), "what I'm working on")


def test_a_turn_that_outlasts_the_lease_never_moves_and_the_next_sees_its_answer(
    bot, deploy_scaled, model, telegram
):
    app = bot(deploy=deploy_scaled)
    app.start_scaled(workers=2)
    model.script(slow := Hang())
    first = app.send("A")
    until(lambda: slow.reached)
    second = app.send("B")
    two_leases_on = time.time() + 4
    until(lambda: app.sql("select max(expires_at) - 10 from leases")[0][0] > two_leases_on)
    assert len(model.requests) == 1
    slow.release()
    app.wait(second)
    assert len(app.request(first)["attempts"]) == 1
    assert model.requests[1].answered == ["re: A"]


def test_one_event_that_reaches_two_gateways_at_once_makes_one_turn(bot, deploy_scaled, model, telegram):
    app = bot(deploy=deploy_scaled)
    app.start_scaled()
    ports = [app.port, app.start("gateway", port=free_port()).port]
    telegram.webhook_url = None
    people = [telegram.person() for _ in range(20)]
    calls = [telegram.webhook_request(telegram.say(person, "hi").events[0], 0) for person in people]

    with httpx.Client(verify=False) as client, ThreadPoolExecutor(8) as pool:
        posts = [
            pool.submit(client.post, f"http://127.0.0.1:{port}/hooks/tg", headers=headers, content=body)
            for headers, body in calls
            for port in ports
        ]
        assert {post.result().status_code for post in posts} == {200}
    until(lambda: [one["delivery"] for one in app.requests()] == ["sent"] * 20, why=app.requests)
    assert [telegram.texts(telegram.direct(person)) for person in people] == [["re: hi"]] * 20
    assert len(model.requests) == 20


def test_many_chats_on_several_workers_each_keep_their_order(bot, deploy_scaled, telegram):
    bot(deploy=deploy_scaled, worker={"concurrency": 4}).start_scaled(workers=3)
    people = [telegram.person() for _ in range(15)]
    for number in range(20):
        for person in people:
            telegram.say(person, f"m{number}")
    for person in people:
        telegram.wait_for(telegram.direct(person), "re: m19")
        assert telegram.texts(telegram.direct(person)) == [f"re: m{number}" for number in range(20)]


def test_a_busy_chat_yields_its_slot_to_a_quiet_one(deploy, model):
    app = deploy(agents={"assistant": model.settings()}, worker={"concurrency": 1})
    app.start()
    model.script(first := Hang())
    busy = [app.send(f"busy {number}", "busy") for number in range(40)]
    until(lambda: first.reached)
    app.send("quiet", "quiet")
    first.release()
    app.wait(busy[-1])
    assert [request.text for request in model.requests].index("quiet") < 20


def test_nul_bytes_and_lone_surrogates_never_wedge_a_chat(bot, model, telegram, database_url):
    bot().start()
    model.script("bad \x00 answer \udc00")
    ann = telegram.person()
    telegram.say(ann, "bad \x00 text \ud800")
    telegram.say(ann, "next")
    telegram.wait_for(telegram.direct(ann), "re: next")
    assert model.requests[0].text == "bad \ufffd text \ufffd"
    assert telegram.texts(telegram.direct(ann))[0] == "bad \ufffd answer \ufffd"


def test_an_agent_with_its_own_queue_is_served_only_by_that_queues_workers(deploy_scaled):
    app = deploy_scaled(agents={"near": {"kind": "echo"}, "far": {"kind": "echo", "queue": "gpu"}})
    app.start_scaled()
    far = app.send("far", "one", agent="far")
    behind = app.send("behind it", "one", agent="near")
    app.wait(app.send("near", "two", agent="near"))
    assert [app.request(one)["state"] for one in (far, behind)] == ["queued", "queued"]
    app.start("worker", "--queue", "gpu")
    assert app.wait(behind)["ended_at"] >= app.wait(far)["ended_at"]
