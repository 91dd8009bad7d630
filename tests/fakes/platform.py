"""What the five fake chat platforms share, so that one suite can drive them all.

A test plays the people (`say`, `edit`, `delete`, `press`), breaks things (`fail`, `stop`), and looks at what
the bot did (`posted`, `calls`). A subclass, `Fake<Kind>` in `<kind>.py`, speaks its platform's wire format: it
fills in the last section, and its routes go through `attend` and `post`. State changes on the server's loop.
"""

import asyncio
import contextlib
import functools
import itertools
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.fakes.server import FakeServer
from tests.harness.waiting import until


@dataclass(eq=False)
class File:
    name: str
    media_type: str
    data: bytes
    id: str = ""  # given by `say`; `FakePlatform.files` finds the file by it


@dataclass(eq=False)
class Said:
    """A person's message."""

    chat: str
    sender: str
    text: str
    group: bool = False
    thread: str = ""
    mention: bool = False  # it starts with a mention of the bot
    quote: "Said | Posted | None" = None
    files: tuple[File, ...] = ()
    bot: bool = False  # the sender is another bot
    id: str = ""
    edits: int = 0
    deleted: bool = False
    at: float = field(default_factory=time.time)
    events: list = field(default_factory=list)  # what first announced it


@dataclass(eq=False)
class Posted:
    """One of the bot's messages, as it looks now."""

    chat: str  # as `direct` or `group` gave it, even where a thread is a chat of its own
    text: str  # what a reader sees: unescaped, though Markdown that the platform draws itself may remain
    thread: str = ""
    reply_to: str = ""
    buttons: dict[str, str] = field(default_factory=dict)  # label: the data that a press sends back
    pings: list[str] = field(default_factory=list)  # whom its text notified, in any version
    styles: set[str] = field(default_factory=set)  # which of "bold", "link", "code", "table" are drawn
    raw: dict = field(default_factory=dict)  # the body of the last send or edit
    id: str = ""
    edits: int = 0
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Call:
    action: str  # "send", "edit", "preview", "typing", "download", or a name of the platform's own
    chat: str
    fault: str | None
    at: float


@dataclass(eq=False)
class Fault:
    """One of these `kind`s:

    drop    the call has its effect, and the connection is closed with no response
    hang    the call has its effect, and the response waits for `end`
    stall   the effect and the response both wait for `end`
    error   HTTP 500, with no effect
    limit   the platform's rate-limit reply, asking for a wait of `seconds`
    refuse  a permanent error
    """

    kind: str
    left: float
    seconds: float
    loop: asyncio.AbstractEventLoop
    hits: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def end(self):
        self.left = 0
        self.loop.call_soon_threadsafe(self.ended.set)


def on_loop(method):
    """Lets a test's thread call a method that must run on the server's loop."""

    @functools.wraps(method)
    def wrapper(self, *arguments, **options):
        async def run():
            return method(self, *arguments, **options)

        here = threading.current_thread() is self.thread
        return method(self, *arguments, **options) if here else self.call(run())

    return wrapper


