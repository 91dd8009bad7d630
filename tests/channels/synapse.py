"""A real Matrix homeserver on loopback, and people who use it."""

import itertools
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import httpx

from tests.harness.servers import Missing, Server
from tests.harness.waiting import free_port, listening, until

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PYTHON = CACHE / "replyq-tests/synapse/bin/python"
UNLIMITED = {"per_second": 1000, "burst_count": 1000}
SERVICE_USER, SERVICE_TOKEN, SERVICE_SECRET = "@service:localhost", "as-token", "hs-token"
PASSWORD = "a password"

numbers = itertools.count()


class Synapse(Server):
    sudden_end = signal.SIGKILL

    def __init__(self):
        if not PYTHON.exists():
            raise Missing("Synapse is not installed; run .ci/install-matrix")
        self.port, self.service_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="replyq-synapse-"))
        self.client = httpx.Client(base_url=f"{self.url}/_matrix", timeout=60, verify=False)
        service = {
            "id": "replyq",
            "url": f"http://127.0.0.1:{self.service_port}/hooks/matrix",
            "as_token": SERVICE_TOKEN,
            "hs_token": SERVICE_SECRET,
            "sender_localpart": "service",
            "rate_limited": False,
            "namespaces": {"users": [{"exclusive": True, "regex": "@service:localhost"}]},
        }
        listener = {"port": self.port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        config = {
            "server_name": "localhost",
            "report_stats": False,
            "signing_key": "ed25519 test " + "A" * 43,
            "macaroon_secret_key": "test",
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "federation_sender_instances": [],
            "presence": {"enabled": False},
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "app_service_config_files": ["service.yaml"],
            **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), UNLIMITED),
            "rc_joins": {"local": UNLIMITED},
            "rc_login": {"address": UNLIMITED},
        }
        (self.folder / "service.yaml").write_text(json.dumps(service))
        (self.folder / "homeserver.yaml").write_text(json.dumps(config))

    def start(self):
        log = self.folder / "log"
        with log.open("w") as output:
            command = [PYTHON, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        until(lambda: listening(self.port) or self.process.poll() is not None, 90)
        assert self.process.poll() is None, log.read_text()[-3000:]

    def stop(self):
        self.client.close()
        super().stop()

    def user(self, name):
        body = {"username": f"{name}{next(numbers)}", "password": PASSWORD, "auth": {"type": "m.login.dummy"}}
        return User(self, self.client.post("/client/v3/register", json=body))


class User:
    def __init__(self, synapse, login):
        self.synapse = synapse
        self.id, self.token = login.raise_for_status().json()["user_id"], login.json()["access_token"]
        self.headers = {"Authorization": f"Bearer {self.token}"}

    def settings(self):
        return {"kind": "matrix", "token": self.token, "api_url": self.synapse.url}

    def on_new_device(self):
        identifier = {"type": "m.id.user", "user": self.id}
        body = {"type": "m.login.password", "identifier": identifier, "password": PASSWORD}
        return User(self.synapse, self.synapse.client.post("/client/v3/login", json=body))

    def call(self, method, *path, body=None, **query):
        url = "/client/v3/" + "/".join(quote(part, safe="") for part in path)
        content = None if method == "GET" else json.dumps(body or {})
        response = self.synapse.client.request(method, url, headers=self.headers, content=content, params=query)
        assert response.is_success, response.text
        return response.json()

    def room(self, *invited, **options):
        return self.call("POST", "createRoom", body={"invite": invited, **options})["room_id"]

    def join(self, room):
        self.call("POST", "rooms", room, "join")

    def put(self, room, content, kind="m.room.message"):
        return self.call("PUT", "rooms", room, "send", kind, str(next(numbers)), body=content)["event_id"]

    def say(self, room, text, more=None):
        return self.put(room, {"msgtype": "m.text", "body": text, **(more or {})})

    def redact(self, room, event_id):
        self.call("PUT", "rooms", room, "redact", event_id, str(next(numbers)))

    def upload(self, data):
        response = self.synapse.client.post("/media/v3/upload", headers=self.headers, content=data)
        return response.raise_for_status().json()["content_uri"]

    def sees(self, room, sender):
        """The content of each of the sender's messages as it looks now, the oldest first."""
        shown = {}
        for event in self.call("GET", "rooms", room, "messages", dir="f", limit=1000)["chunk"]:
            if event["sender"] == sender and event["type"] == "m.room.message":
                content = event["content"]
                if "m.new_content" in content:
                    shown[content["m.relates_to"]["event_id"]] |= content["m.new_content"]
                else:
                    shown[event["event_id"]] = content
        return list(shown.values())
