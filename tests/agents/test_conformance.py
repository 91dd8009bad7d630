"""What every kind of external agent must do, end to end. TEST_ALL_AGENTS=1 adds Antigravity and opencode."""

import json

import pytest

from tests.agents.kinds import KINDS
from tests.agents.office import Office, alive
from tests.fakes.model import Error, Hang, Say
from tests.harness.waiting import until

SECRET = "a-secret-of-the-worker"
RECOVERY = "An earlier attempt at this request was cut short"


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: kind.__name__.lower())
def running(request, tmp_path_factory):
    with Office(tmp_path_factory.mktemp("agents")) as office:
        office.kind = kind = request.param(office.model, office.folder, office)
        agents = {
            "default": kind.settings(instructions="Speak like a pirate."),
            "reader": kind.settings(read_only=True),
            "writer": kind.settings(read_only=False),
            "team": {"kind": "planner", "planner": "writer", "executor": "writer"},
        }
        yield office.start(agents, env={"WORKER_SECRET": SECRET})


@pytest.fixture
def office(running):
    running.model.replies.clear()
    yield running
    print(running.app.logs())


@pytest.fixture
def kind(office):
    return office.kind


@pytest.fixture
def model(office):
    return office.model


def test_a_conversation_keeps_one_thread_until_a_lost_one_is_replaced_by_the_person(office, kind, model):
    chat = office.chat("default")
    model.script(Say("one two three four five six", midway=(pause := Hang())), "Second answer.", "Afresh.")
    chat.say("first")
    until(lambda: any("one" in text for text in chat.texts) or chat.calls("preview"), 60)
    assert not any("six" in text for text in chat.texts)
    pause.release()
    chat.wait_for("five six")
    assert "Speak like a pirate." in str(chat.requests[0].body)

    chat.say("second")
    assert chat.wait_for("Second answer.").text == "Second answer."
    assert "one two three four five six" in chat.requests[1].answered

    kind.lose_threads()
    chat.say("third")
    assert chat.wait_for_state("third", "held")["reason"] == "scope_changed"
    assert len(chat.requests) == 2

    chat.say("/new")
    chat.say("fourth")
    chat.wait_for("Afresh.")
    assert chat.requests[2].answered == []


def test_by_default_an_agent_changes_nothing_unasked(office, kind, model):
    chat = office.chat("default")
    model.script(kind.shell("touch unasked"), "Looked.")
    chat.say("look")
    until(lambda: any("Looked." in text or "/approve" in text for text in chat.texts), 60)
    assert not (kind.workspace / "unasked").exists()
    chat.say("/stop")


def test_an_action_runs_only_once_approved_and_sees_no_secret_of_the_worker(office, kind, model):
    chat = office.chat("writer")
    model.script(kind.shell("env >> approved"), kind.shell("touch denied"), "Finished.")
    chat.say("work")
    chat.wait_for("env >> approved")
    assert not (kind.workspace / "approved").exists()
    chat.say("/approve")
    chat.wait_for("touch denied")
    chat.say("/deny")
    chat.reaches("answered")
    environment = (kind.workspace / "approved").read_text()
    assert environment.count("\nPATH=") + environment.startswith("PATH=") == 1
    assert SECRET not in environment
    assert not (kind.workspace / "denied").exists()


def test_a_question_is_answered_by_the_next_message(office, kind, model):
    if not kind.asks_questions:
        pytest.skip("it has no questions")
    chat = office.chat("writer")
    model.script(kind.question("Which colour?"), "Painted.")
    chat.say("paint")
    chat.wait_for("Which colour?")
    chat.say("turquoise")
    chat.wait_for("Painted.")
    assert "turquoise" in chat.requests[1].results[0]
    assert len(chat.requests) == 2


def test_stop_ends_the_turn_and_its_process(office, model):
    chat = office.chat("writer")
    model.script(hang := Hang("Too late."))
    chat.say("work")
    until(lambda: hang.reached, 60)
    children = office.children()
    chat.say("/stop")
    chat.reaches("stopped")
    until(lambda: chat.requests[0].hung_up and not alive(children))


def test_stop_while_an_approval_is_open_runs_nothing(office, kind, model):
    chat = office.chat("writer")
    model.script(kind.shell("touch stopped"))
    chat.say("work")
    chat.wait_for("touch stopped")
    chat.say("/stop")
    chat.reaches("stopped")
    assert not (kind.workspace / "stopped").exists()


def test_a_turn_that_ends_in_an_error_is_continued_once_on_its_thread(office, kind, model):
    chat = office.chat("writer")
    model.script(kind.outage, kind.outage, "At last.")
    chat.say("a long task")
    request = chat.reaches("failed")
    assert request["reason"] == "budget_spent"
    assert [attempt["budget"] for attempt in request["attempts"]][1:] == ["continuation"]
    _, second = chat.requests
    assert "".join(second.said).count("a long task") == 1
    assert RECOVERY in second.text
    assert "The person was already told" in second.text

    chat.say("/retry")
    chat.wait_for("At last.")
    assert len(chat.requests) == 3


def test_a_refused_key_is_not_retried(office, kind, model):
    if not kind.tells_refusals:
        pytest.skip("it reports every error alike")
    chat = office.chat("writer")
    model.script(Error(401, message="Incorrect API key: sk-quoted"))
    chat.say("work")
    request = chat.reaches("failed")
    assert len(request["attempts"]) == len(chat.requests) == 1
    assert "sk-quoted" not in json.dumps(request) + office.app.logs()


def test_a_killed_worker_leaves_no_child_and_only_a_read_only_turn_is_repeated(office, kind, model):
    reader, writer = office.chat("reader"), office.chat("writer")
    model.script(hang := Hang(), kind.shell("echo ran >> effect; sleep 60"), "Read again.", "Carried on.")
    reader.say("read")
    until(lambda: hang.reached, 60)
    writer.say("write")
    writer.wait_for("sleep 60")
    writer.say("/approve")
    until((kind.workspace / "effect").exists)
    children = office.children()
    assert bool(children) == kind.is_process

    office.restart()
    until(lambda: not alive(children), why=lambda: str([child.cmdline() for child in alive(children)]))
    reader.wait_for("Read again.")
    assert writer.reaches("held")["reason"] == "unknown_effect"
    assert len(writer.requests) == 1

    writer.say("/redo")
    writer.wait_for("Carried on.")
    assert RECOVERY in writer.requests[1].text
    assert (kind.workspace / "effect").read_text() == "ran\n"


def test_it_serves_a_planner_and_cannot_write_before_the_plan_is_approved(office, kind, model):
    chat = office.chat("team")
    plan = {"goal": "Make a file", "steps": ["Touch it"], "done_when": "It exists", "questions": []}
    model.script(kind.shell("touch early"), "I will touch it.", json.dumps(plan))
    model.script(kind.shell("touch planned"), "Made it.")
    chat.say("make a file")
    chat.wait_for("Touch it")
    chat.say("/approve")
    chat.wait_for("touch planned")
    chat.say("/approve")
    assert "Make a file" in chat.wait_for("Made it.").text
    assert (kind.workspace / "planned").exists()
    assert not (kind.workspace / "early").exists()
