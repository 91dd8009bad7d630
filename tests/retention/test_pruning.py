"""Pruning, on stores that real traffic has filled."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from bench.seed import FAILED_EVERY, FIRST_CHAT, seed
from config.settings import Settings
from core.flow import controls, pruning
from core.flow.forgetting import forget_person
from core.flow.intake import Intake
from core.flow.operating import Operator
from core.store import leases, requests, retention
from core.store.migrations import open_store
from tests.fakes.model import Error, Hang
from tests.harness.waiting import until

DAY = 86400
TABLES = ("requests", "journal", "steps", "outbox", "receipts", "conversations")


@pytest.fixture
def store():
    """`store(app)` gives the settings and the database of a deployment, for use from the test's process."""
    opened = []

    def connect(app, **limits):
        settings = Settings(**app.settings | {"database_url": app.database_url, "retention": limits})
        opened.append(open_store(settings))
        return settings, opened[-1]

    yield connect
    for database in opened:
        database.close()


def change(app, request_id, assignments):
    app.sql(f"UPDATE requests SET {assignments} WHERE id = :id", id=request_id)


def older(days):
    return f"ended_at = ended_at - {days * DAY}"


def rows(app):
    return {table: app.sql(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}


def counts(summary):
    return {line.reason: line.records for line in summary.reasons}


def test_a_dry_run_counts_by_reason_and_a_prune_deletes_just_that(
    deploy, model, store, database_url, monkeypatch
):
    monkeypatch.setattr(pruning, "BATCH", 2)
    app = deploy(agents={"assistant": model.settings()})
    store(app)[1].write(leases.hold, pruning.JOB, "job", "this test", 3600, {})  # keeps beat out of it
    app.start()
    model.rule = lambda request: {"failed": Error(400), "running": Hang()}.get(request.text)
    ids = {text: app.send(text, text) for text in ("old", "also", "too", "big", "risky", "young", "failed")}
    for text, request_id in ids.items():
        app.wait(request_id, "failed" if text == "failed" else "answered")
    app.wait(app.send("running"), "running")
    for text in ("old", "also", "too"):
        change(app, ids[text], f"ended_at = {time.time() // DAY * DAY - 31 * DAY}, size = 700")
    change(app, ids["big"], f"{older(2)}, size = 200000")
    change(app, ids["failed"], f"{older(2)}, size = 200000")
    change(app, ids["risky"], f"{older(40)}, risky = true")
    before = rows(app)

    preview = app.cli("prune", "--dry-run", "--json").json["reasons"]
    assert [(line["reason"], line["records"]) for line in preview] == [
        ("active_runtime_protected", 1),
        ("blocked_runtime_protected", 1),
        ("high_risk_requires_disposition", 1),
        ("completed_low_risk_ttl", 3),
        ("completed_size_limit", 1),
        ("completed_within_candidate_limits", 1),
    ]
    assert preview[3]["bytes"] == 2100 and rows(app) == before
    assert [vars(line) for line in pruning.prune(*store(app)).reasons] == preview[3:5]
    pruned = app.request(ids["old"])
    assert (pruned["text"], pruned["reply"], pruned["events"]) == ("old", "re: old", [])
    assert pruned["pruned"] and not app.request(ids["young"])["pruned"]
    assert not app.sql("SELECT 1 FROM steps WHERE request_id NOT IN (SELECT request_id FROM journal)")

    assert "needs no disposition" in app.cli("dispose", ids["young"]).err
    assert app.cli("dispose", "--older-than", "30d", "--json").json == {"disposed": 1}
    assert "Released for pruning" in str(app.request(ids["risky"])["events"])
    change(app, ids["failed"], older(30))
    assert counts(pruning.prune(*store(app))) == {"completed_low_risk_ttl": 2}
    assert app.api.post(f"/v1/requests/{ids['failed']}/retry").status_code == 409
    app.wait(app.send("and now?", "old"))
    assert model.requests[-1].said == ["old", "and now?"]


def test_an_old_store_is_pruned_once_by_two_pruners_and_only_untidy_rows_are_rewritten(
    deploy, store, database_url, monkeypatch
):
    monkeypatch.setattr(pruning, "BATCH", 20)
    app = deploy()
    seed(app.database_url, 1100, age_days=60)
    (quoting,), (risky,) = app.sql("SELECT id FROM requests ORDER BY id LIMIT 2")
    change(app, quoting, "quote = 'what Bo said', files = '[]'")
    change(app, risky, "risky = true")
    old = f"ended_at < {time.time() - 30 * DAY} AND NOT risky"
    due = {key for (key,) in app.sql(f"SELECT id FROM requests WHERE {old}")}
    untidy = "SELECT id FROM requests WHERE (frozen IS NOT NULL OR files IS NOT NULL OR quote <> '')"
    to_rewrite = {key for (key,) in app.sql(untidy)} & due
    settings, database = store(app)
    versions = f"SELECT id, {'frozen || quote' if database.is_sqlite else 'ctid'} FROM requests"
    before = set(map(tuple, app.sql(versions)))

    with ThreadPoolExecutor(2) as pool:
        summaries = list(pool.map(lambda _: pruning.prune(settings, database), range(2)))
    assert sum(line.records for summary in summaries for line in summary.reasons) == len(due) > 500
    gone = app.sql("SELECT id FROM requests WHERE id NOT IN (SELECT request_id FROM journal)")
    assert {key for (key,) in gone} == due
    assert len(to_rewrite) == 3 and not app.sql(f"{untidy} AND {old}")
    assert {key for key, _ in before - set(map(tuple, app.sql(versions)))} <= to_rewrite
    assert list(retention.candidates(database, settings.retention, time.time(), 20)) == []


def test_a_person_who_is_forgotten_in_the_middle_of_a_batch_waits_for_it(deploy_scaled, store):
    app = deploy_scaled()
    seed(app.database_url, 10, age_days=400)
    app.sql("UPDATE requests SET quote = 'to be cleared'")
    settings, database = store(app)
    intake, forgetting = Intake(*store(app)), []

    @sa.event.listens_for(database.engine, "after_cursor_execute")
    def forget_once_the_journals_are_gone(connection, cursor, statement, *_):
        if statement.startswith("DELETE FROM journal"):
            forgetting.append(pool.submit(asyncio.run, forget_person(intake, str(FIRST_CHAT))))
            until(lambda: app.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))

    with closing(intake), ThreadPoolExecutor(1) as pool:
        assert counts(pruning.prune(settings, database)) == {"completed_low_risk_ttl": 9}
        assert forgetting[0].result().requests == 10
    assert app.sql("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()") == [(0,)]


