"""`replyq lessons`."""

import click

COMMANDS: list[click.Command] = []
