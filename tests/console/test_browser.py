"""The main paths, in Chromium."""

import re
from urllib.parse import urlencode

from playwright.sync_api import expect

from bench.seed import FIRST_CHAT, seed
from tests.console.conftest import search_in_tiny_stretches
from tests.fakes.model import Error, Hang, Say, call
from tests.harness.deployment import TOKEN
from tests.harness.waiting import until

HOSTILE = """</p></textarea>"'><img src=x onerror="alert(1)"><script>alert(1)</script>{{ 7*7 }}"""
PAGES = ("/", "/needs-you", "/requests", "/chat", "/spend", "/pairing", "/schedules", "/lessons", "/retention")
SCHEDULE = {"cron": "0 9 29 2 *", "conversation": "team", "sender": "ann"}


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def test_a_newcomer_chats_by_keyboard_sees_the_answer_grow_and_approves_a_tool(console, desk, model, tools):
    app = desk()
    page = console(app)
    page.get_by_role("link", name="Open the chat").press("Enter")
    midway = Hang()
    model.script(Say("one two three four five six", midway=midway), call("send_invoice", to="ann"), "Sent.")
    message = page.get_by_label("Message")
    expect(message).to_be_focused()
    page.keyboard.type("count\n")
    expect(page.locator(".growing")).to_contain_text("one two")
    page.keyboard.type("bill Ann")
    midway.release()
    expect(page.get_by_role("log")).to_contain_text("five six")
    page.keyboard.press("Enter")  # what was typed has outlasted the updates

    expect(page.locator(".arguments")).to_have_text(re.compile(r"to\s*ann"))
    assert tools.calls() == []
    page.get_by_role("button", name="Approve").press("Enter")
    expect(page.get_by_role("log")).to_contain_text("Sent.")
    assert len(tools.calls("send_invoice")) == 1 and model.requests[-1].said == ["count", "bill Ann"]

    press(page, "Start afresh")
    expect(page.get_by_text("Say something to assistant")).to_be_visible()
    message.fill("hello")
    press(page, "Send")
    expect(page.get_by_role("log")).to_contain_text("re: hello")
    assert model.requests[-1].said == ["hello"]


def test_an_operator_sees_an_action_in_doubt_after_a_crash_and_settles_it(console, desk, model, tools):
    app = desk(worker={"lease": 1})
    page = console(app)
    model.script(call("send_invoice", to="ann@example.com"), "All done.")
    tools.block("send_invoice")
    request = app.send("bill Ann")
    app.wait(request, "asking")
    app.api.post(f"/v1/requests/{request}/approve")
    until(tools.calls)
    app.server.kill()
    expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer")
    app.start()

    expect(page.locator("#findings")).to_contain_text("send_invoice may have run")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_role("link", name="1 request is held").click()
    card = page.get_by_role("article")
    for fact in ("bill Ann", "send_invoice may have run", "ann@example.com", "worker_died"):
        expect(card).to_contain_text(fact)
    press(card, "It happened")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert app.wait(request)["reply"] == "All done." and len(tools.calls()) == 1
    page.goto(f"/requests/{request}")
    expect(page.locator(".timeline")).to_contain_text("did happen, by an operator (console)")


def test_an_operator_retries_in_bulk_resends_hurries_and_lets_a_stranger_in(console, bot, model, telegram):
    ann, stranger = telegram.person(), telegram.person()
    app = bot(channel={"allow": [ann]})
    page = console(app)
    page.on("dialog", lambda dialog: dialog.accept())
    model.rule = lambda request: {"empty": "", "late": Error(503)}.get(request.text, Error(401))
    failed = [app.send(text, conversation=text) for text in ("first", "second", "empty")]
    late = app.send("late")
    for request in failed:
        app.wait(request, "failed")
    app.wait(late, "waiting")
    model.rule = None
    telegram.fail("send", "refuse")
    telegram.say(ann, "hello")
    until(lambda: app.requests(undelivered=True))

    page.goto("/needs-you")
    page.get_by_label("Which to retry").select_option("model_auth")
    press(page, "Retry all")
    expect(page.get_by_role("status")).to_have_text("Retrying 2 requests.")
    assert [app.wait(request)["reply"] for request in failed[:2]] == ["re: first", "re: second"]
    assert app.request(failed[2])["state"] == "failed"
    press(page, "Send again")
    telegram.wait_for(telegram.direct(ann), "re: hello")

    page.goto("/requests")
    page.get_by_label("State").select_option("waiting")
    expect(page.locator("#rows li")).to_have_count(1)
    page.get_by_role("link", name="late").click()
    countdown = page.get_by_role("heading", name=re.compile(r"Next try in \d+"))
    expect(countdown).not_to_have_text(countdown.inner_text())
    press(page, "Retry now")
    expect(page.locator(".exchange")).to_contain_text("re: late")

    telegram.say(stranger, "let me in")
    until(lambda: telegram.texts(telegram.direct(stranger)))
    page.goto("/pairing")
    assert page.locator("code.large").inner_text() in telegram.texts(telegram.direct(stranger))[0]
    press(page, "Let in")
    expect(page.get_by_role("button", name="Shut out")).to_be_visible()
    telegram.say(stranger, "thanks")
    telegram.wait_for(telegram.direct(stranger), "re: thanks")


