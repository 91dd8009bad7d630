"""The Celery app and its beat schedule."""

from typing import Any

from celery import Celery
from celery.beat import Scheduler
from kombu.exceptions import ChannelError

from config.broker import UPKEEP, celery_settings, queue_name
from config.settings import Settings

# Seconds between ticks. The store says what is due, so a restart or a second beat changes nothing.
SCHEDULE = {"replyq.sweep": 1.0, "replyq.schedule": 1.0, "replyq.prune": 10.0}
LONGEST_BACKLOG = 100


def make_app(settings: Settings) -> Celery:
    app = Celery("replyq", include=["tasks.jobs", "tasks.periodic"], set_as_current=False, fixups=[])
    app.conf.update(
        celery_settings(settings),
        beat_scheduler="tasks.application:PatientScheduler",
        beat_schedule={
            task: {"task": task, "schedule": seconds, "options": {"queue": queue_name(UPKEEP)}}
            for task, seconds in SCHEDULE.items()
        },
    )
    return app


def backlog(app: Celery, queue: str) -> int:
    connection: Any
    with app.pool.acquire(block=True, timeout=1) as connection:
        try:
            return int(connection.default_channel.queue_declare(queue_name(queue), passive=True).message_count)
        except ChannelError:  # Redis has no key for an empty queue
            return 0


class PatientScheduler(Scheduler):
    """Keeps no file, and skips ticks that nobody takes. Expiry would rest on clocks that may disagree."""

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        try:
            if backlog(self.app, UPKEEP) < LONGEST_BACKLOG:
                self.app.send_task(entry.task, **entry.options)
        except Exception as error:
            self.logger.warning("The broker did not take %s (%s)", entry.task, type(error).__name__)

    @property
    def producer(self) -> Any:
        """The base class would block on a connection of its own."""
