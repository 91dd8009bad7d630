"""Processes, Redis and PostgreSQL die, and nothing is lost or done twice."""

import signal

import pytest
from redis import Redis

from tests.fakes.model import Hang
from tests.harness.waiting import until


def test_a_message_acknowledged_just_before_every_process_is_killed_is_answered_once(
    bot, model, telegram, database_url
):
    app = bot()
    app.start("gateway")
    ann = telegram.person()
    telegram.say(ann, "hi")
    telegram.wait_for_acknowledgements()
    app.kill_all()
    app.start()
    until(lambda: app.requests()[0]["delivery"] == "sent")
    assert telegram.texts(telegram.direct(ann)) == ["re: hi"]


def test_a_dead_workers_turn_resumes_in_silence(bot, model, telegram, database_url):
    app = bot()
    server = app.start()
    model.script(hang := Hang())
    ann = telegram.person()
    telegram.say(ann, "A")
    telegram.say(ann, "B")
    until(lambda: hang.reached)
    telegram.wait_for_acknowledgements()
    server.kill()
    app.start()
    telegram.wait_for(telegram.direct(ann), "re: B")
    assert telegram.texts(telegram.direct(ann)) == ["re: A", "re: B"]
    attempts = app.request(app.requests()[-1]["id"])["attempts"]
    assert [attempt["budget"] for attempt in attempts] == ["first", "resume"]


def test_with_the_store_down_the_platform_gets_no_2xx_and_a_result_in_hand_is_kept(
    bot, own_postgres, model, telegram
):
    app = bot(database_url=own_postgres.new_database())
    app.start()
    model.script(hang := Hang())
    ann = telegram.person()
    telegram.say(ann, "before")
    until(lambda: hang.reached)
    telegram.wait_for_acknowledgements()
    own_postgres.stop()
    hang.release()
    headers, body = telegram.webhook_request(telegram.say(ann, "during").events[0], 0)
    assert app.api.post("/hooks/tg", headers=headers, content=body).status_code == 503
    assert [app.api.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    own_postgres.start()
    telegram.wait_for(telegram.direct(ann), "re: during")
    assert telegram.texts(telegram.direct(ann)) == ["re: before", "re: during"]
    assert len(model.requests) == 2


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_with_redis_away_messages_are_still_accepted_and_then_answered(deploy_scaled, redis, fault):
    app = deploy_scaled()
    app.start_scaled()
    app.wait(app.send("before"))
    redis.stop() if fault == "killed" else redis.process.send_signal(signal.SIGSTOP)
    during = [app.send(f"during {number}", f"chat {number}") for number in range(5)]
    assert app.api.get("/readyz").status_code == 200
    until(lambda: "broker_down" in app.logs())
    redis.start() if fault == "killed" else redis.process.send_signal(signal.SIGCONT)
    assert [app.wait(request)["reply"] for request in during] == [f"during {number}" for number in range(5)]


def test_a_worker_frozen_past_its_lease_is_fenced_when_it_wakes(bot, deploy_scaled, model, telegram):
    app = bot(deploy=deploy_scaled)
    (frozen,) = app.start_scaled()
    model.script(stale := Hang(then="stale answer"))
    ann = telegram.person()
    telegram.say(ann, "A")
    until(lambda: stale.reached)
    frozen.signal(signal.SIGSTOP)
    stale.release()
    app.start("worker")
    telegram.wait_for(telegram.direct(ann), "re: A")
    frozen.signal(signal.SIGCONT)
    until(lambda: "claim_lost" in frozen.err)
    assert telegram.texts(telegram.direct(ann)) == ["re: A"]


def test_sigterm_finishes_the_step_in_flight_and_leaves_the_rest_to_others(deploy_scaled, model):
    app = deploy_scaled(agents={"assistant": model.settings()})
    (leaving,) = app.start_scaled()
    model.script(hang := Hang())
    first, second = app.send("A"), app.send("B")
    until(lambda: hang.reached)
    leaving.signal(signal.SIGTERM)
    until(lambda: "shutting_down" in leaving.err)
    hang.release()
    assert leaving.wait().code == 0
    assert [app.request(one)["state"] for one in (first, second)] == ["answered", "queued"]
    app.start("worker")
    app.wait(second)
    assert len(model.requests) == 2


def test_a_step_that_outlasts_the_grace_is_handed_over_without_spending_a_budget(deploy, model):
    app = deploy(agents={"assistant": model.settings()}, worker={"grace": 0.1})
    server = app.start()
    model.script(hang := Hang())
    request = app.send("A")
    until(lambda: hang.reached)
    assert server.terminate().code == 0
    app.start()
    answered = app.wait(request)
    assert [attempt["budget"] for attempt in answered["attempts"]] == ["first"]
    assert "handed_over" in [event["data"].get("reason") for event in answered["events"]]


def test_an_input_that_kills_every_worker_fails_visibly_and_its_neighbours_are_answered(deploy, model):
    app = deploy(agents={"assistant": model.settings()}, worker={"lease": 1})
    poison, neighbour = Hang(), Hang()
    model.rule = lambda request: poison if request.text == "poison" else neighbour
    server = app.start()
    bad, good = app.send("poison", "bad"), app.send("innocent", "good")
    for deaths in range(4):
        if deaths < 2:
            until(lambda: neighbour.reached > deaths)  # noqa: B023
        until(lambda: poison.reached > deaths)  # noqa: B023
        server.kill()
        if deaths == 1:
            neighbour.release()
        server = app.start()
    failed = app.wait(bad, "failed")
    assert (failed["reason"], len(failed["attempts"]), poison.reached) == ("budget_spent", 4, 4)
    assert len(app.wait(good)["attempts"]) == 3


def test_a_ring_that_a_dead_worker_took_is_rung_again_though_the_broker_has_a_backlog(
    bot, deploy_scaled, model, telegram
):
    app = bot(deploy=deploy_scaled, worker={"concurrency": 1})
    app.start("gateway")
    app.start("beat")
    worker = app.start("worker")
    model.script(hang := Hang())
    telegram.say(telegram.person(), "A")
    until(lambda: hang.reached)
    worker.kill()
    broker = Redis.from_url(app.settings["broker_url"])
    taken = telegram.say(telegram.person(), "taken").chat
    assert broker.blpop(["replyq.turns"], timeout=30)
    model.rule = lambda request: hang
    for _ in range(8):
        telegram.say(telegram.person(), "more")
        telegram.wait_for_acknowledgements()
    rung_at = f"SELECT rung_at FROM conversations WHERE chat = '{taken}'"
    before = app.sql(rung_at)
    app.start("worker")
    until(lambda: app.sql(rung_at) not in (before, [(None,)]))
    assert broker.llen("replyq.turns")
    hang.release()
    telegram.wait_for(taken, "re: taken")
