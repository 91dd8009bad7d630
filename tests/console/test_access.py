"""Links, sessions and forms, over plain HTTP."""

import re
import time

import httpx
import pytest

from config.settings import Settings
from replyq.console.access import LINK_SECONDS, Keys
from replyq.console.routes import ROUTES
from tests.console.conftest import link_of
from tests.fakes.model import call
from tests.harness.deployment import TOKEN
from tests.harness.waiting import free_port, until


@pytest.fixture
def visitor():
    """`visitor(app)` is a browser of its own, with no token."""
    clients = []

    def make(app, token=None):
        clients.append(httpx.Client(base_url=app.url, verify=False))
        if token:
            assert clients[-1].post("/sign-in", data={"token": token}).status_code == 303
        return clients[-1]

    yield make
    for client in clients:
        client.close()


def field(name, page):
    return re.search(rf'name="{name}" value="([^"]*)"', page.text)[1]


def test_a_link_works_once_across_gateways_and_only_while_it_is_fresh(deploy, visitor, database_url):
    app = deploy()
    link, other = link_of(app.start()), app.start("gateway", port=free_port())
    keys = Keys(Settings(api_token=TOKEN))
    forged = Keys(Settings(api_token="another-token-0123456789")).link_code(time.time())
    for code in (keys.link_code(time.time() - LINK_SECONDS - 1), forged, "ü\0"):
        assert visitor(app).get("/sign-in", params={"code": code}).status_code == 403

    first = visitor(app)
    first.head(link)  # as a link checker would
    cookie = first.get(link).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert first.get("/").status_code == 200 and first.get(link).headers["location"] == "/"
    for again in (link, link.replace(f":{app.port}/", f":{other.port}/")):
        refused = visitor(app).get(again)
        assert refused.status_code == 403 and "set-cookie" not in refused.headers
    assert next(iter(first.cookies.values())) not in str(app.sql("SELECT * FROM leases"))


def test_a_session_ends_with_signing_out_with_its_time_and_with_the_token(deploy, visitor):
    app = deploy()
    server = app.start("gateway")
    late = visitor(app, TOKEN)
    app.sql("UPDATE leases SET expires_at = 0")
    leaver, stayer = visitor(app, TOKEN), visitor(app, TOKEN)
    leaver.post("/sign-out", data={"csrf": field("csrf", leaver.get("/"))})
    assert [client.get("/").status_code for client in (late, leaver, stayer)] == [303, 303, 200]
    server.kill()
    app.configure(api_token="another-token-0123456789")
    app.start("gateway")
    assert stayer.get("/").status_code == 303
    assert stayer.post("/sign-in", data={"token": TOKEN}).status_code == 403


def test_every_page_needs_a_session_and_every_form_its_own_csrf_token(deploy, visitor):
    app = deploy()
    app.start("gateway")
    stranger, operator, colleague = visitor(app), visitor(app, TOKEN), visitor(app, TOKEN)
    theirs = {"csrf": field("csrf", colleague.get("/"))}
    for route in ROUTES:
        if route.path in ("/sign-in", "/static"):
            continue
        if "POST" in route.methods:
            tries = (stranger, theirs), (operator, theirs), (operator, {})
            assert [who.post(route.path, data=form).status_code for who, form in tries] == [401, 403, 403]
        else:
            assert stranger.get(route.path).headers["location"].startswith("/sign-in")
            assert "default-src 'none'" in operator.get(route.path).headers["content-security-policy"]
    assert operator.get("/v1/requests").status_code == 401
    assert stranger.get("/v1/nothing").json() == {"detail": "Not Found"}

    for wanted, led_to in (("/spend?span=7", "/spend?span=7"), ("//example.com", "/"), ("/\\example.com", "/")):
        form, proxied = {"token": TOKEN, "next": wanted}, {"X-Forwarded-Proto": "https"}
        entered = visitor(app).post("/sign-in", data=form, headers=proxied)
        assert entered.headers["location"] == led_to and "Secure" in entered.headers["set-cookie"]


def test_a_button_decides_only_what_its_page_showed(desk, visitor, model, tools):
    app = desk()
    app.start()
    operator = visitor(app, TOKEN)
    model.script(call("send_invoice", to="ann"), call("send_invoice", to="someone else"))
    request = app.send("bill")
    app.wait(request, "asking")
    page = operator.get("/needs-you")
    form = {"csrf": field("csrf", page), "ticket": field("ticket", page), "do": "approve"}
    assert operator.post(f"/requests/{request}", data=form).status_code == 200
    until(lambda: "someone else" in operator.get("/needs-you").text)
    for stale in (form, form | {"ticket": ""}):
        assert operator.post(f"/requests/{request}", data=stale).status_code == 409
    assert len(tools.calls()) == 1


def test_bad_fields_get_a_page_or_a_reason(deploy, visitor, database_url):
    app = deploy()
    app.start("gateway")
    operator = visitor(app, TOKEN)
    csrf = field("csrf", operator.get("/"))
    names = (
        "q",
        "before",
        "span",
        "state",
        "status",
        "channel",
        "sender",
        "agent",
        "id",
        "since",
        "do",
        "code",
    )
    for value in ("\0", "9" * 5000, "9" * 30, "-1", "²", " "):
        fields = dict.fromkeys(names, value)
        for route in ROUTES:
            if route.path in ("/sign-out", "/static"):
                continue
            if "GET" in route.methods:
                response = operator.get(route.path, params=fields)
            else:
                response = operator.post(route.path, data=fields | {"csrf": csrf})
            assert response.status_code < 500, (route.path, value[:40])


def test_the_overview_names_what_is_missing_and_says_when_the_store_is_down(deploy, visitor, own_postgres):
    app = deploy(database_url=own_postgres.new_database())
    app.start("gateway")
    operator = visitor(app, TOKEN)
    app.send("anyone there?")
    page = operator.get("/").text
    assert "<h1>No worker is running</h1>" in page and "1 request is in line" in page
    assert "<code>replyq worker</code>" in page
    own_postgres.stop()
    down = operator.get("/")
    assert down.status_code == 503 and "The store is not available" in down.text
    assert app.api.get("/metrics").status_code == 503
