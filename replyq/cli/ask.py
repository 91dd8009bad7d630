"""`replyq ask`."""

from typing import TYPE_CHECKING

import click

from replyq.cli.common import configured, hint_at_model, model_options

if TYPE_CHECKING:
    from config.settings import Settings


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--agent", metavar="NAME", help="The agent to ask, if there are several.")
@click.option("--conversation", metavar="NAME", help="Go on with this conversation.  [default: a new one]")
@click.option("--json", "as_json", is_flag=True, help="Print the whole request as JSON.")
@model_options
@configured
def ask(
    settings: "Settings", text: tuple[str, ...], agent: str | None, conversation: str | None, as_json: bool
) -> None:
    """Send one message through the queue, and print the answer."""
    from replyq.asking import ask_once

    if not (message := " ".join(text)).strip():
        raise click.ClickException("the message is empty")
    hint_at_model(settings)
    ask_once(settings, message, agent, conversation, as_json)
