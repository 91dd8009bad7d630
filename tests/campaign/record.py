"""What the outside world did and saw. The checker gets this and nothing else."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from tests.fakes.platform import Said

# People, the model and the tools put these marks in all that they write: message, version, call, part.
ASKED = re.compile(r"\bm(\d+)v(\d+)\b")
ANSWERED = re.compile(r"answer m(\d+)v(\d+)c(\d+)p(\d+)of(\d+) [x ]*over")

WRITING = ("tool", "approval", "planner")
RETRY_AFTER = 0.5


@dataclass(eq=False)
class Message:
    number: int
    desk: str
    kind: str  # plain, long, refused (by the model, every time), tool, approval or planner
    said: Said | None = None
    version: int = 0
    denied: bool = False  # the person will not approve it
    changed_at: float | None = None  # when its edit or delete was acknowledged
    calls: list["ModelCall"] = field(default_factory=list)
    writes: list[float] = field(default_factory=list)
    presses: list[tuple[str, float]] = field(default_factory=list)

    @property
    def text(self):
        return f"{self.kind} m{self.number}v{self.version}"


@dataclass(eq=False, slots=True)
class ModelCall:
    number: int
    at: float
    version: int
    stage: str
    history: tuple[int, ...]  # the messages that came with it, oldest first
    failed: bool = False
    hung_up_at: float | None = None


@dataclass(eq=False)
class Incident:
    fault: str
    began: float
    ended: float = float("inf")


@dataclass
class Record:
    messages: list[Message] = field(default_factory=list)
    posts: dict = field(default_factory=dict)  # by desk and chat: the bot's messages, in order
    chats: dict = field(default_factory=lambda: defaultdict(list))  # by desk and chat: the person's
    incidents: list[Incident] = field(default_factory=list)
    unacknowledged: int = 0

    def add(self, desk, chat, kind, **details):
        self.messages.append(message := Message(len(self.messages), desk, kind, **details))
        self.chats[desk, chat].append(message)
        return message

    def named_in(self, text):
        return self.messages[int(found[1])] if (found := ASKED.search(text)) else None
