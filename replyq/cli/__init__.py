"""The `replyq` command. Each command imports what it needs when it runs, so that `--help` is instant."""

from pathlib import Path
from typing import Any

import click

from config.errors import ReplyqError
from replyq.cli import access, ask, lessons, requests, retention, schedules, servers, setup


class Main(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ReplyqError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}") from None


@click.group(cls=Main, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="replyq")
@click.option("--config", type=click.Path(path_type=Path), help="As on each command.")
@click.pass_context
def main(context: click.Context, config: Path | None) -> None:
    """A durable queue between chat platforms and AI agents."""
    context.obj = config


for command in (
    ask.ask,
    servers.run,
    servers.gateway,
    servers.worker,
    servers.beat,
    servers.flower,
    servers.migrate,
    requests.requests,
    access.pair,
    access.registry,
    *lessons.COMMANDS,
    *retention.COMMANDS,
    *schedules.COMMANDS,
    *setup.COMMANDS,
):
    main.add_command(command)
