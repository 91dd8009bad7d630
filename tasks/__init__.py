"""The Celery side: thin tasks over `core.flow`, the beat schedule, and a worker's start and stop."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    """`celery -A tasks ...` looks for `app`. It is made on demand, since it needs the settings."""
    if name != "app":
        raise AttributeError(name)
    from config.errors import ReplyqError
    from config.loading import load_settings
    from core.tracing import configure_tracing
    from tasks.roles import guard_flower, standalone_app

    try:
        settings = load_settings()
        configure_tracing(settings.log)
        globals()["app"] = app = standalone_app(settings)
        if "flower" in sys.argv:
            guard_flower(settings)
    except ReplyqError as error:
        raise SystemExit(f"Error: {error}") from None
    return app
