"""Everything around replyq: platforms, a model, tools, and people who answer the bot's questions."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from functools import partial

from tests.campaign.record import Record
from tests.campaign.services import Model, Slack, Telegram, Tools
from tests.fakes.platform import on_loop

MODEL_SECONDS = 10


@dataclass(frozen=True)
class Desk:
    """A channel and its agent. `kinds` gives the messages of each kind that it gets, per thousand in all."""

    platform: type
    agent: str
    kinds: dict[str, int]
    mode: str = "webhook"
    stream: bool = False


DESKS = {
    "chat": Desk(Telegram, "talker", {"plain": 790, "long": 15, "refused": 5}),
    "slack": Desk(Slack, "careful", {"plain": 80, "long": 5, "approval": 15}, stream=True),
    "tools": Desk(Telegram, "doer", {"tool": 40, "plain": 10}),
    "approvals": Desk(Telegram, "careful", {"approval": 20, "plain": 10}, mode="poll"),
    "plans": Desk(Telegram, "team", {"planner": 10}),
}


class World(contextlib.ExitStack):
    """Enter it, and it serves `app`, whose gateways will listen on `ports`."""

    def __init__(self, app, ports, desks, *, pauses=lambda message: 0, write_seconds=0, doubled=0, clicks=2):
        super().__init__()
        self.record = Record()
        self.frozen_workers = 0
        self.clicks = clicks
        self.people = {}  # by desk and chat
        self.model = self.enter_context(Model(self.record, pauses))
        tools = self.enter_context(Tools(app.folder / "tools", self.record, write_seconds).over_http())
        self.platforms = {}
        for name, desk in desks.items():
            hooks = [f"http://127.0.0.1:{port}/hooks/{name}" for port in ports]
            platform = self.platforms[name] = self.enter_context(desk.platform(desk.mode, hooks, doubled))
            platform.on_post = partial(self.notice, name)
        model = partial(self.model.settings, timeout=MODEL_SECONDS)
        app.configure(
            recovery={"delays": [0.5, 1, 2]},
            tools={"free": tools.settings(approve="never"), "guarded": tools.settings()},
            agents={
                "talker": model(),
                "doer": model(tools=["free"]),
                "careful": model(tools=["guarded"]),
                "team": {"kind": "planner", "planner": "talker", "executor": "doer"},
            },
            channels={
                name: self.platforms[name].settings()
                | {"allow": ["*"], "agent": desk.agent, "stream": desk.stream}
                for name, desk in desks.items()
            },
        )

    def new_chat(self, desk):
        platform = self.platforms[desk]
        chat = platform.new_chat(person := platform.person())
        self.people[desk, chat] = person
        return desk, chat

    def say(self, where, kind, **details):
        platform, message = self.platforms[where[0]], self.record.add(*where, kind, **details)
        group = where[1] in platform.groups
        message.said = platform.say(self.people[where], message.text, where[1], mention=group)
        return message

    def amend(self, message, *, delete):
        _amend(self.platforms[message.desk], message, delete)

    def ask_status(self, where):
        platform = self.platforms[where[0]]
        platform.say(self.people[where], platform.status_command, where[1])

    def seen(self):
        """The record, brought up to date with what the platforms show."""
        self.record.posts = {where: self.platforms[where[0]].posted(where[1]) for where in self.people}
        self.record.unacknowledged = sum(platform.unacknowledged for platform in self.platforms.values())
        return self.record

    def notice(self, desk, posted):
        if posted.buttons:
            self.platforms[desk].spawn(self.decide(desk, posted))

    async def decide(self, desk, posted):
        """Approves most things, with a double click. Checks with the tool server before settling a doubt."""
        platform = self.platforms[desk]
        about = platform.said.get((posted.chat, posted.reply_to))
        message = self.record.named_in(about.text if about else posted.text)
        if "Approve" in posted.buttons:
            label = "Deny" if message.denied else "Approve"
        elif "Retry" in posted.buttons:
            label = "Retry"
        elif message is None:
            label = "Drop"
        else:
            # A frozen worker may be about to make the call, and nobody could know.
            while self.frozen_workers:
                await asyncio.sleep(0.1)
            label = "It happened" if message.writes else "Run it again"
        if message:
            message.presses.append((label, time.time()))
        for _ in range(self.clicks):
            platform.press(self.people[desk, posted.chat], posted, label)


@on_loop
def _amend(platform, message, delete):
    said = message.said
    if delete:
        platform.delete(said)
    else:
        message.version += 1
        platform.edit(said, message.text)
    if waiting := platform.webhooks.get(said.chat):
        platform.on_acknowledged[id(waiting[-1])] = lambda: setattr(message, "changed_at", time.time())
