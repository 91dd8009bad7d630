"""Helpers for tool tests. `rig` runs a model agent in the test's own process, on a record kept in memory."""

import json
from contextlib import asynccontextmanager

import psutil

from config.settings import Settings
from core.agents import Agents
from core.agents.protocol import Brief, Prompt, Suspended
from core.errors import Failure


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def restart(app):
    app.server.kill()
    app.server = app.start()


class MemoryTurn:
    request_id, conversation_id, sender = "request-1", "conversation-1", "ann"

    def __init__(self, streaming=False):
        self.streaming, self.scheduled = streaming, False
        self.results, self.actions, self.answers, self.questions, self.outputs = {}, {}, {}, {}, {}
        self.steers = {}
        self.shown, self.notes, self.usage, self.closing = [], [], [], []

    async def step(self, name, action, call, *, last=None):
        if name not in self.results:
            self.actions[name] = action
            self.results[name] = json.loads(json.dumps(await call()))
            if last and last(self.results[name]):
                self.closing.append(name)
        return self.results[name]

    def recorded(self, name):
        return self.results.get(name)

    def key(self, name):
        return f"key-{name}"

    async def ask(self, name, question):
        if name not in self.answers:
            self.questions[name] = question
            raise Suspended
        return self.answers[name]

    async def steering(self, name):
        return self.steers.get(name, [])

    def show(self, text):
        self.shown.append(text)

    def note(self, what):
        self.notes.append(what)

    def count_usage(self, *usage):
        self.usage.append(usage)

    async def keep_output(self, name, data):
        self.outputs[name] = data
        return name

    async def read_output(self, output_id, offset, length):
        return self.outputs[output_id][offset : offset + length] if output_id in self.outputs else None

    @property
    def errors(self):
        return [self.results[name].get("error") for name in sorted(self.results) if name.startswith("tool.")]


class Rig:
    """`run` again on the same `turn` is a further attempt."""

    def __init__(self, agents):
        self.agents = agents
        self.agent = agents["assistant"]
        self.turn = MemoryTurn()

    async def run(self, text="hello", *, images=(), **brief):
        brief = {"frozen": self.agent.freeze(), "tools": tuple(self.agents.settings.tools)} | brief
        brief["frozen"] = json.loads(json.dumps(brief["frozen"]))
        return await self.agent.run(Brief(Prompt(text, images), **brief), self.turn)

    async def failure(self, *arguments, **options):
        try:
            answer = await self.run(*arguments, **options)
        except Failure as failure:
            return failure
        raise AssertionError(f"it answered {answer!r}")


@asynccontextmanager
async def rig(agent, **settings):
    agent = {"tools": list(settings.get("tools", ()))} | agent
    agents = Agents(Settings(agents={"assistant": agent}, **settings))
    try:
        yield Rig(agents)
    finally:
        await agents.close()
