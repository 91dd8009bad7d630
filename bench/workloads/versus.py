"""The workloads that every target runs."""

import asyncio
from time import perf_counter

from bench.figures import Figure, Figures, percentile
from bench.rig import Rig, Running
from bench.world import Message, World

RATE = Figure("rate", "replies/s")
CPU = Figure("CPU", "ms/message")
P50 = Figure("p50", "ms")
P99 = Figure("p99", "ms")

SLOW_MODEL_SECONDS = 5


async def throughput(rig: Rig, target: str) -> Figures:
    """2,000 messages over 200 chats, no model delay, 32 turns at once"""
    async with rig.chatting(target) as (world, running):
        return await drain(world, running, world.new_chats(rig.scaled(200), 10))


async def spread(rig: Rig, target: str) -> Figures:
    """one message in each of 2,000 chats"""
    async with rig.chatting(target) as (world, running):
        return await drain(world, running, world.new_chats(rig.scaled(2000)))


async def latency(rig: Rig, target: str) -> Figures:
    """100 messages, one at a time, from webhook to reply"""
    async with rig.chatting(target) as (world, _):
        return waits(await world.one_by_one(world.new_chats(rig.scaled(10), 10)))


async def slow(rig: Rig, target: str) -> Figures:
    """1,000 chats at once, with a model that takes 5 s"""
    chats = rig.scaled(1000)
    async with rig.chatting(target, turns_at_once=chats) as (world, running):
        world.model_delay = SLOW_MODEL_SECONDS
        burst, megabytes = asyncio.create_task(world.burst(world.new_chats(chats))), 0.0
        while not burst.done():
            await asyncio.wait([burst], timeout=0.2)
            megabytes = max(megabytes, running.workers[0].megabytes)
        p99 = percentile((message.seconds for message in burst.result()), 99)
    return {
        Figure("p99 above the 5 s", "s"): p99 - SLOW_MODEL_SECONDS,
        Figure("worker's peak", "MB"): megabytes,
    }


async def crash(rig: Rig, target: str) -> Figures:
    """300 messages over 100 chats, model delay 1 s; at 40% the worker gets SIGKILL and is started again"""
    async with rig.chatting(target) as (world, running):
        world.model_delay, world.repeats_allowed = 1, True
        chats = world.new_chats(rig.scaled(100), 3)
        fatal, killed_at = world.replies + round(0.4 * len(chats)), 0.0

        def kill_in_time() -> None:
            nonlocal killed_at
            if world.replies == fatal and not killed_at:
                killed_at = perf_counter()
                running.workers[0].kill()
                running.app.start("worker")

        world.on_reply = kill_in_time
        await world.burst(chats)
        seconds = perf_counter() - killed_at
        return {Figure("kill to last reply", "s"): seconds, Figure("repeated", "replies"): world.repeats}


async def drain(world: World, running: Running, chats: list[int]) -> Figures:
    cpu, began = running.cpu_seconds(), perf_counter()
    await world.burst(chats)
    seconds = perf_counter() - began
    return {RATE: len(chats) / seconds, CPU: 1000 * (running.cpu_seconds() - cpu) / len(chats)}


def waits(messages: list[Message]) -> Figures:
    milliseconds = [1000 * message.seconds for message in messages]
    return {P50: percentile(milliseconds, 50), P99: percentile(milliseconds, 99)}
