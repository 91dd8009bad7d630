"""`replyq schedules`: messages for later."""

from typing import TYPE_CHECKING, Any

import click

from replyq.cli.common import configured, json_option, print_json, print_table

if TYPE_CHECKING:
    from config.settings import Settings
    from core.store.schedules import Schedule


@click.group()
def schedules() -> None:
    """Messages that are sent later, once or again and again."""


@schedules.command("list")
@click.option("--conversation", metavar="ID")
@click.option("--sender", metavar="ID")
@json_option
@configured
def list_schedules(settings: "Settings", conversation: str | None, sender: str | None, as_json: bool) -> None:
    """List schedules, the next to fire first. Those of the config show once a worker has started."""
    from core.store.migrations import open_store
    from core.store.schedules import listing
    from replyq.memory_views import schedule

    found = open_store(settings).read(listing, conversation=conversation, sender=sender)
    if as_json:
        print_json([schedule(one) for one in found])
    else:
        _print(found)


@schedules.command()
@click.argument("text")
@click.option("--cron", help='To repeat: minute, hour, day, month and weekday, like "30 9 * * MON".')
@click.option("--at", metavar="TIME", help="To fire once, like 2027-01-31T09:00.")
@click.option("--timezone", help="Like Europe/Berlin.  [default: UTC]")
@click.option("--channel", help="[default: api]")
@click.option("--conversation", metavar="ID", required=True, help="The chat's id.")
@click.option("--thread", metavar="ID")
@click.option("--group", is_flag=True, help="The chat is a group.")
@click.option("--sender", metavar="ID", required=True, help="Whose message it is, and whose access it has.")
@click.option("--agent")
@json_option
@configured
def add(settings: "Settings", as_json: bool, **options: Any) -> None:
    """Schedule a message to an agent. Its answer goes to the chat."""
    from config.files import validated
    from config.schedules import ScheduleSettings
    from core.flow.scheduling import create
    from core.store.migrations import open_store

    given = {name: value for name, value in options.items() if value is not None}
    _print_one(
        create(settings, open_store(settings), validated(ScheduleSettings, given, lambda _: None)), as_json
    )


@schedules.command()
@click.argument("schedule_id", metavar="ID")
@json_option
@configured
def cancel(settings: "Settings", schedule_id: str, as_json: bool) -> None:
    """Delete a schedule."""
    from core.flow import scheduling
    from core.store.migrations import open_store

    cancelled = scheduling.cancel(open_store(settings), schedule_id)
    if as_json:
        _print_one(cancelled, as_json)
    else:
        click.echo(f"Cancelled {cancelled.id}.")


def _print_one(one: "Schedule", as_json: bool) -> None:
    from replyq.memory_views import schedule

    if as_json:
        print_json(schedule(one))
    else:
        _print([one])


def _print(found: list["Schedule"]) -> None:
    from core.rules.schedules import local

    rows = (
        (
            *(one.id, one.source, local(one.due_at, one.timezone) if one.due_at else "never", one.cron),
            *(f"{one.channel} {one.chat}", one.sender, one.refusal or one.request_id, one.text),
        )
        for one in found
    )
    columns = ("id", "from", "next", "cron", "where", "sender", "last firing", "text")
    print_table(columns, rows, empty="Nothing is scheduled. `replyq schedules add` schedules a message.")


COMMANDS: list[click.Command] = [schedules]