async def test_a_bulk_retry_passes_over_a_conversation_that_is_forgotten_meanwhile(deploy, store, monkeypatch):
    app = deploy()
    seed(app.database_url, 2 * FAILED_EVERY, conversations=2)
    identify = requests.identify

    def identify_then_forget(connection, wanted):
        matches = identify(connection, wanted)
        assert app.cli("forget", f"--sender={FIRST_CHAT}", "--yes").code == 0
        return matches

    monkeypatch.setattr(requests, "identify", identify_then_forget)
    with closing(Intake(*store(app))) as intake:
        assert await Operator(intake, "ann").retry_all(requests.Filter()) == (1, 1)


def test_an_answered_request_leaves_nothing_in_its_row_for_pruning_to_clear(deploy, model):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    app.wait(app.send("hi"))
    assert app.sql("SELECT frozen, trace, draft, partial FROM requests") == [(None,) * 4]


async def test_a_request_that_is_retried_while_it_is_being_pruned_stays(deploy, model, store, database_url):
    app = deploy(agents={"assistant": model.settings()})
    server = app.start()
    model.script(Error(400))
    failed = app.wait(app.send("hi"), "failed")
    server.kill()
    settings, database = store(app, completed_days=0)
    now = time.time() + 1
    (page,) = retention.candidates(database, settings.retention, now, 10)
    assert counts(pruning.preview(settings, database)) == {"completed_low_risk_ttl": 1}
    pruner = retention.Pruner(database, settings.retention, now)

    def retry_as_the_prune_starts(ledger):
        controls.retry(ledger, settings, ledger.request(failed["id"]), "ann")
        racing = pool.submit(pruner.prune, page)
        until(lambda: database.is_sqlite or racing.done())  # on PostgreSQL it does not wait for the lock
        return racing

    intake = Intake(settings, database)
    with ThreadPoolExecutor(1) as pool:
        racing = await intake.committer.change(failed["conversation_id"], retry_as_the_prune_starts)
        assert await asyncio.wrap_future(racing) == []
    assert pruner.prune(page) == []  # the lock is free, the page is stale
    intake.close()
    assert len(app.sql("SELECT * FROM journal")) == len(failed["events"]) + 1


