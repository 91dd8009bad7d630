"""One real `replyq run` with a channel for every fake platform, and the people who talk to it."""

import contextlib
import itertools

from tests.fakes.discord import FakeDiscord
from tests.fakes.feishu import FakeFeishu
from tests.fakes.matrix import FakeMatrix
from tests.fakes.model import FakeModel, Hang
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.harness.deployment import Deployment
from tests.harness.waiting import until

GROWING = "▍"  # ends a draft on Discord
FAKES = (FakeTelegram, FakeSlack, FakeFeishu, FakeDiscord, FakeMatrix)
EVERY_MODE = {f"{fake.kind}-{mode}": (fake, mode) for fake in FAKES for mode in fake.modes}
OUTBOUND = {f"{fake.kind}-{fake.modes[0]}": (fake, fake.modes[0]) for fake in FAKES}


def channels_that(capability, among=OUTBOUND):
    return [name for name, (fake, _) in among.items() if getattr(fake, capability)]


class Stage(contextlib.ExitStack):
    """Nothing runs until `start`. `channels` gives each channel's fake and mode; `changes`, its settings."""

    def __init__(self, folder, channels, changes=None, **settings):
        super().__init__()
        self.model = self.enter_context(FakeModel())
        self.model.rule = self.planned_reply
        self.plans = {}
        self.numbers = itertools.count(100)
        self.platforms = {name: self.enter_context(fake(mode)) for name, (fake, mode) in channels.items()}
        tables = {
            name: {"allow": ["*"], **platform.settings(), **(changes or {}).get(name, {})}
            for name, platform in self.platforms.items()
        }
        self.app = Deployment(folder, {"worker": {"lease": 20}, "recovery": {"delays": [0.1, 0.1, 0.1]}})
        self.app.configure(channels=tables, agents={"assistant": self.model.settings()})
        self.app.configure(**settings)
        self.callback(self.app.close)
        for name, platform in self.platforms.items():
            platform.webhook_url = f"{self.app.url}/hooks/{name}"

    def start(self):
        self.app.start()
        self.greet()
        return self

    def greet(self):
        """Returns once every channel receives. Some take what precedes their first start for old history."""
        for chat in self.chats():
            until(lambda chat=chat: chat.is_answered_within(1), why=self.app.logs)

    def restart(self):
        self.app.kill_all()
        self.app.start()

    def chat(self, channel, **options):
        return Chat(self, self.platforms[channel], **options)

    def chats(self, **options):
        return [self.chat(channel, **options) for channel in self.platforms]

    def planned_reply(self, request):
        words = next((words for words in list(self.plans) if words in request.text), None)
        replies = self.plans.get(words, [None])
        return replies.pop(0) if replies[1:] else replies[0]


class Chat:
    """Someone new, alone with the bot or in a new group. A tag on their words tells them from other chats'."""

    def __init__(self, stage, platform, group=False):
        self.stage, self.platform = stage, platform
        self.tag = f"x{next(stage.numbers)}x"
        self.person = platform.person()
        self.id = platform.group() if group else platform.direct(self.person)

    def __repr__(self):
        return f"<{self.platform.kind} by {self.platform.mode}: {self.texts}>"

    def words(self, text):
        return text if text.startswith("/") else f"{text} {self.tag}"

    def say(self, text, sender=None, **details):
        return self.platform.say(sender or self.person, self.words(text), self.id, **details)

    def ask(self, text, **details):
        """Says it, and returns the finished answer. Whatever was said before has then been dealt with."""
        self.say(text, **details)
        return self.answer_to(text)

    def answer_to(self, text):
        """The model's usual answer repeats the question."""
        return self.wait_for(self.words(text))

    def wait_for(self, text):
        def finished():
            return [posted for posted in self.posted if text in posted.text and GROWING not in posted.text]

        return until(finished, why=lambda: f"no {text!r} in {self}")[0]

    def is_answered_within(self, seconds):
        self.say("hello")
        with contextlib.suppress(AssertionError):
            return until(lambda: self.posted, seconds)

    def plan(self, text, *replies):
        """What the model does with these words, call by call; the last reply stays."""
        self.stage.plans[self.words(text)] = list(replies)

    def keep_busy(self, text="first", then=None, **details):
        """Starts a turn that lasts until the result's `release`."""
        self.plan(text, hang := Hang(then), None)
        hang.said = self.say(text, **details)
        until(lambda: hang.reached, why=self.__repr__)
        return hang

    def fail(self, action, kind, **options):
        return self.platform.fail(action, kind, chat=self.id, **options)

    def wait_for_state(self, text, state):
        def found():
            requests = self.stage.app.requests(state=state, limit=50)
            return [request for request in requests if self.words(text) in request["text"]]

        return until(found, why=lambda: f"{text!r} is not {state} in {self}")[0]

    def calls(self, *actions):
        return self.platform.calls_to(self.id, *actions)

    @property
    def posted(self):
        return self.platform.posted(self.id)

    @property
    def texts(self):
        """The bot's messages, without the tag."""
        return [posted.text.replace(f" {self.tag}", "").strip() for posted in self.posted]

    @property
    def requests(self):
        """The model's calls for this chat."""
        return [request for request in self.stage.model.requests[:] if self.tag in "".join(request.said)]

    @property
    def heard(self):
        """The last user text of each, without the tag."""
        return [request.text.replace(f" {self.tag}", "") for request in self.requests]
