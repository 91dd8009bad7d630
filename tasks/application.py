"""The Celery app and its beat schedule."""

import time
from typing import Any

from celery import Celery
from celery.beat import Scheduler
from kombu.exceptions import ChannelError

from config.broker import celery_settings
from config.queues import UPKEEP, queue_name
from config.settings import Settings

# Seconds between ticks. The store says what is due, so a restart or a second beat changes nothing.
SCHEDULE = {"replyq.sweep": 1.0, "replyq.schedule": 1.0, "replyq.prune": 10.0}
LONGEST_BACKLOG = 100


def make_app(settings: Settings) -> Celery:
    app = Celery("replyq", include=["tasks.jobs", "tasks.periodic"], set_as_current=False, fixups=[])
    app.conf.update(celery_settings(settings), beat_scheduler="tasks.application:Metronome")
    return app


def backlog(app: Celery, queue: str) -> int:
    connection: Any
    with app.pool.acquire(block=True, timeout=1) as connection:
        try:
            return int(connection.default_channel.queue_declare(queue_name(queue), passive=True).message_count)
        except ChannelError:  # Redis has no key for an empty queue
            return 0


class Metronome(Scheduler):
    """Ticks on the monotonic clock: Celery's scheduler stands still if the wall clock steps back."""

    producer: Any = None  # the base class would block on a connection of its own

    def setup_schedule(self) -> None:
        self._due = dict.fromkeys(SCHEDULE, 0.0)

    def tick(self, *_: Any, **__: Any) -> float:
        for task, seconds in SCHEDULE.items():
            if time.monotonic() >= self._due[task]:
                self._due[task] = time.monotonic() + seconds
                self._send(task)
        return max(min(self._due.values()) - time.monotonic(), 0)

    def _send(self, task: str) -> None:
        """Skips a tick that nobody would take. Expiry would rest on clocks that may disagree."""
        try:
            if backlog(self.app, UPKEEP) < LONGEST_BACKLOG:
                self.app.send_task(task, queue=queue_name(UPKEEP))
        except Exception as error:
            self.logger.warning("The broker did not take %s (%s)", task, type(error).__name__)
