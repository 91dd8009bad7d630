"""Rings workers through the broker, from a thread of its own, so that nobody ever waits for Redis."""

import contextlib
import queue
import threading
from collections.abc import Sequence

import structlog
from celery import Celery

from config.broker import UPKEEP, queue_name
from core.store.ledger import Ring

MOST_UNSENT = 10_000

log = structlog.get_logger()


class Bell:
    def __init__(self, app: Celery, queues: Sequence[str]) -> None:
        self._queues = queues
        self._app = app
        self._rings: queue.SimpleQueue[Ring] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="bell", daemon=True).start()

    def __call__(self, rings: Sequence[Ring]) -> None:
        if self._rings.qsize() < MOST_UNSENT:
            for ring in rings:
                self._rings.put(ring)

    def _work(self) -> None:
        down = False
        while True:
            ring = self._rings.get()
            try:
                self._publish(ring)
            except Exception as error:
                if not down:
                    log.warning("broker_down", error=type(error).__name__)
                down = True
                with contextlib.suppress(queue.Empty):  # the sweep rings again for all of them
                    while self._rings.get_nowait():
                        pass
            else:
                down = False

    def _publish(self, ring: Ring) -> None:
        if ring.queue and ring.queue not in self._queues:  # it has left the settings, so nobody consumes it
            ring = ring._replace(queue=self._queues[0])
        self._app.send_task(
            f"replyq.{ring.task}",
            [argument for argument in (ring.conversation_id, ring.queue, ring.request_id) if argument],
            queue=queue_name(ring.queue or UPKEEP),
            # One id for all of a request's recoveries, so that Flower shows them as one row.
            task_id=ring.request_id and f"{ring.request_id}-recovery",
        )
