"""`replyq setup`."""

import click

COMMANDS: list[click.Command] = []
