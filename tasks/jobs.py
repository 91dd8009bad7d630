"""The tasks. They take ids and return nothing, since Flower shows both."""

import contextlib
from datetime import UTC, datetime, timedelta

from celery import shared_task
from celery.exceptions import Retry

from core.errors import StoreDown
from core.flow import upkeep
from tasks.application import backlog
from tasks.runtime import Runtime


@shared_task(name="replyq.answer")
def answer(queue: str, conversation_ids: list[str]) -> None:
    runtime = Runtime.current
    runtime.call(runtime.worker.answer(queue, conversation_ids))


@shared_task(name="replyq.recover")
def recover(queue: str, conversation_ids: list[str], request_id: str) -> None:
    """Runs when a request starts to wait, and when its wait is over."""
    runtime = Runtime.current
    runtime.call(runtime.worker.answer(queue, conversation_ids, request_id))
    if wait := runtime.call(runtime.worker.wait_of(conversation_ids[0], request_id)):
        # Unlike `self.retry`, this publishes nothing: the due time stays in the store, and the sweep rings.
        reason, seconds = wait
        raise Retry(reason, when=datetime.now(UTC) + timedelta(seconds=seconds))


@shared_task(name="replyq.deliver")
def deliver(queue: str, conversation_ids: list[str]) -> None:
    runtime = Runtime.current
    runtime.call(runtime.worker.deliver(conversation_ids))


@shared_task(name="replyq.sweep")
def sweep() -> None:
    runtime = Runtime.current
    busy = []
    with contextlib.suppress(Exception):  # takeovers go on without the broker
        busy = [queue for queue in runtime.worker.settings.queues if backlog(runtime.app, queue)]
    with contextlib.suppress(StoreDown):
        runtime.call(upkeep.sweep(runtime.worker, busy, runtime.only))
