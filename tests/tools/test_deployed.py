"""Output, hooks and a third party's server, through real replyq processes."""

import os
import re
import shutil
from pathlib import Path

from tests.conftest import absent
from tests.fakes.model import call, calls

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FILESYSTEM = CACHE / "replyq-tests/mcp-filesystem/node_modules/.bin/mcp-server-filesystem"


def stored_id(result):
    return re.search(r'id="([^"]+)"', result)[1]


def test_50_mb_and_binary_output_is_stored_and_readable_only_from_its_conversation(desk, model, database_url):
    app = desk()
    model.script(calls(("flood", {"size": 50_000_000}), ("flood", {"size": 999, "binary": True})), "Big.")
    app.wait(app.send("dump"), seconds=90)
    text, image = model.requests[-1].results
    assert len(text) < 17_000 and "50000000 bytes" in text

    reading = calls(
        ("read_output", {"id": stored_id(text), "offset": 49_999_900}),
        ("read_output", {"id": stored_id(image)}),
        ("read_output", {"id": "no\0such" * 99}),
    )
    model.script(reading, "Read.")
    app.wait(app.send("the end, please"))
    end, pixels, missing = model.requests[-1].results
    assert (
        end.startswith(f"{499_999:099}\n") and pixels.startswith("AAECAwQF") and "no stored output" in missing
    )

    model.script(reading, "Read.")
    app.wait(app.send("mine too", conversation="other"))
    assert model.requests[-1].results == [missing] * 3


def test_nul_in_arguments_and_output_is_recorded(desk, model, tools, database_url):
    app = desk(tools.settings(approve="never"))
    model.script(calls(("write", {"path": "x", "text": "a\0b"}), ("read", {"path": "x"})), "Done.")
    app.wait(app.send("go"))
    assert model.requests[-1].results[1] == "a\0b"


def test_a_redacted_output_reaches_neither_the_store_nor_a_log(desk, model, tools):
    (tools.folder / "files/card").write_text("number 4111-1111")
    hooks = {
        "scrub": {"when": "post", "command": ["echo", '{"output": "number ****"}']},
        "guard": {"when": "pre", "tools": ["send_*"], "command": ["false"]},
    }
    app = desk(hooks=hooks, log={"level": "debug"})
    model.script(calls(("read", {"path": "card"}), ("send_invoice", {"to": "ann"})), "Done.")
    request = app.wait(app.send("go"))
    assert model.requests[-1].results[0] == "number ****"
    assert "hooks.guard failed" in str(request["events"]) and tools.calls("send_invoice") == []
    written = b"".join(path.read_bytes() for path in app.folder.rglob("*") if path.is_file())
    assert b"number ****" in written and b"4111-1111" not in written


def test_the_official_filesystem_server_works_end_to_end(desk, model, tmp_path):
    if not (FILESYSTEM.exists() and shutil.which("node")):
        absent("the filesystem MCP server is not installed; run .ci/install-tools")
    (note := tmp_path / "notes/todo.txt").parent.mkdir()
    note.write_text("buy milk\n")
    app = desk({"command": [str(FILESYSTEM), str(note.parent)]})
    reading = ("read_text_file", {"path": str(note)})
    edit = ("edit_file", {"path": str(note), "edits": [{"oldText": "milk", "newText": "tea"}]})
    model.script(calls(reading, edit, reading), call("list_directory", path=str(note.parent)), "Changed.")
    request_id = app.send("tea instead")
    app.wait(request_id, "asking")
    assert note.read_text() == "buy milk\n"
    assert app.api.post(f"/v1/requests/{request_id}/approve").is_success
    assert app.wait(request_id)["reply"] == "Changed."
    before, _, after, listing = model.requests[-1].results
    assert (before, after, listing) == ("buy milk\n", "buy tea\n", "[FILE] todo.txt")


def test_the_model_refuses_the_context_as_too_long(deploy, model):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.context_chars = 3000
    for number in range(3):
        assert app.wait(app.send(f"{number} " + "x" * 900))["reply"].startswith(f"re: {number}")
    assert [len(request.said) for request in model.requests] == [1, 2, 3, 1]
    assert app.wait(app.send("y" * 4000), "failed")["reason"] == "context_too_long"
    assert app.wait(app.send("short"))["reply"] == "re: short"
