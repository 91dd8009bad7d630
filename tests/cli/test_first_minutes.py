"""`ask`, `init` and `doctor`."""

import os
import pty
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.fakes.model import KEY, Error, Hang
from tests.fakes.telegram import FakeTelegram
from tests.fakes.tool_server import ToolServer
from tests.harness.waiting import free_port, until

REPLYQ = Path(sys.executable).with_name("replyq")


@pytest.fixture
def empty(deploy):
    app = deploy()
    (app.folder / "replyq.toml").unlink()
    return app


def test_ask_needs_no_settings_and_says_how_to_attach_a_model_even_beside_the_users_own_modules(tmp_path):
    for name in ("config", "tasks", "core"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    asked = subprocess.run([REPLYQ, "ask", "hello"], cwd=tmp_path, capture_output=True, text=True)
    assert (asked.returncode, asked.stdout) == (0, "hello\n")
    (hint,) = asked.stderr.splitlines()
    assert "--model" in hint


def test_help_imports_nothing_heavy():
    script = "import sys, replyq.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "click" in loaded
    assert not {"pydantic", "sqlalchemy", "celery", "fastapi", "rich", "asyncio"} & set(loaded)


def test_ask_takes_a_model_from_flags_and_keeps_a_named_conversation(empty, model):
    flags = ["--model", "openai:test", "--base-url", f"{model.url}/v1", "--conversation", "mine"]
    assert [empty.cli("ask", text, *flags).out for text in "AB"] == ["re: A\n", "re: B\n"]
    assert model.requests[1].said == ["A", "B"]
    model.script(Error(401))
    failed = empty.cli("ask", "C", *flags)
    assert (failed.code, failed.out, len(failed.err.splitlines())) == (1, "", 1)
    assert "model_auth" in failed.err


def test_ask_touches_only_its_own_conversation_and_ctrl_c_stops_its_request(deploy, model):
    app = deploy(agents={"assistant": model.settings()}, recovery={"delays": [1.2]})
    app.start("gateway")
    other = app.send("for the server")
    model.script(Error(503), Error(503), hang := Hang())
    asking = app.spawn("ask", "mine")
    until(lambda: hang.reached, why=app.logs)  # its own sweep has run by now
    asking.signal(2)
    assert asking.wait().code == 1
    assert "Traceback" not in asking.err
    assert [(one["id"] == other, one["state"]) for one in app.requests()] == [
        (False, "stopped"),
        (True, "queued"),
    ]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["worker"], "broker_url"),
        (["requests", "show", "nope"], "there is no request nope"),
        (["requests", "retry"], "--all"),
        (["run", "--config", "absent.toml"], "absent.toml"),
        (["ask", "hi", "--model", "gpt"], "openai:NAME"),
        (["ask", "hi", "--agent", "x"], "agent: name one of echo"),
        (["init", "--token", "1:a"], "--channel"),
        (["init", "--channel", "telegram", "--token", "wrong"], "BotFather"),
    ],
)
def test_a_mistake_gets_one_clear_line(empty, command, cause):
    refused = empty.cli(*command)
    assert refused.code == 1
    assert refused.err.splitlines()[-1].startswith("Error: ")
    assert cause in refused.err.splitlines()[-1]
    assert "Traceback" not in refused.err


def test_init_then_doctor_then_run_gives_a_working_bot(empty, model):
    with FakeTelegram("poll") as telegram:
        ann, token = telegram.person(), telegram.settings()["token"]
        (empty.folder / ".env").write_text("MINE=kept")
        brain = ["--model", "test", "--base-url", f"{model.url}/v1", "--api-key", KEY]
        chat = ["--channel", "telegram", "--token", token, "--api-url", telegram.url, "--allow", ann]
        assert empty.cli("init", *brain, *chat).code == 0
        written = (empty.folder / "replyq.toml").read_text()
        assert token not in written
        assert KEY not in written
        assert (empty.folder / ".env").read_text().startswith("MINE=kept\n")
        assert "--force" in empty.cli("init").err
        statuses = {finding["name"]: finding["status"] for finding in empty.cli("doctor", "--json").json}
        assert statuses == dict.fromkeys(
            ["store", "broker", "memory", "channel telegram", "agent assistant"], "ok"
        ) | {
            "workers (turns)": "note",
            "beat": "note",
        }
        empty.start(port=empty.port)
        assert telegram.wait_for(telegram.say(ann, "hi").chat, "re: hi")


def test_init_asks_on_a_terminal_and_keeps_secrets_private(tmp_path):
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    process = subprocess.Popen([REPLYQ, "init"], cwd=tmp_path, **terminal)
    screen = b""
    for question, answer in (
        (b"Model", b"anthropic:claude"),
        (b"API key", b"sk-hidden"),
        (b"Chat platform", b"slack"),
        (b"xoxb", b"xoxb-hidden"),
        (b"xapp", b""),
    ):
        while question not in screen:
            screen += os.read(ours, 1000)
        until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        os.write(ours, answer + b"\n")
    while b"Next:" not in screen:
        screen += os.read(ours, 1000)
    assert process.wait() == 0
    assert b"-hidden" not in screen
    assert b"Fill in REPLYQ_CHANNELS__SLACK__APP_TOKEN" in screen
    assert "ANTHROPIC_API_KEY='sk-hidden'" in (tmp_path / ".env").read_text()
    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600


def test_doctor_names_a_fix_for_every_part_that_is_broken(deploy, model, telegram):
    model.rule = lambda request: Error(401)
    nobody = f"127.0.0.1:{free_port()}"
    app = deploy(
        database_url=f"postgresql://replyq:hunter2@{nobody}/replyq",
        broker_url=f"redis://:hunter2@{nobody}/0",
        channels={"tg": telegram.settings() | {"token": "1:hunter2"}},
        agents={"assistant": model.settings(api_key="hunter2", tools=["ops"])},
        tools={"ops": {"command": ["no-such-program"]}},
    )
    examined = app.cli("doctor")
    assert (examined.code, examined.out.count("FAIL"), examined.out.count("Fix: ")) == (1, 8, 8), examined.out
    assert "hunter2" not in examined.out + examined.err


def test_doctor_passes_a_healthy_scaled_installation(deploy_scaled, model, tmp_path):
    app = deploy_scaled(
        agents={"a": model.settings(tools=["ops"])}, tools={"ops": ToolServer(tmp_path).settings()}
    )
    assert app.cli("doctor", "--only", "workers").code == 1
    app.start_scaled()
    until(lambda: app.sql("select 1 from leases where role = 'beat'"))
    assert {finding["status"] for finding in app.cli("doctor", "--json").json} == {"ok"}


def test_the_shell_completes_commands():
    script = f'eval "$({REPLYQ} completion bash)"; COMP_WORDS=(replyq requests res); COMP_CWORD=2;'
    script += f'_replyq_completion {REPLYQ}; echo "${{COMPREPLY[@]}}"'
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "resend resolve\n"
