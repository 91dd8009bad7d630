"""A channel on its own, without the engine."""

import asyncio
import contextlib

from pydantic import TypeAdapter

from config.channels import ChannelSettings
from core.channels import open_channel
from core.channels.protocol import Part
from tests.harness.waiting import until

SETTINGS = TypeAdapter(ChannelSettings)


class Inbox:
    def __init__(self):
        self.events = []
        self.positions = {}
        self.open = asyncio.Event()  # while it is clear, commits wait
        self.open.set()
        self.commits = 0  # begun, with events
        self.error = None

    async def cursors(self):
        return dict(self.positions)

    async def commit(self, events, cursors=None):
        if events:
            self.commits += 1
            await self.open.wait()
            if self.error:
                raise self.error
        self.events += events
        self.positions |= cursors or {}

    def texts(self, chat=None):
        return [event.text for event in self.events if chat in (None, event.chat)]


def opened(table):
    """For `async with`. A setting that is None is left out."""
    table = {key: value for key, value in table.items() if value is not None}
    return closing(open_channel(SETTINGS.validate_python(table)))


@contextlib.asynccontextmanager
async def closing(channel):
    try:
        yield channel
    finally:
        await channel.close()


@contextlib.asynccontextmanager
async def listening(channel, inbox):
    task = asyncio.create_task(channel.listen(inbox))
    try:
        yield task
    finally:
        if task.cancel():
            with contextlib.suppress(asyncio.CancelledError):
                await task


async def eventually(condition):
    return await asyncio.to_thread(until, condition)


def part(channel, chat, text="Hello", **fields):
    [content] = channel.render(text)
    return Part(**{"key": "key-1", "thread": "", "reply_to": ""} | fields, chat=chat, content=content)
