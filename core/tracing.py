"""OpenTelemetry traces from webhook to reply. Unless `log.otlp_url` is set, nothing is imported or done."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from config.settings import LogSettings
from core.errors import needs_extra

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_tracer: "Tracer | None" = None
_NO_SPAN = nullcontext()


def configure_tracing(settings: LogSettings) -> None:
    global _tracer
    if settings.otlp_url is None:
        return
    with needs_extra("otel"):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

    # Not the global provider: libraries would add spans of their own, with URLs that can hold tokens.
    provider = TracerProvider(resource=Resource.create({"service.name": "replyq"}))
    endpoint = settings.otlp_url.removesuffix("/v1/traces") + "/v1/traces"
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    _tracer = provider.get_tracer("replyq")


def span(name: str, parent: str | None = None, **attributes: str) -> AbstractContextManager[object]:
    """`parent` is a stored `current()`, which carries the trace through the queue."""
    if _tracer is None:
        return _NO_SPAN
    from opentelemetry.propagate import extract

    context = extract({"traceparent": parent}) if parent else None
    return _tracer.start_as_current_span(
        name, context, attributes=attributes, record_exception=False, set_status_on_exception=False
    )


def current() -> str | None:
    if _tracer is None:
        return None
    from opentelemetry.propagate import inject

    carrier: dict[str, str] = {}
    inject(carrier)
    return carrier.get("traceparent")
