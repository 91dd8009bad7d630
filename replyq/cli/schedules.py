"""`replyq schedules`."""

import click

COMMANDS: list[click.Command] = []
