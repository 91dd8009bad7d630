"""The fakes, made to play their parts for a whole campaign and to note what they see."""

import asyncio
import itertools
import json
import random
import time

import aiohttp

from core.agents import planner
from tests.campaign.record import ASKED, RETRY_AFTER, WRITING, ModelCall
from tests.fakes.model import Error, FakeModel, Say, calls
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.tool_server import ToolServer

WEBHOOK_SECONDS = 3
SPOILED = {
    "429": Error(429, retry_after=RETRY_AFTER),
    "5xx": Error(503),
    "hang": Say("never", pause=3600),
    "cut": Say("half an answer", cut="drop"),
}


class Balanced:
    """Spreads webhooks over the gateways, gives up on a slow one, and sends a share to two at once."""

    def __init__(self, mode, gateways, doubled):
        super().__init__(mode)
        self.webhook_url = self.gateways = gateways
        self.doubled = doubled
        self.turns = itertools.count()
        self.on_acknowledged = {}  # by the id of an event

    async def try_webhook(self, event, tries):
        turn = next(self.turns)
        urls = self.gateways if random.random() < self.doubled else [self.gateways[turn % len(self.gateways)]]
        taken = any(await asyncio.gather(*(self.post_to(url, event, tries) for url in urls)))
        if taken and (callback := self.on_acknowledged.pop(id(event), None)):
            callback()
        return taken

    async def post_to(self, url, event, tries):
        headers, body = self.webhook_request(event, tries)
        try:
            async with (
                asyncio.timeout(WEBHOOK_SECONDS),
                self.client.post(url, headers=headers, data=body) as reply,
            ):
                await reply.read()
                return reply.ok
        except (aiohttp.ClientError, TimeoutError):
            return False


class Telegram(Balanced, FakeTelegram):
    status_command = "/status@replyq_bot"

    def new_chat(self, person):
        """A group, since there each of the bot's messages names the one that it is about."""
        return self.group()


class Slack(Balanced, FakeSlack):
    status_command = "/status"
    page_size = 100

    def new_chat(self, person):
        return self.direct(person)


class Model(FakeModel):
    """Answers each message as its kind asks, and like a sound model repeats no write that it is told of."""

    def __init__(self, record, pauses):
        super().__init__()
        self.record = record
        self.pauses = pauses
        self.outage = None  # a key of SPOILED
        self.requests = Forgetful()
        self.rule = self.reply

    def reply(self, request):
        number, version = map(int, ASKED.findall(request.text)[-1])
        message = self.record.messages[number]
        history = tuple(int(ASKED.search(text)[1]) for text in request.said[:-1])
        stage = _stage(message, request)
        request.call = call = ModelCall(next(self.numbers), request.at, version, stage, history)
        message.calls.append(call)
        if message.kind == "refused" or self.outage:
            call.failed = True
            always = Error((429, 503)[number % 2], retry_after=RETRY_AFTER)
            return always if message.kind == "refused" else SPOILED[self.outage]
        pause, mark = Pause(self.pauses(message)), f"m{number}v{version}"
        if stage == "plan":
            return Say(f"Bill {mark}", midway=pause)
        if stage == "convert":
            return json.dumps({"goal": f"Bill {mark}", "steps": ["Send"], "done_when": "Sent", "questions": []})
        if stage == "act":
            batch = calls(("lookup", {"key": mark}), ("send_invoice", {"to": mark}))
            return Say(calls=batch.calls, midway=pause)
        parts = (6 if message.desk == "slack" else 3) if message.kind == "long" else 1
        filler = f"{'x' * 2800} " * (parts > 1)
        lines = (f"answer {mark}c{call.number}p{part + 1}of{parts} {filler}over" for part in range(parts))
        return Say("\n\n".join(lines), midway=pause)

    async def respond(self, http, wire, request, reply):
        try:
            return await super().respond(http, wire, request, reply)
        except (asyncio.CancelledError, ConnectionError):
            request.call.hung_up_at = time.time()
            raise asyncio.CancelledError from None


def _stage(message, request):
    for stage, task in (("plan", planner.PLAN), ("convert", planner.CONVERT)):
        if task in request.text:
            return stage
    done = request.results or f'send_invoice {{"to":"m{message.number}v' in request.system
    return "act" if message.kind in WRITING and not done else "answer"


class Pause(float):
    async def wait(self):
        await asyncio.sleep(self)


class Forgetful(list):
    """Fifty thousand whole requests would fill the memory."""

    def append(self, item):
        pass


class Tools(ToolServer):
    """A write has its effect at once, and then takes a while to say so."""

    def __init__(self, folder, record, seconds):
        super().__init__(folder)
        self.record = record
        self.seconds = seconds

    async def begin(self, tool, **arguments):
        if tool == "send_invoice":
            self.record.named_in(arguments["to"]).writes.append(time.time())
            await asyncio.sleep(self.seconds)
