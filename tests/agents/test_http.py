import json
import subprocess
import sys

import pytest
from aiohttp import web

from tests.agents.kinds import ROOT
from tests.agents.office import Office
from tests.fakes.http_agent import FakeHttpAgent
from tests.harness.waiting import free_port, listening, until

EXAMPLE = ROOT / "docs" / "examples" / "http_agent.py"


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with Office(tmp_path_factory.mktemp("http")) as office:
        office.agent, office.port = office.enter_context(FakeHttpAgent()), free_port()
        agents = {
            "own": office.agent.settings(),
            "reader": office.agent.settings(read_only=True),
            "absent": {"kind": "http", "url": f"http://127.0.0.1:{free_port()}/hook?key=in-the-url"},
            "example": {"kind": "http", "url": f"http://127.0.0.1:{office.port}", "read_only": False},
        }
        yield office.start(agents, default_agent="own")


@pytest.fixture
def agent(office):
    office.agent.posts.clear()
    office.agent.canned.clear()
    return office.agent


def says(**reply):
    return web.json_response(reply)


def budgets(request):
    return [attempt["budget"] for attempt in request["attempts"]][1:]


def test_the_example_takes_an_approval_that_outlasts_a_restart(office):
    assert len(EXAMPLE.read_text().splitlines()) <= 30
    command = [sys.executable, "-B", "-m", "uvicorn", "http_agent:app", "--port", str(office.port)]
    with subprocess.Popen(command, cwd=EXAMPLE.parent) as example:
        try:
            until(lambda: listening(office.port))
            chat = office.chat("example")
            chat.say("milk")
            chat.wait_for("save_note")
            office.app.wait_for_sends()
            office.restart()
            chat.say("/approve")
            assert chat.reaches("answered")["reply"] == f"Your notes: milk {chat.tag}"
        finally:
            example.kill()


def test_a_post_has_the_history_and_its_key_lasts_for_one_request(office, agent):
    agent.canned.extend([says(text="One."), says(error="busy"), says(text="Two.")])
    chat = office.chat("own")
    chat.say("first")
    chat.say("second")
    chat.wait_for("Two.")
    (first_key, first), (key, second), (key_again, again) = agent.posts
    assert first_key != key == key_again
    assert first["thread"] == again["thread"]
    assert second["history"] == [{"said": chat.words("first"), "answered": "One."}]
    assert (second["continuation"], second["recovery"], second["read_only"]) == (False, "", True)
    assert again["continuation"]
    assert "cut short" in again["recovery"]


def test_an_agent_that_cannot_be_reached_is_retried_as_a_preparation_failure(office):
    chat = office.chat("absent")
    chat.say("hello")
    request = chat.reaches("failed")
    assert budgets(request) == ["preparation"] * 3
    assert "in-the-url" not in json.dumps(request) + office.app.logs()


def test_a_rate_limit_is_waited_out(office, agent):
    agent.canned.extend([web.Response(status=429, headers={"Retry-After": "0"}), says(text="Now.")])
    chat = office.chat("own")
    chat.say("hello")
    assert budgets(chat.reaches("answered")) == ["quota"]


@pytest.mark.parametrize(
    "response",
    [
        lambda: web.Response(status=502),
        lambda: web.Response(status=409),
        lambda: web.Response(text="<html>"),
        lambda: says(answer="under the wrong key"),
        lambda: says(text="x" * 10_000_001),
        lambda: web.Response(text='{"delta": "Half"}\n', content_type="application/x-ndjson"),
    ],
    ids=["502", "409", "html", "wrong-key", "huge", "cut"],
)
def test_a_reply_that_does_not_show_the_turn_to_have_ended_is_held(office, agent, response):
    agent.canned.append(response())
    chat = office.chat("own")
    chat.say("hello")
    assert chat.reaches("held")["reason"] == "unknown_effect"
    chat.say("/done")
    assert "Marked as done" in chat.reaches("answered")["reply"]
    assert len(agent.posts) == 1


@pytest.mark.parametrize("status", [307, 401, 422])
def test_a_refusal_is_neither_retried_nor_followed(office, agent, status):
    agent.canned.append(web.Response(status=status, headers={"Location": agent.url}))
    chat = office.chat("own")
    chat.say("hello")
    assert budgets(chat.reaches("failed")) == []
    assert len(agent.posts) == 1


def test_a_read_only_agent_is_repeated_and_its_actions_are_refused_unasked(office, agent):
    lines = '{"delta": "A"}\r\n\r\n{"text": "All."}'
    agent.canned.extend([web.Response(status=502), says(ask={"action": "delete"})])
    agent.canned.append(web.Response(text=lines, content_type="application/x-ndjson"))
    chat = office.chat("reader")
    chat.say("hello")
    assert chat.reaches("answered")["reply"] == "All."
    assert agent.posts[-1][1]["answer"] == {"approved": False, "text": ""}


def test_an_empty_answer_fails_and_a_retry_asks_again(office, agent):
    agent.canned.extend([says(text=" "), says(text="Here.")])
    chat = office.chat("own")
    chat.say("hello")
    assert chat.reaches("failed")["reason"] == "empty_answer"
    chat.say("/retry")
    chat.wait_for("Here.")
