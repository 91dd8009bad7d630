"""What is particular to Antigravity, on its real SDK. With TEST_ALL_AGENTS=1 it takes the conformance suite."""

import pytest
from pydantic import ValidationError

from config.agents.external import AntigravitySettings
from tests.agents.kinds import Antigravity
from tests.agents.office import Office


def test_it_reads_only_its_workspace_and_is_continued_with_the_recovery_context(tmp_path):
    with Office(tmp_path) as office:
        kind = Antigravity(office.model, tmp_path, office)
        office.start({"reader": kind.settings()})
        settings = office.app.folder / "replyq.toml"
        (kind.workspace / "notes").write_text("inside the workspace")
        (kind.workspace / "link").symlink_to(settings)
        paths = (kind.workspace / "notes", settings, kind.workspace / "link")
        office.model.script(*(kind.tool("view_file", AbsolutePath=str(path)) for path in paths))
        office.model.script(kind.tool("list_dir", DirectoryPath=str(kind.workspace)))
        office.model.script(
            kind.tool("grep_search", SearchPath=str(kind.workspace), Query="e", MatchPerLine=True)
        )
        office.model.script(kind.outage, "Read.")
        chat = office.chat("reader")
        chat.say("read")
        assert chat.reaches("answered")["reply"] == "Read."
        last = chat.requests[-1]
        inside, outside, linked, listed, searched = last.results
        assert "inside the workspace" in inside
        assert "denied" in outside
        assert "denied" in linked
        assert "notes" in listed
        assert "inside the workspace" in searched
        assert "api_token" not in searched
        assert set(last.tools) == {"view_file", "list_dir", "grep_search", "ask_question"}
        assert "The person was already told" in last.text


def test_its_settings_name_one_provider():
    with pytest.raises(ValidationError, match="either api_key"):
        AntigravitySettings(kind="antigravity", model="gemini")
