"""Scheduled messages through real replyq processes."""

import time

from tests.fakes.model import call, calls
from tests.harness.waiting import until

YEARLY = "0 0 1 1 *"


def schedule(app, **wish):
    return app.api.post("/v1/schedules", json={"conversation": "chat", "sender": "ann", "text": "now"} | wish)


def listed(app):
    return {one["id"]: one for one in app.api.get("/v1/schedules").raise_for_status().json()["items"]}


def make_due(app, seconds_ago=0):
    app.sql("UPDATE schedules SET due_at = :at WHERE due_at IS NOT NULL", at=time.time() - seconds_ago)


def tick_prunes_often():
    from tasks.application import SCHEDULE

    SCHEDULE["replyq.prune"] = 0.2


def test_two_beats_run_and_one_stops(deploy_scaled):
    app = deploy_scaled(retention={"completed_days": 0, "interval": 0.1})
    app.start("gateway")
    beats = [app.start("beat", prepare=tick_prunes_often) for _ in range(2)]
    for _ in range(2):
        app.start("worker")
    for number in range(20):
        assert schedule(app, conversation=f"once {number}", at=time.time()).status_code == 201
    schedule(app, cron="* * * * * *")

    def pruned():
        return len(
            app.sql(
                "SELECT 1 FROM requests WHERE state = 'answered' AND id NOT IN (SELECT request_id FROM journal)"
            )
        )

    until(lambda: pruned() >= 22, why=app.logs)
    beats[0].kill()
    so_far = len(app.sql("SELECT 1 FROM requests"))
    until(lambda: pruned() > so_far, why=app.logs)
    assert "Traceback" not in app.logs()
    fired = app.sql("SELECT chat, created_at FROM requests JOIN conversations c ON c.id = conversation_id")
    seconds = [int(at) for chat, at in fired if chat == "chat"]
    assert len(set(seconds)) == len(seconds)
    assert sorted(chat for chat, _ in fired if chat != "chat") == sorted(
        f"once {number}" for number in range(20)
    )


def test_after_downtime_a_missed_schedule_fires_once_and_the_config_decides_what_exists(deploy, database_url):
    place = {"conversation": "chat", "sender": "ann"}
    hourly, past = {"cron": "0 * * * *", "text": "hourly"}, {"at": "2020-01-01T09:00", "text": "once"}
    app = deploy(schedules={"hourly": place | hourly, "once": place | past, "old": place | hourly})
    server = app.start()
    app.wait_for_any("answered")
    assert app.api.delete("/v1/schedules/hourly").status_code == 409
    server.kill()

    restarted_at = time.time()
    make_due(app, 3 * 86400)
    del app.settings["schedules"]["old"]
    app.configure(schedules={"hourly": {"text": "reworded"}})
    app.start()
    until(lambda: app.requests()[0]["reply"] == "reworded")
    assert [one["text"] for one in app.requests() if one["text"] != "hourly"] == ["reworded", "once"]
    assert listed(app).keys() == {"hourly", "once"}
    assert app.sql("SELECT due_at FROM schedules WHERE id = 'hourly'")[0][0] > restarted_at


def test_a_firing_has_its_creators_present_access(bot, model, telegram):
    app = bot()
    app.start()
    ann = telegram.person()
    assert schedule(app, id="new-year", channel="tg", conversation=ann, sender=ann, cron=YEARLY).is_success
    assert app.cli("pair", "revoke", ann).code == 0
    make_due(app)
    until(lambda: listed(app)["new-year"]["refusal"] == "denied")
    assert (model.requests, app.sql("SELECT * FROM outbox")) == ([], [])
    assert schedule(app, channel="tg", conversation=ann, sender=ann, cron=YEARLY).status_code == 403


def test_an_agent_sets_a_reminder_that_reaches_the_chat_and_is_no_answer_to_a_question(bot, model, telegram):
    app = bot(agents={"assistant": model.settings(builtins=["schedule", "ask_person"])})
    app.start()
    ann, group = telegram.person(), telegram.group()
    friday = {"action": "add", "text": "Remind me to call Bo", "at": "2100-01-01T09:00"}
    wishes = [friday, friday | {"at": "2020-01-01T09:00Z"}, friday | {"timezone": "Asia/Seoul"}]
    model.script(calls(*(("schedule", wish) for wish in wishes)), call("ask_person", question="Anything else?"))
    telegram.say(ann, "remind me on Friday", group, mention=True)
    asking = app.wait_for_any("asking")
    no_zone, too_late, added = model.requests[-1].results
    assert "timezone: missing" in no_zone and "has passed" in too_late
    assert "next on Friday 2100-01-01 09:00:00 (Asia/Seoul)" in added

    (reminder,) = listed(app)
    model.script(
        calls(("schedule", {"action": "cancel", "id": reminder}), ("schedule", {"action": "list"})), "No."
    )
    telegram.say(telegram.person(), "cancel hers", group, mention=True)
    telegram.wait_for(group, "No.")
    assert "call Bo" not in str(model.requests[-1].results)

    make_due(app)
    telegram.wait_for(group, "call Bo")
    assert app.request(asking["id"])["state"] == "asking" and listed(app)[reminder]["due_at"] is None


def test_an_agent_needs_approval_for_a_schedule_that_repeats_and_can_cancel_it(deploy, model):
    app = deploy(agents={"assistant": model.settings(builtins=["schedule"])})
    app.start()
    wish = call("schedule", action="add", text="Greet me", cron=YEARLY, timezone="UTC")
    for decision, schedules in (("deny", 0), ("approve", 1)):
        model.script(wish, "OK.")
        app.wait(request_id := app.send("every year"), "asking")
        app.api.post(f"/v1/requests/{request_id}/{decision}")
        app.wait(request_id)
        assert len(listed(app)) == schedules
    model.script(call("schedule", action="cancel", id=next(iter(listed(app)))), "Gone.")
    app.wait(app.send("no more"))
    assert listed(app) == {}


def test_operators_add_list_and_cancel_schedules_and_mistakes_are_named(deploy):
    app = deploy()
    app.start("gateway")
    first, again = (schedule(app, id="report", cron=YEARLY) for _ in range(2))
    assert first.json() == again.json() and schedule(app, id="report", cron="0 9 * * *").status_code == 409
    assert "has passed" in schedule(app, at="2020-01-01T09:00").json()["detail"]
    assert "channel: must be one of api" in schedule(app, cron=YEARLY, channel="fax").json()["detail"]
    add = ("schedules", "add", "hi", "--conversation", "chat", "--sender", "ann", "--at", "2100-01-01T09:00")
    assert "timezone: must be the name" in app.cli(*add, "--timezone", "Seoul").err
    assert app.cli(*add, "--timezone", "Asia/Seoul", "--json").json["due_at"] == "2100-01-01T00:00:00Z"
    assert app.cli("schedules", "cancel", "report").code == 0
    assert app.api.delete("/v1/schedules/report").status_code == 404
    assert "Friday 2100-01-01 09:00:00 (Asia/Seoul)" in app.cli("schedules", "list").out