class FakePlatform(FakeServer):
    kind: str
    modes: tuple[str, ...]  # the outbound mode first, then "webhook" if there is one
    reports_edits = True
    reports_deletes = True
    has_buttons = True
    has_albums = True  # several files can be sent as one
    has_quotes = True
    reconciles = True  # an ambiguous send is settled by a key or a look-up, and so is never repeated

    def __init__(self, mode=None):
        super().__init__()
        self.mode = mode or self.modes[0]
        self.webhook_url = None  # where webhooks go; they wait until it is set
        self.numbers = itertools.count(1001)
        self.groups = set()
        self.files = {}
        self.said = {}  # by (chat, id)
        self.messages = {}  # the bot's, by (chat, id)
        self.chats = defaultdict(list)  # the bot's messages in each chat
        self.calls = []
        self.faults = {}
        self.on_post = None  # called with each new `Posted`
        self.unacknowledged = 0  # events that the bot has not confirmed yet
        self.webhooks = {}  # by chat, those still to deliver
        self.tasks = set()
        self.client = None

    def __exit__(self, *_):
        self.call(self.end_tasks())
        super().__exit__()

    # The people.

    def person(self):
        """The id of someone new."""
        return self.person_id(next(self.numbers))

    @on_loop
    def group(self):
        """The id of a new group that the bot is in."""
        self.groups.add(chat := self.new_group(next(self.numbers)))
        return chat

    @on_loop
    def say(self, sender, text, chat=None, *, files=(), **details):
        """Writes in `chat`, or else to the bot directly. `details` are fields of `Said`."""
        chat = chat or self.direct(sender)
        for file in files:
            file.id = f"file{next(self.numbers)}"
            self.files[file.id] = file
        said = Said(chat, sender, text, group=chat in self.groups, files=tuple(files), **details)
        said.id = self.message_id(next(self.numbers))
        self.said[chat, said.id] = said
        said.events = self.message_events(said)
        self.emit(chat, said.events)
        return said

    @on_loop
    def redeliver(self, said):
        self.emit(said.chat, [self.rewrapped(event) for event in said.events])

    @on_loop
    def edit(self, said, text):
        """With the same text, it is the event that a link preview causes."""
        changed, said.text = text != said.text, text
        said.edits += changed
        self.emit(said.chat, self.edit_events(said, changed))

    @on_loop
    def delete(self, said):
        said.deleted = True
        self.emit(said.chat, self.delete_events(said))

    @on_loop
    def press(self, sender, posted, label):
        self.emit(posted.chat, self.press_events(sender, posted, posted.buttons[label]))

    # What the bot did.

    def posted(self, chat):
        return list(self.chats.get(chat, ()))

    def texts(self, chat):
        return [posted.text for posted in self.posted(chat)]

    def wait_for(self, chat, text, seconds=30):
        """The bot's first message in the chat that holds this text, once there is one."""
        found = until(
            lambda: [posted for posted in self.posted(chat) if text in posted.text],
            seconds,
            lambda: f"no {text!r} in {self.texts(chat)}",
        )
        return found[0]

    def calls_to(self, chat, *actions):
        return [call for call in self.calls[:] if call.chat == chat and (not actions or call.action in actions)]

    def wait_for_acknowledgements(self):
        until(lambda: not self.unacknowledged, why=lambda: f"{self.unacknowledged} events are unacknowledged")

    @on_loop
    def fail(self, action, kind, *, chat=None, times=1, seconds=1):
        """Spoils the next `times` calls, in one chat or in any. For a download, `chat` is a file name."""
        self.faults[action, chat] = Fault(kind, times, seconds, self.loop)
        return self.faults[action, chat]

    # For the routes of a subclass.

    async def attend(self, request, action, chat, act):
        """Logs a call and applies any fault to it. `act()` has the call's effect, and returns the response."""
        candidates = (self.faults.get((action, chat)), self.faults.get((action, None)))
        fault = next((fault for fault in candidates if fault and fault.left > 0), None)
        self.calls.append(Call(action, chat, fault and fault.kind, time.time()))
        if not fault:
            return act()
        fault.left -= 1
        response = act() if fault.kind in ("drop", "hang") else None
        fault.hits += 1
        if fault.kind in ("error", "limit", "refuse"):
            return self.error_response(fault)
        if fault.kind == "drop":
            request.transport.abort()
        else:
            await fault.ended.wait()
        return act() if response is None else response

    def post(self, posted):
        """Records a new message of the bot's, and gives it an id."""
        posted.id = self.message_id(next(self.numbers))
        self.messages[posted.chat, posted.id] = posted
        self.chats[posted.chat].append(posted)
        if self.on_post:
            self.on_post(posted)
        return posted

    def revise(self, posted, *, pings=(), **changes):
        """Records an edit by the bot. `changes` are fields of `Posted`."""
        vars(posted).update(changes, edits=posted.edits + 1, pings=[*posted.pings, *pings])

    async def serve_file(self, request, file_id):
        if not (file := self.files.get(file_id)):
            return web.Response(status=404)
        return await self.attend(
            request, "download", file.name, lambda: web.Response(body=file.data, content_type=file.media_type)
        )

    def spawn(self, coroutine):
        self.tasks.add(task := self.loop.create_task(coroutine))
        task.add_done_callback(self.tasks.discard)

    def emit(self, chat, events):
        self.unacknowledged += len(events)
        if self.mode != "webhook":
            for event in events:
                self.push(event)
        elif chat in self.webhooks:
            self.webhooks[chat].extend(events)
        else:
            self.webhooks[chat] = deque(events)
            self.spawn(self.deliver_webhooks(chat))

    async def deliver_webhooks(self, chat):
        """In order within a chat, and again and again until each gets a 2xx."""
        self.client = self.client or aiohttp.ClientSession()
        waiting, tries = self.webhooks[chat], 0
        while waiting:
            if self.webhook_url and await self.try_webhook(waiting[0], tries):
                waiting.popleft()
                self.unacknowledged -= 1
                tries = 0
            else:
                tries += 1
                await asyncio.sleep(min(0.02 * tries, 0.5))
        del self.webhooks[chat]

    async def try_webhook(self, event, tries):
        headers, body = self.webhook_request(event, tries)
        with contextlib.suppress(aiohttp.ClientError):
            async with self.client.post(self.webhook_url, headers=headers, data=body) as response:
                await response.read()
                return 200 <= response.status < 300
        return False

    async def end_tasks(self):
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        if self.client:
            await self.client.close()

    # What a subclass fills in. An event is whatever its `push` and `webhook_request` take.

    def settings(self):
        """The `[channels.NAME]` table that reaches this fake in `self.mode`, without `allow`."""
        raise NotImplementedError

    def person_id(self, number):
        return str(number)

    def message_id(self, number):
        """Numbers rise."""
        return str(number)

    def direct(self, person):
        """The id of this person's private chat with the bot; the same on every call, from any thread."""
        raise NotImplementedError

    def new_group(self, number):
        raise NotImplementedError

    def new_thread(self, chat):
        """Opens a thread in a group without addressing the bot, and returns its id. Decorate with `on_loop`."""
        raise NotImplementedError

    def message_events(self, said):
        """The list of events that announce a new message; the next three are alike."""
        raise NotImplementedError

    def edit_events(self, said, changed):
        raise NotImplementedError

    def delete_events(self, said):
        raise NotImplementedError

    def press_events(self, sender, posted, data):
        raise NotImplementedError

    def rewrapped(self, event):
        """The same event in a new envelope."""
        return event

    def push(self, event):
        """Sends or keeps an event in the outbound mode, and lowers `unacknowledged` once the bot has it."""
        raise NotImplementedError

    def webhook_request(self, event, tries):
        """The signed `(headers, body)` of an event that was tried `tries` times before."""
        raise NotImplementedError

    def error_response(self, fault):
        """The platform's response for a fault of the kind "error", "limit" or "refuse"."""
        raise NotImplementedError
