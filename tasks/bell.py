"""Rings workers through the broker, from a thread of its own, so that nobody ever waits for Redis."""

import contextlib
import queue
import threading
from collections import defaultdict
from collections.abc import Sequence

import structlog
from celery import Celery

from config.queues import UPKEEP, queue_name
from config.settings import Settings
from core.store.ledger import Ring

MOST_UNSENT = 10_000
MOST_IN_A_MESSAGE = 16

log = structlog.get_logger()


class Bell:
    """A Celery message costs as much as a whole turn, so rings that are ready together share one."""

    def __init__(self, app: Celery, settings: Settings) -> None:
        self._app = app
        self._queues = settings.queues
        self._together = min(MOST_IN_A_MESSAGE, max(settings.worker.concurrency // 2, 1))
        self._unsent: queue.SimpleQueue[Sequence[Ring]] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="bell", daemon=True).start()

    def __call__(self, rings: Sequence[Ring]) -> None:
        if rings and self._unsent.qsize() < MOST_UNSENT:
            self._unsent.put(rings)

    def _work(self) -> None:
        down = False
        while True:
            rings = list(self._unsent.get())
            with contextlib.suppress(queue.Empty):
                while True:
                    rings += self._unsent.get_nowait()
            try:
                self._publish(rings)
            except Exception as error:  # the sweep rings again for all of them
                if not down:
                    log.warning("broker_down", error=type(error).__name__)
                down = True
            else:
                down = False

    def _publish(self, rings: list[Ring]) -> None:
        groups: dict[tuple[str, str, str | None], list[str]] = defaultdict(list)
        for ring in dict.fromkeys(rings):
            # Nobody consumes a queue that has left the settings.
            known = ring.queue if ring.queue and ring.queue in self._queues else self._queues[0]
            groups[ring.task, UPKEEP if ring.task == "deliver" else known, ring.request_id].append(
                ring.conversation_id
            )
        for (task, name, request_id), ids in groups.items():
            for start in range(0, len(ids), self._together):
                self._app.send_task(
                    f"replyq.{task}",
                    [name, ids[start : start + self._together], *filter(None, [request_id])],
                    queue=queue_name(name),
                    # One id for all of a request's recoveries, so that Flower shows them as one row.
                    task_id=request_id and f"{request_id}-recovery",
                )
