"""A replyq installation in a folder, driven from outside: by its commands and its HTTP API."""

import contextlib
import itertools
import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import httpx
import psutil
import sqlalchemy
import tomli_w

from tests.harness.waiting import free_port, listening, until

TOKEN = "test-token-0123456789"
ENDED = ("answered", "failed", "stopped", "superseded")

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["tests.harness.preload"])


def run_command(arguments, folder, log, environment, prepare):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits "ignore"
    os.chdir(folder)
    os.environ.update(environment)
    for stream, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(log.with_suffix(suffix), os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    sys.stdout.reconfigure(line_buffering=True)
    if prepare:
        prepare()
    from replyq.cli import main

    main(arguments, prog_name="replyq")


class Process:
    """One real `replyq ...` process. `prepare` is a picklable function that runs in it first."""

    def __init__(self, arguments, folder, log, environment, prepare=None):
        self.log = log
        self.port = None
        self.child = forks.Process(target=run_command, args=(arguments, folder, log, environment, prepare))
        self.child.start()
        self.pid = self.child.pid

    @property
    def code(self):
        return self.child.exitcode

    @property
    def out(self):
        return self.read(".out")

    @property
    def err(self):
        return self.read(".err")

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def read(self, suffix):
        path = self.log.with_suffix(suffix)
        return path.read_text() if path.exists() else ""

    def wait(self, seconds=60):
        self.child.join(seconds)
        assert self.code is not None, f"still running\n{self.err}"
        return self

    def signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        """SIGKILL for this process alone; its children must notice by themselves."""
        self.child.kill()
        return self.wait()

    def terminate(self):
        self.child.terminate()
        return self.wait()


def merged(base, changes):
    return base | {
        key: merged(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in changes.items()
    }


class Deployment:
    def __init__(self, folder, settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"api_token": TOKEN, "server": {"port": self.port}}
        self.processes = []
        self.numbers = itertools.count()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.api = httpx.Client(base_url=self.url, headers=headers, timeout=40, verify=False)
        self.configure(**settings)

    def configure(self, **changes):
        """Merges changes into replyq.toml, for the processes that start from now on."""
        self.settings = merged(self.settings, changes)
        (self.folder / "replyq.toml").write_text(tomli_w.dumps(self.settings))

    def spawn(self, *arguments, env=None, prepare=None):
        log = self.folder / f"{next(self.numbers)}-{arguments[0].strip('-')}"
        self.processes.append(Process([*map(str, arguments)], self.folder, log, env or {}, prepare))
        return self.processes[-1]

    def cli(self, *arguments, env=None):
        """Runs a command to its end. The result has `code`, `out`, `err` and `json`."""
        return self.spawn(*arguments, env=env).wait()

    def start(self, role="run", *arguments, port=None, env=None, prepare=None):
        """Starts a server, and waits until it listens if it is one that does."""
        env = {**(env or {}), **({"REPLYQ_SERVER__PORT": str(port)} if port else {})}
        process = self.spawn(role, *arguments, env=env, prepare=prepare)
        if role in ("run", "gateway"):
            process.port = port or self.port
            until(lambda: listening(process.port) or process.code is not None, why=self.logs)
            assert process.code is None, process.err
        return process

    def start_scaled(self, workers=1):
        """Migrates, then starts a gateway, a beat and workers. Returns the workers."""
        assert self.cli("migrate").code == 0, self.logs()
        started = [self.start("worker") for _ in range(workers)]
        self.start("beat")
        self.start("gateway")
        return started

    def wait_for_sends(self):
        """Before a kill that is not meant to come between a send and its record."""
        until(lambda: not self.sql("SELECT id FROM outbox WHERE state = 'sending'"))

    def kill_all(self):
        for process in self.processes:
            process.kill()

    def close(self):
        for process in self.processes:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True) * (process.code is None):
                    child.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        self.kill_all()
        self.api.close()

    def logs(self):
        return "\n".join(f"--- {p.log.name}\n{(p.out + p.err)[-5000:]}" for p in self.processes)

    def send(self, text, conversation="chat", sender="ann", **more):
        """Posts a message to the API, and returns its request's id."""
        body = {"conversation": conversation, "sender": sender, "text": text, **more}
        response = self.api.post("/v1/messages", json=body)
        assert response.status_code == 202, response.text
        return response.json()["request_id"]

    def request(self, request_id):
        return self.api.get(f"/v1/requests/{request_id}").raise_for_status().json()

    def requests(self, **filters):
        """The newest first."""
        return self.api.get("/v1/requests", params=filters).raise_for_status().json()["items"]

    def wait(self, request_id, state="answered", seconds=30):
        """Returns the request once it is in this state. Fails at once if it ends in another."""

        def arrived():
            request = self.request(request_id)
            assert request["state"] == state or request["state"] not in ENDED, json.dumps(request, indent=1)
            return request["state"] == state and request

        return until(arrived, seconds, lambda: json.dumps(self.request(request_id), indent=1))

    def wait_for_any(self, state, seconds=30):
        """Returns the newest request in this state, once there is one."""
        newest = until(lambda: self.requests(state=state), seconds, lambda: str(self.requests()))[0]
        return self.request(newest["id"])

    @property
    def database_url(self):
        return self.settings.get("database_url") or f"sqlite:///{self.folder}/.replyq/replyq.db"

    def sql(self, statement, **parameters):
        """Reads or damages the store behind the product's back."""
        engine = sqlalchemy.create_engine(self.database_url, poolclass=sqlalchemy.NullPool)
        with engine.begin() as connection:
            result = connection.execute(sqlalchemy.text(statement), parameters)
            return result.all() if result.returns_rows else None
