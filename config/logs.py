"""One log stream on stderr: readable on a terminal, JSON elsewhere. No chat text, no secrets."""

import contextlib
import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from config.errors import ReplyqError
from config.settings import LogSettings

# At lower levels these print URLs, which can hold tokens, or what a tool wrote.
SILENCED = ("mcp", "acp", "Lark", "pypdf")


def configure_logs(settings: LogSettings) -> None:
    as_text = settings.format == "text" or (settings.format == "auto" and sys.stderr.isatty())
    common: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if as_text else "iso", utc=not as_text),
        _trace_without_values,
    ]
    render = (
        structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
        if as_text
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[*common, render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=common))
    logging.basicConfig(
        level=max(logging.WARNING, getattr(logging, settings.level.upper())), handlers=[handler], force=True
    )
    for name in SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL)


class _Stderr:
    """A full disk or a closed pipe must not fail the work that is being logged."""

    def info(self, line: str) -> None:
        with contextlib.suppress(OSError):
            sys.stderr.write(line + "\n")

    debug = warning = error = exception = critical = info


def _trace_without_values(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
    """An exception's message can quote what it choked on, so only our own errors' messages are kept."""
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    if isinstance(error, BaseException):
        summary = f"{type(error).__name__}: {error}" if isinstance(error, ReplyqError) else type(error).__name__
        event["exception"] = "".join(traceback.format_tb(error.__traceback__)) + summary
    return event
