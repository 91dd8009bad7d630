"""Every platform and every kind of turn, against the tests' fakes, whose own time is in the figures."""

import asyncio
import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

from bench.figures import Figure, Figures, median_ms, percentile
from bench.programs import Installation
from bench.rig import Rig
from bench.world import CONNECTIONS
from core.agents import planner
from tests.fakes.discord import FakeDiscord
from tests.fakes.feishu import FakeFeishu
from tests.fakes.matrix import FakeMatrix
from tests.fakes.model import FakeModel, call, calls
from tests.fakes.platform import FakePlatform
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.tool_server import ToolServer
from tests.harness.waiting import until

PLATFORMS = (FakeTelegram, FakeSlack, FakeDiscord, FakeFeishu, FakeMatrix)
SIZES = (1, 10)
PARAGRAPH = "Here is **the answer**, with `code` and a [link](https://example.com/a).\n\n- one\n- two\n\n"
USUAL_PARAGRAPHS = 10
USUAL_ROUNDS = 3
USUAL_STEPS = 4


@contextmanager
def _office(rig: Rig) -> Iterator[tuple[Installation, FakeModel]]:
    """A model with tools, and a planner made of it."""
    with FakeModel() as model:
        team = {"kind": "planner", "planner": "assistant", "executor": "assistant"}
        settings = {
            "default_agent": "assistant",
            "agents": {"assistant": model.settings(tools=["ops"]), "team": team},
            "tools": {"ops": ToolServer(rig.new_folder()).settings()},
        }
        with rig.running(settings) as running:
            _turn(running.app)
            yield running.app, model


def _settled(app: Installation, request_id: str, state: str) -> dict[str, Any]:
    request = app.api.get(f"/v1/requests/{request_id}", params={"wait": 30}).json()
    assert request["state"] == state, request
    return dict(request)


def _turn(app: Installation, state: str = "answered", **more: Any) -> dict[str, Any]:
    return _settled(app, app.send("hello", conversation=f"chat{next(app.numbers)}", **more), state)


def _lookup(model: FakeModel) -> str:
    return str(next(name for name in model.requests[0].tools if name.endswith("lookup")))


def _rounds(app: Installation, model: FakeModel, count: int) -> dict[str, Any]:
    model.script(*(call(_lookup(model), key=str(n)) for n in range(count)))
    return _turn(app)


def tools(rig: Rig) -> Figures:
    """8 reads of 200 ms in one batch, from model call to model call; and what recording adds to a step"""
    batches, steps = [], []
    with _office(rig) as (app, model):
        for _ in range(7):
            model.script(calls(*((_lookup(model), {"key": str(n), "seconds": 0.2}) for n in range(8))))
            _turn(app)
            assert model.requests[-1].results == [f"value of {n}" for n in range(8)]
            batches.append(model.requests[-1].at - model.requests[-2].at)
            # The journal has the time of each call itself. The rest of the turn is replyq's.
            done = [event for event in _rounds(app, model, 20)["events"] if event["kind"] == "step_done"]
            first, last = (datetime.fromisoformat(event["at"]) for event in (done[0], done[-1]))
            in_calls = sum(event["data"]["seconds"] for event in done[1:])
            steps.append(((last - first).total_seconds() - in_calls) / len(done[1:]))
    return {Figure("8 reads", "ms"): 1000 * median(batches), Figure("a step adds", "ms"): 1000 * median(steps)}


def webhooks(rig: Rig) -> Figures:
    """the time to acknowledge each platform's webhook: 1,000 over 200 chats, 40 at once, to the echo agent"""
    figures: Figures = {}
    for platform in PLATFORMS:
        if "webhook" in platform.modes:
            with platform("webhook") as fake:
                samples = _acknowledgements(rig, fake)
            figures |= {Figure(f"{fake.kind} p{n}", "ms"): percentile(samples, n) for n in (50, 99)}
    return figures


def _acknowledgements(rig: Rig, fake: FakePlatform) -> list[float]:
    samples: list[float] = []
    lines, deliver = asyncio.Semaphore(CONNECTIONS), fake.try_webhook

    async def timed(event: Any, tries: int) -> bool:
        async with lines:
            began = perf_counter()
            accepted = await deliver(event, tries)
            samples.append(1000 * (perf_counter() - began))
            return bool(accepted)

    async def say_all(people: list[str], times: int) -> None:
        for person in people * times:
            fake.say(person, "hello")

    with rig.running({"channels": {"chat": fake.settings() | {"allow": ["*"]}}}) as running:
        fake.webhook_url, fake.try_webhook = f"{running.app.url}/hooks/chat", timed
        for count, times in ((CONNECTIONS, 1), (rig.scaled(200), 5)):  # the first round warms up
            samples.clear()
            gc.collect()
            gc.freeze()  # or a pause of this process would be counted against 40 calls at once
            people = [fake.person() for _ in range(count)]
            fake.call(say_all(people, times))
            fake.wait_for_acknowledgements()
            until(partial(lambda people: all(fake.posted(fake.direct(one)) for one in people), people), 120)
    return samples


def wide(rig: Rig) -> Figures:
    """a turn on each channel, streamed or not, with tools and by the planner: usual, and ten times that"""
    figures: Figures = {}
    for platform in PLATFORMS:
        figures |= _channel(rig, platform)
    with _office(rig) as (app, model):
        for size in SIZES:
            rounds, steps = USUAL_ROUNDS * size, USUAL_STEPS * size
            figures[Figure(f"{rounds} tool rounds", "ms")] = median_ms(partial(_rounds, app, model, rounds))
            figures[Figure(f"a plan of {steps} steps", "ms")] = median_ms(partial(_plan, app, model, steps))
    return figures


def _channel(rig: Rig, platform: type[FakePlatform]) -> Figures:
    with FakeModel() as model, platform() as whole, platform() as streamed:
        fakes = {"whole": whole, "streamed": streamed}
        channels = {
            name: fake.settings() | {"allow": ["*"], "stream": fake is streamed} for name, fake in fakes.items()
        }

        def exchange(fake: FakePlatform, size: int) -> None:
            person = fake.person()
            model.script(PARAGRAPH * USUAL_PARAGRAPHS * size + "Farewell")
            fake.say(person, "Please tell me more. " * 5 * size)
            fake.wait_for(fake.direct(person), "Farewell")

        with rig.running({"channels": channels, "agents": {"assistant": model.settings()}}):
            return {
                Figure(f"{fake.kind}, {name}, x{size}", "ms"): median_ms(partial(exchange, fake, size))
                for name, fake in fakes.items()
                for size in SIZES
            }


def _plan(app: Installation, model: FakeModel, steps: int) -> None:
    plan = {"goal": "Book a trip", "steps": [f"Do part {n}" for n in range(steps)], "done_when": "It is booked"}
    model.rule = lambda got: json.dumps(plan | {"questions": []}) if planner.CONVERT in got.text else "Done."
    request_id = _turn(app, "asking", agent="team")["id"]
    app.api.post(f"/v1/requests/{request_id}/approve").raise_for_status()
    _settled(app, request_id, "answered")
