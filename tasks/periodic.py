"""Periodic tasks other than the sweep. The store says what is due, so a doubled tick does no harm."""

import asyncio
import contextlib
from functools import cache

from celery import shared_task

from core.errors import StoreDown
from core.flow import pruning
from core.flow.firing import Firing
from core.flow.memory import Memory
from core.flow.worker import Worker
from tasks.runtime import Runtime

_firing = cache(Firing)


@shared_task(name="replyq.schedule")
def schedule() -> None:
    runtime = Runtime.current
    if runtime.only is None:
        with contextlib.suppress(StoreDown):
            runtime.call(_firing(runtime.worker).tick())


@shared_task(name="replyq.prune")
def prune() -> None:
    runtime = Runtime.current
    if runtime.only is None:
        with contextlib.suppress(StoreDown):
            runtime.call(_tend_memory(runtime.worker))


async def _tend_memory(worker: Worker) -> None:
    memory = Memory(worker.settings, worker.database)
    while await asyncio.to_thread(memory.catch_up):
        pass
    await pruning.prune_if_due(worker.settings, worker.database)
