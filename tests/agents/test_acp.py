"""What is particular to ACP agents, and to starting any agent's process."""

import json
import sys

import pytest

from tests.agents.kinds import Acp
from tests.agents.office import Office


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with Office(tmp_path_factory.mktemp("acp")) as office:
        toy = Acp(office.model, office.folder, office)
        agents = {
            "forgetful": toy.settings(command=[*toy.own_settings()["command"], "forgetful"]),
            "missing": {"kind": "acp", "command": ["no-such-agent"]},
            "broken": {
                "kind": "acp",
                "command": [sys.executable, "-Sc", "import os, sys; sys.exit('bad key ' + os.environ['KEY'])"],
                "env": {"KEY": "the-agents-key"},
            },
            "modeless": toy.settings(mode="yolo"),
        }
        yield office.start(agents)


@pytest.mark.parametrize(
    ("agent", "cause"), [("missing", "no-such-agent was not found"), ("broken", "bad key ***")]
)
def test_a_process_that_does_not_start_is_a_preparation_failure_that_names_its_cause(office, agent, cause):
    chat = office.chat(agent)
    chat.say("hello")
    request = chat.reaches("failed")
    assert [attempt["budget"] for attempt in request["attempts"]][1:] == ["preparation"] * 3
    assert cause in json.dumps(request)


def test_an_unknown_mode_is_refused_with_those_that_there_are(office):
    chat = office.chat("modeless")
    chat.say("hello")
    assert "it offers: work, plan" in json.dumps(chat.reaches("failed"))


def test_an_agent_that_cannot_load_threads_is_told_the_history_and_a_slash_stays_text(office):
    office.model.script("First answer.", "Second answer.")
    chat = office.chat("forgetful")
    chat.say(f"/share {chat.tag}")
    chat.say("second")
    chat.wait_for("Second answer.")
    first, second = chat.requests
    assert not first.text.startswith("/")
    assert "First answer." in second.text
