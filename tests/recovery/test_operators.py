"""What an operator does after an outage."""

from tests.fakes.model import Error


def test_a_bulk_retry_answers_the_failed_requests_in_their_order(deploy, model, database_url):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.rule = lambda request: Error(401)
    failed = [app.send(text, chat) for chat in ("one", "two") for text in "ABC"]
    for request in failed:
        app.wait(request, "failed")
    model.rule = None
    assert app.api.post("/v1/requests/retry", json={"conversation": "one"}).json() == {
        "retried": 3,
        "refused": 0,
    }
    app.wait(failed[2])
    assert model.requests[-1].said == list("ABC")
    assert app.cli("requests", "retry", "--since", "1h", "--json").json == {"retried": 3, "refused": 0}
    app.wait(failed[-1])
    assert app.api.post(f"/v1/requests/{failed[0]}/retry").status_code == 409


def test_show_says_what_happened_why_what_comes_next_and_what_can_be_done(deploy, model):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.rule = lambda request: Error(503)
    request = app.send("hello \x1b[2J")
    app.wait(request, "waiting")
    shown = app.cli("requests", "show", request).out
    for line in (
        f"{request} is waiting (model_unavailable)",
        "Attempt 1 started",
        "The attempt failed: model_unavailable",
        "Waiting 60 s for a retry, on the preparation budget",
        "Told the person: The model isn't available.",
        "It is retried by itself when its wait is over. That is at",
        f"replyq requests stop {request}",
    ):
        assert line in shown
    assert "\x1b" not in shown + app.cli("requests", "list").out
    assert app.cli("requests", "stop", request, "--json").json["state"] == "stopped"
