"""replyq alone: fairness, the embedded mode, more workers, and what a message costs the store."""

import asyncio
import itertools
from time import perf_counter

import psutil

from bench.figures import Figure, Figures, median_ms
from bench.programs import cpu_seconds
from bench.rig import Rig
from bench.workloads.versus import P99, RATE, drain, waits

WORKERS = (1, 2, 4)


async def flood(rig: Rig) -> Figures:
    """other chats' p99, without and with one chat that sends 10,000 messages"""
    async with rig.chatting() as (world, _):
        others = world.new_chats(rig.scaled(50))
        calm = waits(await world.one_by_one(others * 4))[P99]
        began, flooded = perf_counter(), world.new_chats(1, rig.scaled(10_000))
        flooding = asyncio.create_task(world.burst(flooded))
        during = await world.one_by_one(
            itertools.takewhile(lambda _: not flooding.done(), itertools.cycle(others))
        )
        await flooding
        return {
            Figure("p99 without", "ms"): calm,
            Figure("p99 with", "ms"): waits(during)[P99],
            Figure("the flooding chat", RATE.unit): len(flooded) / (perf_counter() - began),
        }


async def embedded(rig: Rig) -> Figures:
    """`replyq run` on SQLite: the throughput workload, idle memory with a model and Telegram, and --help"""
    async with rig.chatting(embedded=True, turns_at_once=None) as (world, running):
        await asyncio.sleep(1)
        idle = running.workers[0].megabytes
        figures = await drain(world, running, world.new_chats(rig.scaled(200), 10))
        return figures | {
            Figure("idle, after warming up", "MB"): idle,
            Figure("after the load", "MB"): running.workers[0].megabytes,
            Figure("replyq --help", "ms"): median_ms(lambda: running.app.succeed("--help")),
        }


async def workers(rig: Rig) -> Figures:
    """1, 2 and 4 workers of 100 turns at once, with a model that takes 2 s"""
    figures: Figures = {}
    for count in WORKERS:
        async with rig.chatting(workers=count, turns_at_once=rig.scaled(100)) as (world, running):
            world.model_delay = 2
            rate = (await drain(world, running, world.new_chats(count * rig.scaled(100), 5)))[RATE]
            figures[Figure(f"{count} x worker", RATE.unit)] = rate
    return figures


async def cost(rig: Rig) -> Figures:
    """what the throughput workload costs PostgreSQL, and each process's connections to it"""
    async with rig.chatting() as (world, running):
        app, store = running.app, [rig.postgres.process.pid]
        chats = world.new_chats(rig.scaled(200), 10)
        bytes_used = "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
        (before,), cpu = app.sql(bytes_used), cpu_seconds(store)
        await world.burst(chats)
        cpu, (after,) = cpu_seconds(store) - cpu, app.sql(bytes_used)
        figures = {
            Figure("CPU", "ms/message"): 1000 * cpu / len(chats),
            Figure("WAL", "bytes/message"): float(after[0] - before[0]) / len(chats),
            Figure("disk, before vacuum", "bytes/message"): (after[1] - before[1]) / len(chats),
        }
        for program in app.processes:
            if program.code is None:
                ports = [
                    line.raddr.port for line in psutil.Process(program.pid).net_connections() if line.raddr
                ]
                figures[Figure(program.log.name.partition("-")[2], "connections")] = ports.count(
                    rig.postgres.port
                )
        return figures
