"""Starts and stops the Celery roles: each in a process of its own, or worker and beat beside a gateway."""

import os
import signal
import socket
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from celery import Celery, bootsteps, signals
from celery.beat import Service
from celery.concurrency import get_implementation
from celery.worker import state

from config.errors import ConfigError, ReplyqError
from config.loading import flower_password
from config.logs import configure_logs
from config.queues import UPKEEP, queue_name
from config.settings import Settings
from core.store.database import Database
from core.store.migrations import open_store
from tasks.application import make_app
from tasks.runtime import Runtime
from tasks.slots import Slots

UPKEEP_THREADS = 8
# Neither helps workers that share nothing but the store, and both cost messages.
ALOOF = {"without_mingle": True, "without_gossip": True}

log = structlog.get_logger()


def node_name(role: str) -> str:
    return f"{role}-{os.getpid()}@{socket.gethostname()}"


def standalone_app(settings: Settings) -> Celery:
    """The app of a process that is one worker, beat or Flower."""
    if settings.broker_url is None:
        raise ConfigError(
            "broker_url: separate processes need Redis; set it to redis://host:6379/0, or use `replyq run`"
        )
    configure_logs(settings.log)
    # Celery gives this one on every lost connection, even with the setting made.
    warnings.filterwarnings("ignore", "(?s).*worker_cancel_long_running_tasks_on_connection_loss")
    signals.setup_logging.connect(_keep_our_logs)
    app = make_app(settings)
    app.set_default()

    class Engine(bootsteps.StartStopStep):
        def __init__(self, worker: Any, **options: Any) -> None:
            super().__init__(worker, **options)
            if worker.pool_cls is not get_implementation("threads"):
                raise SystemExit("Error: replyq needs Celery's thread pool; leave out --pool")
            queues = [name.removeprefix(queue_name("")) for name in app.amqp.queues.consume_from]
            try:
                slots = settings.worker.model_copy(update={"concurrency": worker.concurrency})
                self.runtime = Runtime(
                    app, settings.model_copy(update={"worker": slots}), open_store(settings), queues
                )
            except ReplyqError as error:
                raise SystemExit(f"Error: {error}") from None
            signals.worker_shutting_down.connect(lambda **_: self.runtime.begin_stop(), weak=False)

        def start(self, worker: Any) -> None:
            _consume_upkeep(settings)

        def close(self, worker: Any) -> None:
            self.runtime.begin_stop().result()

    app.steps["worker"].add(Engine)
    app.steps["consumer"].add(Slots)
    return app


def _keep_our_logs(**_: Any) -> None:
    """Celery leaves logging alone if anything listens for this signal."""


def guard_flower(settings: Settings) -> None:
    """On its own, Flower would serve every interface with no password, and let visitors stop workers."""
    if "," in (password := flower_password(settings)):
        raise ConfigError("flower.password: Flower cannot take a comma in it")
    defaults = {
        "FLOWER_ADDRESS": settings.flower.host,
        "FLOWER_PORT": str(settings.flower.port),
        "FLOWER_BASIC_AUTH": f"{settings.flower.user}:{password}",
        "FLOWER_READ_ONLY": "true",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


@contextmanager
def embedded(settings: Settings, database: Database, only: str | None = None) -> Iterator[Runtime]:
    """A worker for every queue, and beat, on threads of this process."""
    app = make_app(settings)
    app.set_default()
    queues = settings.queues
    runtime = Runtime(app, settings, database, queues, only)
    app.steps["consumer"].add(Slots)
    _consume(app, "worker", queues, concurrency=settings.worker.concurrency)
    _consume_upkeep(settings)
    beat = Service(app, scheduler_cls=app.conf.beat_scheduler)
    threading.Thread(target=beat.start, name="beat", daemon=True).start()
    try:
        yield runtime
    finally:
        beat.stop()
        stopped = runtime.begin_stop()
        state.should_stop = 0  # type: ignore[assignment]  # an exit code
        stopped.result()


def _consume_upkeep(settings: Settings) -> None:
    """A consumer and threads of its own, so that full turn slots never delay the sweep or a notice."""
    _consume(make_app(settings), UPKEEP, [UPKEEP], concurrency=UPKEEP_THREADS, use_eventloop=False)


def _consume(app: Celery, role: str, queues: Collection[str], **options: Any) -> None:
    controller = app.WorkController(
        hostname=node_name(role),
        queues=[queue_name(queue) for queue in queues],
        without_heartbeat=not app.conf.worker_send_task_events,
        **ALOOF,
        **options,
    )

    def consume() -> None:
        try:
            controller.start()
        finally:
            if not Runtime.current.stopping:  # better restarted by a supervisor than alive and deaf
                log.error("consumer_died", role=role)
                os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=consume, name=role, daemon=True).start()
