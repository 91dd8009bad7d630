"""Periodic tasks other than the sweep."""

from celery import shared_task


@shared_task(name="replyq.schedule")
def schedule() -> None:
    pass


@shared_task(name="replyq.prune")
def prune() -> None:
    pass
