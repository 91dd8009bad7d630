"""Each kind of external agent on a loopback model: its settings, and the model's words for its tools."""

import json
import os
import shutil
import sys
from pathlib import Path

from tests.conftest import absent
from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.model import KEY, Error, call

EVERYTHING = bool(os.environ.get("TEST_ALL_AGENTS"))
ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "replyq-tests"


class Kind:
    is_process = True
    enforces_read_only = False
    asks_questions = True
    tells_refusals = True  # a provider's 401 is told apart from an outage
    counts_tokens = False
    outage = Error(503)  # ends its turn in an error

    def __init__(self, model, folder, stack):
        self.model, self.home, self.workspace = model, folder / "home", folder / "workspace"
        self.workspace.mkdir()

    def settings(self, **more):
        return {**self.own_settings(), "workspace": str(self.workspace), **more}

    def shell(self, command):
        return call("shell", command=command)

    def question(self, text):
        return call("ask", question=text)

    def lose_threads(self):
        shutil.rmtree(self.home)


class Codex(Kind):
    enforces_read_only = counts_tokens = True

    def own_settings(self):
        provider = {"model": "test", "base_url": f"{self.model.url}/v1", "api_key": KEY}
        return {"kind": "codex", "home": str(self.home), **provider}

    def shell(self, command):
        return call("exec_command", cmd=command, yield_time_ms=30000)

    def question(self, text):
        options = [{"label": label, "description": "A colour."} for label in ("red", "green")]
        return call(
            "request_user_input", questions=[{"id": "q", "header": "Q", "question": text, "options": options}]
        )


class Antigravity(Kind):
    enforces_read_only = counts_tokens = True

    def own_settings(self):
        return {
            "kind": "antigravity",
            "home": str(self.home),
            "model": "test",
            "base_url": f"{self.model.url}/v1",
        }

    def tool(self, name, **arguments):
        return call(name, toolAction="Working", toolSummary="Work", **arguments)

    def shell(self, command):
        return self.tool("run_command", CommandLine=command, Cwd=str(self.workspace), WaitMsBeforeAsync=10000)

    def question(self, text):
        asked = {"question": text, "options": ["red", "green"], "is_multi_select": False}
        return self.tool("ask_question", questions=[asked])


class Acp(Kind):
    def own_settings(self):
        command = [sys.executable, "-m", "tests.fakes.acp_agent", self.model.url, str(self.home)]
        return {"kind": "acp", "command": command, "env": {"PYTHONPATH": str(ROOT)}}


class Opencode(Kind):
    asks_questions = tells_refusals = False
    outage = Error(400)  # it retries a 503 by itself

    def own_settings(self):
        programs = sorted(CACHE.glob("opencode/node_modules/opencode-*-*/bin/opencode"))
        if not programs:
            absent("opencode is not installed; run TEST_ALL_AGENTS=1 .ci/install-agents")
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"test": {}}}
        provider["options"] = {"baseURL": f"{self.model.url}/v1", "apiKey": KEY}
        config = {"model": "fake/test", "enabled_providers": ["fake"], "provider": {"fake": provider}}
        config |= {"share": "disabled", "snapshot": False, "agent": {"title": {"disable": True}}}
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
        env |= {
            "HOME": str(self.home),
            "npm_config_offline": "true",
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        }
        return {"kind": "acp", "command": [str(programs[0]), "acp", "--pure"], "env": env}

    def shell(self, command):
        return call("bash", command=command, description="A command")


class Http(Kind):
    is_process = False

    def __init__(self, model, folder, stack):
        super().__init__(model, folder, stack)
        self.server = stack.enter_context(FakeHttpAgent(model.url, self.workspace))

    def settings(self, **more):
        return self.server.settings(**more)

    def lose_threads(self):
        self.server.threads.clear()


# The two that take seconds to start, and so minutes to go through the suite.
SLOW = [Antigravity, Opencode] if EVERYTHING else []
KINDS = [Codex, Acp, Http, *SLOW]
