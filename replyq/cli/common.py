"""Options and output that the commands share."""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from config.settings import Settings
    from core.flow.intake import Intake

Function = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def configured(command: Function) -> Function:
    """Adds `--config`, and passes the settings as the first argument."""

    @click.option(
        "--config",
        type=click.Path(path_type=Path),
        help="The settings file.  [default: $REPLYQ_CONFIG, else ./replyq.toml]",
    )
    @functools.wraps(command)
    def with_settings(
        config: Path | None, model: str | None = None, base_url: str | None = None, **options: Any
    ) -> Any:
        from config.loading import load_settings
        from config.logs import configure_logs
        from core.tracing import configure_tracing

        settings = load_settings(config or click.get_current_context().obj, model=model, base_url=base_url)
        configure_logs(settings.log)
        configure_tracing(settings.log)
        return command(settings, **options)

    return with_settings


def model_options(command: Function) -> Function:
    """`configured` applies them."""
    command = click.option("--base-url", metavar="URL", help="Any OpenAI-compatible endpoint.")(command)
    return click.option("--model", metavar="NAME", help="openai:NAME, anthropic:NAME or ollama:NAME.")(command)


def hint_at_model(settings: "Settings") -> None:
    if all(agent.kind == "echo" for agent in settings.agents.values()):
        click.secho(
            "No model is set, so the echo agent answers. Attach one with --model openai:NAME, anthropic:NAME or"
            " ollama:NAME (and --base-url for any OpenAI-compatible server), or run `replyq init`.",
            err=True,
            dim=True,
        )


@contextmanager
def intake_of(settings: "Settings") -> Iterator["Intake"]:
    """For a command that changes the store beside a server, whose sweep then finds the change."""
    from core.flow.intake import Intake
    from core.store.migrations import open_store

    intake = Intake(settings, open_store(settings))
    try:
        yield intake
    finally:
        intake.close()


class Moment(click.ParamType[float]):
    """A time, or how long ago: 90s, 15m, 2h, 7d. Becomes Unix seconds."""

    name = "time"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
        try:
            if (unit := units.get(value[-1:])) is not None:
                return (datetime.now(UTC) - timedelta(**{unit: float(value[:-1])})).timestamp()
            return datetime.fromisoformat(value).timestamp()
        except (ValueError, OverflowError):
            self.fail("give an age like 15m, 2h or 7d, or a time like 2027-01-31T09:00", param, ctx)


def printable(text: object) -> str:
    """Chat text must not be able to steer a terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def local_time(moment: datetime | float) -> str:
    when = moment.astimezone() if isinstance(moment, datetime) else datetime.fromtimestamp(moment)
    return when.strftime("%Y-%m-%d %H:%M:%S")


def print_json(value: Any) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(value), indent=2, ensure_ascii=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "") -> None:
    """The last column gives way when the terminal is narrow."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(column, no_wrap=column != columns[-1], overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
    if table.row_count:
        Console(width=None if sys.stdout.isatty() else 1000).print(table)
    else:
        click.echo(empty)
