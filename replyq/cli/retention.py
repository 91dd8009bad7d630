"""`replyq retention`."""

import click

COMMANDS: list[click.Command] = []
