"""Automatic retries, through real workers."""

from datetime import datetime

import celery
import httpx
import pytest
from redis import Redis

from tests.fakes.model import Error, Hang
from tests.harness.waiting import free_port, listening, until

QUICK = {"delays": [0.1, 0.2, 0.3]}


def budgets(request):
    return [attempt["budget"] for attempt in request["attempts"]]


def test_a_model_outage_ends_in_one_notice_and_one_answer_with_no_resend(bot, model, telegram, database_url):
    app = bot(recovery={"delays": [1, 0.2, 0.3]})
    app.start()
    model.script(*[Error(503)] * 6)  # each attempt tries twice
    ann = telegram.person()
    telegram.say(ann, "hi")
    telegram.wait_for(telegram.direct(ann), "re: hi")
    notice, _ = telegram.texts(telegram.direct(ann))
    assert (
        notice == "The model isn't available. I'll try again in 1 second unless you edit, resend or /stop this."
    )
    request = app.request(app.requests()[0]["id"])
    assert budgets(request) == ["first", "preparation", "preparation", "preparation"]
    assert [bool(attempt["error"]) for attempt in request["attempts"]] == [True, True, True, False]
    assert notice in model.requests[-1].system
    assert model.requests[-1].said == ["hi"]
    moves = [event for event in request["events"] if event["kind"] in ("waiting", "running")]
    for waiting, running in zip(moves[1::2], moves[2::2], strict=True):
        assert datetime.fromisoformat(running["at"]).timestamp() >= waiting["data"]["due_at"] - 0.001


def test_a_spent_budget_fails_and_a_persons_retry_is_one_attempt(bot, model, telegram, database_url):
    app = bot(recovery={"delays": [0.1]})
    app.start()
    model.rule = lambda request: Error(503)
    ann = telegram.person()
    telegram.say(ann, "hi")
    telegram.wait_for(telegram.direct(ann), "I gave up after 2 attempts")
    telegram.say(ann, "/retry")
    telegram.wait_for(telegram.direct(ann), "I gave up after 3 attempts")
    request = app.wait_for_any("failed")
    assert (request["reason"], budgets(request)) == ("budget_spent", ["first", "preparation", "manual"])


def test_a_429_has_its_own_budget_and_not_even_a_new_message_tries_inside_its_wait(deploy, model, database_url):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.script(Error(429, retry_after=2))
    first = app.send("A")
    app.wait(first, "waiting")
    app.wait(app.send("B"))
    assert budgets(app.request(first)) == ["first", "quota"]
    assert model.requests[1].at >= model.requests[0].at + 2


def test_a_permanent_error_fails_at_once_and_the_next_message_is_answered(deploy, model, database_url):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.script(Error(401), "  ")
    failed = [app.wait(app.send(text), "failed") for text in "AB"]
    assert [(one["reason"], budgets(one)) for one in failed] == [
        ("model_auth", ["first"]),
        ("empty_answer", ["first"]),
    ]
    assert app.wait(app.send("C"))["reply"] == "re: C"


def test_a_new_message_tries_the_waiting_one_at_once_at_no_cost(deploy, model, database_url):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.rule = lambda request: Error(503)
    first = app.send("A")
    due = app.wait(first, "waiting")["next_attempt_at"]
    second = app.send("B")
    until(lambda: len(app.request(first)["attempts"]) == 2)
    assert app.wait(first, "waiting")["next_attempt_at"] == due
    third = app.send("C")  # too soon for another
    assert [event["kind"] for event in app.request(first)["events"]].count("hurried") == 1
    assert app.request(second)["state"] == "queued"
    model.rule = None
    app.api.post(f"/v1/requests/{first}/retry").raise_for_status()
    app.wait(third)
    assert budgets(app.request(first)) == ["first", "manual", "manual"]
    assert model.requests[-1].said == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("limit", "state", "cause"), [("step", "answered", "step_timeout"), ("turn", "failed", "turn_timeout")]
)
def test_deadlines_end_a_model_call_that_hangs(deploy, model, limit, state, cause):
    app = deploy(agents={"assistant": model.settings()}, recovery=QUICK, worker={f"{limit}_timeout": 1.5})
    app.start()
    model.script(Hang())
    assert app.wait(app.send("A"), state)["attempts"][0]["error"].startswith(cause)
    assert until(lambda: model.requests[0].hung_up)


def test_a_wait_shows_as_retry_in_flower_and_survives_the_loss_of_redis_and_every_process(
    deploy_scaled, redis, model
):
    port = free_port()
    app = deploy_scaled(agents={"assistant": model.settings()}, flower={"port": port, "password": "sesame"})
    app.start("flower")
    app.start_scaled()
    until(lambda: listening(port), why=app.logs)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", auth=("admin", "sesame"), verify=False) as flower:

        def tasks(name):
            return [task for task in flower.get("/api/tasks").json().values() if task["name"] == name]

        assert flower.get("/", auth=None).status_code == 401
        until(lambda: tasks("replyq.sweep"), why=app.logs)
        model.rule = lambda request: Error(503)
        request = app.send("private words")
        until(lambda: [task["state"] for task in tasks("replyq.recover")] == ["RETRY"])
        assert tasks("replyq.answer")
        assert "private" not in flower.get("/api/tasks").text
    app.kill_all()
    redis.stop()
    redis.start()
    model.rule = None
    app.sql("update journal set at = at - 60")
    app.sql("update requests set due_at = due_at - 60")
    app.sql("update conversations set due_at = due_at - 60")
    app.start_scaled()
    assert budgets(app.wait(request)) == ["first", "preparation"]


def test_a_delay_never_sits_in_the_broker_so_no_number_of_wake_ups_makes_a_second_retry(
    deploy_scaled, redis, model
):
    app = deploy_scaled(agents={"assistant": model.settings()}, recovery={"delays": [3]})
    app.start_scaled(workers=2)
    app.start("beat")
    model.script(Error(503), Error(503))
    request = app.wait(app.send("A"), "waiting")
    until(lambda: not Redis.from_url(redis.url).hlen("unacked"))  # what a visibility timeout would redeliver
    with celery.Celery(broker=redis.url, set_as_current=False) as ringer:

        def ring_until_answered():
            ids = ["turns", [request["conversation_id"]], request["id"]]
            for _ in range(3):
                ringer.send_task("replyq.recover", ids, queue="replyq.turns")
            return app.request(request["id"])["state"] == "answered"

        until(ring_until_answered)
    assert budgets(app.request(request["id"])) == ["first", "preparation"]
    assert len(model.requests) == 3


def test_notices_follow_the_channels_language_and_overrides(bot, model, telegram):
    bot(channel={"language": "zh", "notices": {"stopped": "Halt! ({p}help)"}}).start()
    model.rule = lambda request: Error(503)
    ann = telegram.person()
    telegram.say(ann, "你好")
    assert telegram.wait_for(telegram.direct(ann), "模型暂时不可用。我会在 1 分钟后重试")
    telegram.say(ann, "/stop")
    assert telegram.wait_for(telegram.direct(ann), "Halt! (/help)")
