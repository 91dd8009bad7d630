"""`replyq init`, `doctor` and `completion`: the first five minutes."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.shell_completion import get_completion_class

from replyq.cli.common import configured, json_option, print_json, printable

if TYPE_CHECKING:
    from config.settings import Settings

PLATFORMS = ("telegram", "slack", "feishu", "discord", "matrix")
PARTS = ("store", "broker", "workers", "this-worker", "beat", "memory", "channels", "agents", "tools")
MARKS = {"ok": ("ok  ", "green"), "note": ("note", "yellow"), "fail": ("FAIL", "red")}


@click.command()
@click.option("--config", type=click.Path(path_type=Path), help="The file to write.  [default: ./replyq.toml]")
@click.option("--model", metavar="NAME", help="openai:NAME, anthropic:NAME or ollama:NAME.")
@click.option("--base-url", metavar="URL", help="Any OpenAI-compatible endpoint.")
@click.option("--api-key", help="The model's key. Goes to .env.")
@click.option("--channel", type=click.Choice(PLATFORMS), help="The chat platform.")
@click.option("--token", help="The bot's token. Goes to .env.")
@click.option("--app-token", help="Slack's app-level token. Goes to .env.")
@click.option("--app-id", help="Feishu's app id.")
@click.option("--app-secret", help="Feishu's app secret. Goes to .env.")
@click.option("--api-url", metavar="URL", help="The Matrix homeserver, or another platform's API.")
@click.option("--allow", multiple=True, metavar="ID", help="A sender to serve. May be repeated.")
@click.option("--compose", is_flag=True, help="Also generate the passwords that compose.yaml needs.")
@click.option("--yes", "-y", is_flag=True, help="Ask no questions.")
@click.option("--force", is_flag=True, help="Replace an existing settings file.")
def init(
    config: Path | None, allow: tuple[str, ...], compose: bool, yes: bool, force: bool, **given: str | None
) -> None:
    """Write a first settings file, with its secrets in .env."""
    from config.loading import DEFAULT_FILE, config_path
    from replyq.starter import interview, write_starter

    path = config_path(config or click.get_current_context().obj) or DEFAULT_FILE
    if path.exists() and not force:
        raise click.ClickException(f"{path} exists; edit it, or add --force to replace it")
    answers = {name: value for name, value in given.items() if value}
    if sys.stdin.isatty() and not yes:
        answers = interview(answers, PLATFORMS)
    blank = write_starter(path, answers, allow, compose)
    click.echo(f"Wrote {path}." + f" Fill in {', '.join(blank)} in {path.parent / '.env'}." * bool(blank))
    click.echo("Next: `replyq doctor` tries every part, and `replyq run` starts the bot.")


@click.command()
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Try only this. May be repeated.")
@json_option
@configured
def doctor(settings: "Settings", only: tuple[str, ...], as_json: bool) -> None:
    """Really try every configured part, and name the fix for each failure."""
    import asyncio

    from replyq.doctor import Finding, examine

    def show(finding: Finding) -> None:
        mark, colour = MARKS[finding.status]
        click.echo(f"{click.style(mark, fg=colour, bold=True)}  {finding.name:<22} {printable(finding.detail)}")
        if finding.fix:
            click.echo(f"{'':<29}Fix: {finding.fix}")

    parts = only or [part for part in PARTS if part != "this-worker"]
    findings = asyncio.run(examine(settings, parts, (lambda finding: None) if as_json else show))
    if as_json:
        print_json(findings)
    raise SystemExit(int(any(finding.status == "fail" for finding in findings)))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the shell completion script: eval "$(replyq completion bash)"."""
    kind = get_completion_class(shell)
    assert kind is not None
    click.echo(kind(context.find_root().command, {}, "replyq", "_REPLYQ_COMPLETE").source())


COMMANDS: list[click.Command] = [init, doctor, completion]