def test_an_operator_judges_a_lesson_removes_a_schedule_and_previews_retention(console, desk, model, tools):
    app = desk()
    page = console(app)
    page.on("dialog", lambda dialog: dialog.accept())
    tools.fail("lookup")
    model.rule = lambda request: "No luck." if request.results else call("lookup", key="x")
    runs = [app.wait(app.send("look", conversation=name))["id"] for name in ("one", "two")]

    page.goto("/lessons?status=verified")
    page.get_by_role("link", name="lookup(key)").click()
    for run in runs:
        expect(page.get_by_label("Evidence").get_by_role("link", name=run)).to_be_visible()
    page.get_by_text("Reword").click()
    page.get_by_label("Wording").fill("Ask for the key first.")
    press(page, "Save the wording")
    expect(page.locator(".rule")).to_have_text("Ask for the key first.")
    press(page, "Enforce")
    expect(page.get_by_label("Evidence")).to_contain_text("An operator (console): enforce")

    app.api.post("/v1/schedules", json=SCHEDULE | {"text": "Plan the year"}).raise_for_status()
    page.goto("/schedules")
    expect(page.locator(".schedules")).to_contain_text("Plan the year")
    press(page, "Remove")
    expect(page.get_by_text("No schedules")).to_be_visible()

    app.sql("UPDATE requests SET risky = true WHERE id = :id", id=runs[0])
    page.goto("/retention")
    for reason in ("Ran a write", "Within the limits"):
        expect(page.get_by_role("row", name=reason).get_by_role("cell").nth(2)).to_have_text("1")

    app.sql("DELETE FROM lessons")
    page.goto("/lessons")
    expect(page.locator("main")).to_contain_text("replyq lessons rebuild")


def test_a_search_goes_on_by_itself_to_the_oldest_request(console, deploy, tmp_path):
    app = deploy(database_url=f"sqlite:///{tmp_path}/store.db")
    seed(app.database_url, 100, conversations=2)
    page = console(app, search_in_tiny_stretches)
    page.goto(f"/requests?q={FIRST_CHAT}/1+")
    expect(page.locator("#rows li")).to_have_count(11)  # its turns 1, and 10 to 19
    page.goto("/requests?q=absent")
    expect(page.get_by_text("No request matches")).to_be_visible()


def test_hostile_text_stays_text_and_every_page_fits_a_phone(console, desk, model):
    app = desk()
    page = console(app, viewport={"width": 360, "height": 700}, color_scheme="dark")
    page.on("dialog", lambda dialog: 1 / 0)
    model.script(HOSTILE, Error(401, code=HOSTILE), call("send_invoice", to=HOSTILE + "\u202e" + "w" * 300))
    ids = []
    for state in ("answered", "failed", "asking"):
        ids.append(app.send(HOSTILE, conversation=HOSTILE, sender=HOSTILE))
        app.wait(ids[-1], state)
    app.sql("INSERT INTO people VALUES ('tg', :x, :x, 'pending', 'ABCD2345', 4e9)", x=HOSTILE)
    app.api.post("/v1/schedules", json=SCHEDULE | {"text": HOSTILE, "sender": HOSTILE}).raise_for_status()
    names = dict.fromkeys(("event_id", "lesson_id", "run_id", "fingerprint", "tool"), HOSTILE)
    failure = {"type": "failure_observed", "occurred_at": "2026-01-01", "evidence_refs": [HOSTILE]}
    app.api.post("/v1/lessons/events", json=[names | failure]).raise_for_status()
    lesson = "/lessons/one?" + urlencode({"id": HOSTILE})

    shown = {}
    for path in (*PAGES, lesson, *(f"/requests/{request}" for request in ids)):
        assert page.goto(path).ok, path
        assert page.locator("main img, main script").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        shown[path] = page.locator("main").text_content()
    for path in ("/needs-you", "/requests", "/spend", "/pairing", "/schedules", lesson, f"/requests/{ids[0]}"):
        assert HOSTILE in shown[path], path
    assert HOSTILE + "\\u202e" in shown["/needs-you"]

    page.goto("/requests")
    page.keyboard.press("/")
    page.keyboard.insert_text(HOSTILE)
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("q="))
    expect(page.get_by_role("searchbox")).to_have_value(HOSTILE)
    expect(page.locator("#rows li")).to_have_count(3)

    page.goto("/chat")
    page.get_by_label("Message").fill(HOSTILE)
    press(page, "Send")
    expect(page.get_by_role("log")).to_contain_text(f"re: {HOSTILE}")
    assert page.locator("main img, main script").count() == 0

    press(page, "Sign out")
    page.get_by_label("API token").fill(TOKEN)
    press(page, "Sign in")
    expect(page).to_have_url("/chat")
    assert page.evaluate("document.cookie") == ""
