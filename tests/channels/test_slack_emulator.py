"""The channel against a Slack API that others wrote: the npm package `emulate`."""

import json
import os
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import yaml

from core.channels import lookups
from core.channels.protocol import Button, Rejected
from core.channels.slack.history import CURSOR
from tests.channels.bare import Inbox, eventually, listening, opened, part
from tests.conftest import absent
from tests.fakes.slack import signed
from tests.harness.waiting import free_port, until

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "replyq-tests" / "slack"
MANUAL = Path(__file__).parents[2] / "docs" / "channels" / "slack.md"
SERVE = """
import { createEmulator } from "emulate";
await createEmulator(JSON.parse(process.argv[1]));
console.log("ready");
process.stdin.on("end", () => process.exit()).resume();
"""


def documented_scopes():
    manifest = yaml.safe_load(MANUAL.read_text().split("```yaml")[1].split("```")[0])
    return manifest["oauth_config"]["scopes"]["bot"]


class Emulator:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/api"
        self.table = {"kind": "slack", "mode": "webhook", "token": "xoxb-bot", "signing_secret": "secret"}
        self.table["api_url"] = self.url
        self.client = httpx.Client(headers={"Authorization": "Bearer xoxp-ann"}, verify=False)
        users = self.ann("users.list")["members"]
        self.bot = next(user["id"] for user in users if user["name"] == "replyq")

    def ann(self, method, **body):
        result = self.client.post(f"{self.url}/{method}", json=body).json()
        assert result["ok"], result
        return result

    def direct(self):
        return self.ann("conversations.open", users=self.bot)["channel"]["id"]

    def channel(self):
        chat = self.ann("conversations.create", name="ops")["channel"]["id"]
        self.ann("conversations.invite", channel=chat, users=self.bot)
        return chat

    def say(self, chat, text, **more):
        return self.ann("chat.postMessage", channel=chat, text=text, **more)["ts"]

    def thread(self, chat, ts):
        return self.ann("conversations.replies", channel=chat, ts=ts)["messages"]


@pytest.fixture
def emulator():
    if not (shutil.which("node") and (FOLDER / "node_modules" / "emulate").exists()):
        absent("the Slack emulator is not installed; run .ci/install-slack")
    tokens = [
        {"token": "xoxb-bot", "user": "replyq", "type": "bot", "scopes": documented_scopes()},
        {"token": "xoxp-ann", "user": "ann"},
    ]
    users = [{"name": "replyq"}, {"name": "ann"}]
    seed, port = {"slack": {"users": users, "tokens": tokens, "strict_scopes": True}}, free_port()
    options = {"service": "slack", "port": port, "baseUrl": f"http://127.0.0.1:{port}", "seed": seed}
    command = ["node", "--input-type=module", "--eval", SERVE, json.dumps(options)]
    with subprocess.Popen(command, cwd=FOLDER, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        emulator = Emulator(port)
        with closing(emulator.client):
            yield emulator


async def test_messages_are_sent_found_and_edited_with_the_documented_scopes(emulator):
    chat, since = emulator.channel(), time.time()
    root = emulator.say(chat, "question")
    async with opened(emulator.table) as channel:
        assert "@replyq" in await channel.check()
        for thread in ("", root):
            draft = part(channel, chat, "**Dra**", key=f"in-{thread[-3:]}", thread=thread)
            assert await channel.find(draft, since) is None
            ts = await channel.send(draft)
            await channel.edit(ts, part(channel, chat, "**Done** <!here>", buttons=(Button("Stop", "/stop"),)))
            assert await channel.find(draft, since) == ts
        for on in (True, True, False, False):
            await channel.typing(chat, "", root, on)
        with pytest.raises(Rejected, match="channel_not_found"):
            await channel.send(part(channel, "C404"))
    [_, reply] = emulator.thread(chat, root)
    assert reply["blocks"][0] == {"type": "markdown", "text": "**Done** &lt;!here>"}


async def test_missed_messages_and_their_files_are_read(emulator, monkeypatch):
    monkeypatch.setattr(lookups, "GLANCE_SECONDS", 30)
    inbox, direct, chat = Inbox(), emulator.direct(), emulator.channel()
    inbox.positions[CURSOR] = str(int(time.time()) - 10)
    upload = emulator.ann("files.getUploadURLExternal", filename="notes.txt", length=5)
    emulator.client.post(upload["upload_url"], content=b"notes").raise_for_status()
    emulator.ann("files.completeUploadExternal", files=[{"id": upload["file_id"]}], channel_id=direct)
    root = emulator.say(chat, f"<@{emulator.bot}> hello")
    emulator.say(chat, "and more", thread_ts=root)
    async with opened(emulator.table) as channel:
        await channel.send(part(channel, chat, "the bot's own", thread=root))
        async with listening(channel, inbox):
            await eventually(lambda: inbox.texts(direct) and inbox.texts(chat))
        [file] = next(event.files for event in inbox.events if event.chat == direct)
        assert await channel.download(file, 100) == b"notes"
    said = [(each.text, each.thread, each.addressed, each.sender_name) for each in inbox.events if each.group]
    assert said == [("hello", root, True, "ann"), ("and more", root, False, "ann")]


def test_a_mention_is_answered_in_its_thread_through_the_whole_queue(emulator, deploy):
    app = deploy(channels={"work": emulator.table | {"allow": ["*"]}}, agents={"echo": {"kind": "echo"}})
    app.start()
    root = emulator.say(chat := emulator.channel(), f"<@{emulator.bot}> hello")
    # The emulator cannot be given a request URL, so the test carries its message over.
    event = emulator.thread(chat, root)[0] | {"channel": chat}
    body = json.dumps({"type": "event_callback", "event": event}).encode()
    app.api.post("/hooks/work", headers=signed(body, secret="secret"), content=body).raise_for_status()
    [reply] = until(lambda: emulator.thread(chat, root)[1:])
    assert (reply["user"], reply["text"][-5:]) == (emulator.bot, "hello")
