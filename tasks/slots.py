"""Asks the broker for rings only while there is room for a turn, so that the rest go to other workers.

This is Celery's `worker_disable_prefetch`, but it counts conversations, of which a ring can name several.
"""

from typing import Any

from celery import bootsteps
from celery.worker import state

from tasks.runtime import Runtime


class Slots(bootsteps.StartStopStep):
    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        runtime, channel = Runtime.current, consumer.task_consumer.channel
        paused = False

        def can_consume() -> bool:
            nonlocal paused
            paused = True  # first, so that a slot that frees during the look still wakes the consumer
            unstarted = len(state.reserved_requests) - len(state.active_requests)
            paused = unstarted > 1 or not runtime.worker.has_room
            # A BRPOP that is already out is always read: kombu would sit on its ring until there was room.
            return not paused or bool(getattr(channel, "_in_poll", False))

        def wake() -> None:
            if paused and consumer.hub and runtime.worker.has_room:
                consumer.hub.call_soon(lambda: None)

        channel.qos.can_consume, runtime.worker.on_room = can_consume, wake
