"""Celery's settings. The store is the only truth, so a message may be lost or doubled."""

from typing import Any

from config.queues import TURNS, queue_name
from config.settings import Settings


def celery_settings(settings: Settings) -> dict[str, Any]:
    common = {
        "task_default_queue": queue_name(TURNS),
        "task_ignore_result": True,
        "task_acks_late": False,  # a late ack on a restarted Redis kills the worker
        "task_publish_retry": False,
        "broker_pool_acquire_timeout": 1,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "worker_pool": "threads",
        "worker_concurrency": settings.worker.concurrency,
        "worker_prefetch_multiplier": 1,
        "worker_hijack_root_logger": False,
        "worker_redirect_stdouts": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_enable_prefetch_count_reduction": False,
    }
    if settings.broker_url is None:
        return common | {
            "broker_url": "memory://localhost/",
            "broker_transport_options": {"polling_interval": 0.01},
            "worker_enable_remote_control": False,
        }
    return common | {
        "broker_url": settings.broker_url.get_secret_value(),
        "broker_transport_options": {
            # Without these, publishing to a frozen Redis never returns.
            "socket_timeout": 2,
            "socket_connect_timeout": 2,
            "max_retries": 0,
            # Restoring unacknowledged messages to a Redis that has died kills the worker.
            "ack_emulation": False,
        },
        "worker_send_task_events": True,  # for Flower
    }