def test_a_message_that_is_answered_pruned_and_redelivered_later_gets_no_second_turn(
    bot, model, telegram, store
):
    app = bot()
    app.start()
    said = telegram.say(ann := telegram.person(), "hi")
    until(lambda: [one for one in app.requests() if one["delivery"] == "sent"])
    app.sql("UPDATE receipts SET at = at - 6 * 3600")
    pruning.prune(*store(app, transcript_days=0))
    assert rows(app) == dict.fromkeys(TABLES, 0) | {"receipts": 1}
    telegram.redeliver(said)
    telegram.say(ann, "next")
    telegram.wait_for(telegram.direct(ann), "re: next")
    assert [request.said for request in model.requests] == [["next" if n else "hi"] for n in range(2)]


def test_steady_traffic_with_short_retention_levels_off_and_keeps_what_is_open(
    bot, model, telegram, store, database_url
):
    app = bot()
    app.start()
    model.rule = lambda request: Error(503) if request.text == "held" else None
    edited = telegram.say(telegram.person(), "held")
    app.wait_for_any("waiting")
    telegram.edit(edited, "held, edited")
    held = app.wait_for_any("held")
    telegram.wait_for(edited.chat, "paused")
    outage = telegram.fail("send", "limit", chat=telegram.direct(bo := telegram.person()), seconds=2, times=999)
    telegram.say(bo, "unsent")
    app.wait_for_any("answered")
    connected, sizes = store(app, transcript_days=0), []
    for week in range(3):
        app.sql(f"UPDATE receipts SET at = at - {8 * DAY}")
        for request_id in [app.send("hi", f"chat {week} {number % 3}") for number in range(9)]:
            app.wait(request_id)
        pruning.prune(*connected)
        sizes.append(rows(app) | {"journal": None})  # the unsent reply's tries are journalled
    assert sizes[0] == sizes[1] == sizes[2]
    assert (sizes[0]["requests"], sizes[0]["conversations"], sizes[0]["receipts"]) == (2, 2, 9 + 1)
    assert app.request(held["id"])["events"][: len(held["events"])] == held["events"]
    outage.end()
    telegram.wait_for(telegram.direct(bo), "re: unsent")


async def test_the_hourly_round_runs_once_and_drops_only_stale_leftovers(deploy, store, database_url):
    app = deploy()
    settings, database = store(app)
    now = time.time()

    def litter():
        for name, at in (("stale", now - 31 * DAY), ("fresh", now + 60)):
            for values in (
                f"pauses VALUES ('tg', '{name}', {at})",
                f"leases VALUES ('{name}', 'worker', '', {at}, '{{}}', 0)",
                f"people VALUES ('tg', '{name}', '', 'pending', '{name}', {at})",
                f"people VALUES ('paired', '{name}', '', 'paired', NULL, {at})",
                f"tallies VALUES ({int(at)}, '{name}', 1), (0, '{name}', 1)",
            ):
                app.sql(f"INSERT INTO {values} ON CONFLICT DO NOTHING")

    def left():
        return [len(app.sql(f"SELECT * FROM {table}")) for table in ("pauses", "leases", "people", "tallies")]

    litter()
    await asyncio.gather(*(pruning.prune_if_due(settings, database) for _ in range(2)))
    assert left() == [1, 1 + 1, 3, 3]
    litter()
    await pruning.prune_if_due(*store(app))  # as after a restart
    assert left() == [2, 2 + 1, 4, 4]
    app.sql("UPDATE leases SET expires_at = expires_at - 3600 WHERE id = 'prune'")
    await pruning.prune_if_due(settings, database)
    assert left() == [1, 1 + 1, 3, 3]
