"""One real `replyq run` whose agents each have a Telegram bot, and the people who talk to them."""

import contextlib
import itertools

import psutil

from tests.channels.stage import Chat
from tests.fakes.responses import FakeResponsesModel
from tests.fakes.telegram import FakeTelegram
from tests.harness.deployment import Deployment
from tests.harness.waiting import until


class Office(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.model = self.enter_context(FakeResponsesModel())
        self.numbers = itertools.count(100)
        self.bots = {}
        self.app = Deployment(folder / "app", {"worker": {"lease": 2}, "recovery": {"delays": [0.1, 0.1, 0.1]}})
        self.callback(self.app.close)

    def start(self, agents, env=None, **settings):
        self.bots = {name: self.enter_context(FakeTelegram()) for name in agents}
        channels = {name: {**bot.settings(), "allow": ["*"], "agent": name} for name, bot in self.bots.items()}
        self.app.configure(agents=agents, channels=channels)
        self.app.configure(**settings)
        self.env = env
        self.server = self.app.start(env=env)
        return self

    def restart(self, **changes):
        """After a SIGKILL."""
        self.server.kill()
        self.app.configure(**changes)
        self.server = self.app.start(env=self.env)

    def chat(self, agent):
        return Client(self, self.bots[agent])

    def children(self):
        return psutil.Process(self.server.pid).children(recursive=True)


class Client(Chat):
    def reaches(self, state):
        """The chat's first request, once it is in this state."""

        def first():
            return [one for one in self.stage.app.requests(limit=100) if self.tag in one["text"]][-1:]

        return self.stage.app.wait(until(first)[0]["id"], state, seconds=60)

    def wait_for(self, text):
        found = until(
            lambda: [one for one in self.posted if text in one.text], 60, lambda: f"no {text!r} in {self}"
        )
        return found[0]


def alive(processes):
    def runs(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if runs(process)]
