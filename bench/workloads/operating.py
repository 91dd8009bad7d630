"""The API and the commands, on a store of a usual size and on one ten times that."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bench.figures import Figure, Figures, median_ms
from bench.programs import Installation
from bench.rig import Rig
from bench.seed import FIRST_CHAT, seed
from tests.fakes.telegram import FakeTelegram

SIZES = (1, 10)
USUAL_REQUESTS = 10_000
LEAST_REQUESTS = 5000  # enough that some are held

READS = (
    *("/healthz", "/readyz", "/metrics", "/v1/requests", "/v1/requests?limit=1000", "/v1/requests?state=held"),
    *(f"/v1/requests?conversation={FIRST_CHAT}", "/v1/requests?sender=nobody", "/v1/requests?undelivered=true"),
    *("/v1/schedules", "/v1/lessons", "/v1/lessons/status", "/v1/lessons/search?text=refund"),
)
COMMANDS = (
    *("requests list", "requests list --state failed", "pair list", "registry show", "schedules list"),
    *("lessons list", "lessons status", "lessons search refund", "lessons rebuild", "prune --dry-run", "prune"),
    *("migrate", "doctor", "ask hello"),
)


def operating(rig: Rig) -> Figures:
    """API routes (median of 3) and commands (once) on 10,000 stored requests, and on 100,000"""
    figures: Figures = {}
    for size in SIZES:
        with rig.database() as url, FakeTelegram() as telegram:
            seed(url, max(rig.scaled(USUAL_REQUESTS * size), LEAST_REQUESTS), waiting=10)
            channel = telegram.settings() | {"allow": ["*"]}
            settings = {
                "database_url": url,
                "channels": {"tg": channel},
                "agents": {"assistant": {"kind": "echo"}},
            }
            with rig.running(settings) as running:
                for name, work in _routes(running.app):
                    figures[Figure(f"{name}, x{size}", "ms")] = median_ms(work, times=3)
                for name, arguments in _commands(running.app):
                    took = median_ms(partial(running.app.succeed, *arguments), times=1)
                    figures[Figure(f"replyq {name}, x{size}", "ms")] = took
    return dict(sorted(figures.items(), key=lambda item: item[0].name))


def _ids(app: Installation, state: str) -> Iterator[str]:
    return iter([request["id"] for request in app.requests(state=state)])


def _routes(app: Installation) -> Iterator[tuple[str, Callable[[], object]]]:
    def call(method: str, path: str, ids: Iterator[str] | None = None, body: Any = None) -> None:
        app.api.request(method, path.replace("ID", next(ids)) if ids else path, json=body).raise_for_status()

    def route(method: str, path: str, **more: Any) -> tuple[str, Callable[[], object]]:
        return f"{method} {path}", partial(call, method, path, **more)

    yield from (route("GET", path) for path in READS)
    message = {"conversation": "ops", "sender": "ann", "text": "Is the backup done?"}
    yield route("POST", "/v1/messages", body=message)
    yield route("GET", "/v1/requests/ID", ids=_ids(app, "answered"))
    yield route("POST", "/v1/requests/ID/retry", ids=_ids(app, "failed"))
    yield route("POST", "/v1/requests/ID/stop", ids=_ids(app, "waiting"))
    yield route("POST", "/v1/requests/ID/resolve", ids=_ids(app, "held"), body={"outcome": "done"})
    yield route("POST", "/v1/requests/retry", body={"sender": "nobody"})
    yield route("POST", "/v1/schedules", body=message | {"cron": "0 9 1 1 *"})
    scheduled = [schedule["id"] for schedule in app.api.get("/v1/schedules").json()["items"]]
    yield route("DELETE", "/v1/schedules/ID", ids=iter(scheduled))


def _commands(app: Installation) -> Iterator[tuple[str, list[str]]]:
    yield from ((command, command.split()) for command in COMMANDS)
    for verb, state in (("show", "held"), ("retry", "failed"), ("stop", "waiting")):
        yield f"requests {verb} ID", ["requests", verb, next(_ids(app, state))]
    yield "forget --sender ID", ["forget", "--sender", str(FIRST_CHAT), "--yes"]
