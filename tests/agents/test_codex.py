"""What is particular to Codex, on its real binary."""

import psutil
import pytest

from tests.agents.kinds import Codex
from tests.agents.office import Office
from tests.fakes.model import KEY, Hang, Say
from tests.fakes.platform import File
from tests.harness.waiting import until

PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)
PLAN = '{"goal": "Go", "steps": ["Walk"], "done_when": "There", "questions": []}'


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Office(tmp_path_factory.mktemp("codex")) as office:
        office.codex = codex = Codex(office.model, office.folder, office)
        plain = {key: value for key, value in codex.own_settings().items() if key not in ("model", "home")}
        agents = {
            "reader": codex.settings(processes=1),
            "writer": codex.settings(read_only=False, effort="high"),
            "plain": plain,
            "other": plain,
            "team": {"kind": "planner", "planner": "plain", "executor": "other"},
        }
        yield office.start(agents)


@pytest.fixture
def office(running):
    running.model.replies.clear()
    yield running
    print(running.app.logs())


def test_its_commands_read_the_workspace_but_neither_the_settings_nor_the_key(office):
    (office.codex.workspace / "notes").write_text("inside the workspace")
    command = f"cat notes {office.app.folder}/replyq.toml; env"
    office.model.script(office.codex.shell(command), "Read.")
    chat = office.chat("reader")
    chat.say("read")
    chat.wait_for("Read.")
    [output] = chat.requests[1].results
    assert "inside the workspace" in output
    assert KEY not in output
    assert chat.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_change_of_files_is_shown_before_it_is_made_and_the_last_message_is_the_answer(office):
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new.txt\n+a new line\n*** End Patch\nEOF"
    office.model.script(Say("On it.", calls=office.codex.shell(patch).calls), "Added.")
    chat = office.chat("writer")
    chat.say("add a file", files=[File("dot.png", "image/png", PNG)])
    assert "new.txt" in chat.wait_for("a new line").text
    assert not (office.codex.workspace / "new.txt").exists()
    chat.say("/approve")
    assert chat.reaches("answered")["reply"] == "Added."
    assert (office.codex.workspace / "new.txt").read_text() == "a new line\n"
    assert chat.requests[0].body["reasoning"]["effort"] == "high"
    assert len(chat.requests[0].images) == 1


def test_turns_past_the_cap_wait_for_a_process(office):
    office.model.script(hang := Hang("First."), "Second.")
    first, second = office.chat("reader"), office.chat("reader")
    first.say("one")
    until(lambda: hang.reached)
    second.say("two")
    second.reaches("running")
    office.chat("writer").say("meanwhile")
    until(lambda: not office.model.replies)
    assert not second.requests
    hang.release()
    second.reaches("answered")


def test_a_codex_that_dies_in_a_turn_is_held(office):
    office.model.script(hang := Hang())
    chat = office.chat("writer")
    chat.say("work")
    until(lambda: hang.reached)
    for child in psutil.Process(office.server.pid).children():
        child.kill()
    assert chat.reaches("held")["reason"] == "unknown_effect"


def test_a_run_keeps_the_default_model_and_effort_that_it_began_with(office):
    def set_defaults(model, effort):
        for agent in ("plain", "other"):
            home = office.app.folder / ".replyq" / "agents" / agent
            home.mkdir(parents=True, exist_ok=True)
            (home / "config.toml").write_text(f'model = "{model}"\nmodel_reasoning_effort = "{effort}"\n')

    set_defaults("old", "low")
    office.model.script("Walk.", PLAN, "Walked.")
    chat = office.chat("team")
    chat.say("go")
    chat.wait_for("/approve")
    set_defaults("new", "high")
    chat.say("/approve")
    chat.reaches("answered")
    assert [(one.model, one.body["reasoning"]["effort"]) for one in chat.requests] == [("old", "low")] * 3
