"""The long-running roles, and the migration that comes before them."""

from typing import TYPE_CHECKING

import click

from config.queues import TURNS, queue_name
from replyq.cli.common import configured, hint_at_model, model_options

if TYPE_CHECKING:
    from fastapi import FastAPI

    from config.settings import Settings
    from core.flow.intake import Intake


@click.command()
@model_options
@configured
def run(settings: "Settings") -> None:
    """Run gateway, worker and beat in one process."""
    from core.flow.intake import Intake
    from core.store.migrations import open_store
    from replyq.console import sign_in_link
    from replyq.gateway.app import bind, serve
    from tasks.roles import embedded

    with bind(settings.server) as listener:
        database = open_store(settings, migrate=True)
        hint_at_model(settings)
        with embedded(settings, database) as runtime:
            serve(_gateway(Intake(settings, database, runtime.worker.bell), sign_in_link(settings)), listener)


@click.command()
@configured
def gateway(settings: "Settings") -> None:
    """Receive messages, and serve the API and the console."""
    from core.flow.intake import Intake
    from core.store.migrations import open_store
    from replyq.gateway.app import bind, serve
    from tasks.application import make_app
    from tasks.bell import Bell

    with bind(settings.server) as listener:
        bell = Bell(make_app(settings), settings) if settings.broker_url else None
        # No sign-in link: this output is usually collected as a log.
        address = f"http://{settings.server.host}:{settings.server.port}/"
        serve(_gateway(Intake(settings, open_store(settings), bell), address), listener)


def _gateway(intake: "Intake", console: str) -> "FastAPI":
    from replyq.gateway.app import make_gateway

    settings = intake.settings
    app = make_gateway(intake)
    click.echo(f"replyq is serving. The console: {console}", err=True)
    if not settings.api_token:
        click.echo(f"The API token is in {settings.data_dir / 'api_token'}", err=True)
    return app


@click.command()
@click.option("--concurrency", type=click.IntRange(1), help="Turns at once.  [default: worker.concurrency]")
@click.option("--queue", "queues", multiple=True, default=[TURNS], show_default=True, help="May be repeated.")
@configured
def worker(settings: "Settings", concurrency: int | None, queues: tuple[str, ...]) -> None:
    """Answer requests, and deliver the answers."""
    from tasks.roles import ALOOF, node_name, standalone_app

    known = {TURNS, *settings.queues}
    if unknown := set(queues) - known:
        raise click.ClickException(
            f"no agent has the queue {unknown.pop()!r}; there are {', '.join(sorted(known))}"
        )
    names = [queue_name(queue) for queue in queues]
    app = standalone_app(settings)
    controller = app.Worker(
        hostname=node_name("worker"), queues=names, concurrency=concurrency, quiet=True, **ALOOF
    )
    click.echo(f"replyq worker {node_name('worker')} is serving {', '.join(queues)}", err=True)
    controller.start()
    raise SystemExit(controller.exitcode)


@click.command()
@configured
def beat(settings: "Settings") -> None:
    """Tick the sweep, retention and schedules. Two are safe."""
    from tasks.roles import standalone_app

    app = standalone_app(settings)
    click.echo("replyq beat is ticking", err=True)
    app.Beat(quiet=True).run()


@click.command()
@configured
def flower(settings: "Settings") -> None:
    """Watch the Celery tasks, behind a password."""
    from tasks.roles import guard_flower, standalone_app

    app = standalone_app(settings)
    guard_flower(settings)
    where = "flower.password" if settings.flower.password else settings.data_dir / "flower_password"
    address = f"http://{settings.flower.host}:{settings.flower.port}"
    click.echo(
        f"Flower is at {address}. The user is {settings.flower.user}; the password is in {where}", err=True
    )
    app.start(["--quiet", "flower"])


@click.command()
@configured
def migrate(settings: "Settings") -> None:
    """Create or upgrade the store's tables."""
    from core.store.migrations import REVISIONS, open_store

    click.echo(f"The store at {open_store(settings, migrate=True).name} is at schema {REVISIONS[-1]}.")
