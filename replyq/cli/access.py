"""`replyq pair` and `replyq registry`: who is served, and by what."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from replyq.cli.common import configured, json_option, local_time, print_json, print_table, printable

if TYPE_CHECKING:
    from config.settings import Settings


@click.group()
def pair() -> None:
    """Let people in, or out."""


@pair.command("list")
@json_option
@configured
def list_people(settings: "Settings", as_json: bool) -> None:
    """List who is waiting with a code, paired, or revoked."""
    from core.store import people
    from core.store.migrations import open_store

    found = open_store(settings).read(people.listing)
    if as_json:
        print_json(found)
        return
    rows = ((one.state, one.code, one.channel, one.sender, local_time(one.at), one.name) for one in found)
    empty = "Nobody yet. A stranger who writes to the bot gets a code, which then shows here."
    print_table(("state", "code", "channel", "sender", "since", "name"), rows, empty=empty)


@pair.command(context_settings={"ignore_unknown_options": True})
@click.argument("who", metavar="CODE | CHANNEL SENDER", nargs=-1, required=True)
@json_option
@configured
def accept(settings: "Settings", who: tuple[str, ...], as_json: bool) -> None:
    """Let in the person who was given this code, or a sender by id."""
    from core.store import people
    from core.store.migrations import open_store

    if len(who) == 1:
        person = open_store(settings).write(people.accept, who[0])
    else:
        person = open_store(settings).write(people.set_access, *_channel_and_sender(settings, who), "paired")
    if as_json:
        print_json(person)
    else:
        click.echo(printable(f"{person.name or person.sender} may now use {person.channel}."))


@pair.command(context_settings={"ignore_unknown_options": True})
@click.argument("who", metavar="[CHANNEL] SENDER", nargs=-1, required=True)
@json_option
@configured
def revoke(settings: "Settings", who: tuple[str, ...], as_json: bool) -> None:
    """Shut a person out, even one in `allow`. Their open requests stop."""
    from core.store import people
    from core.store.migrations import open_store

    person = open_store(settings).write(people.set_access, *_channel_and_sender(settings, who), "revoked")
    if as_json:
        print_json(person)
    else:
        click.echo(f"{person.sender} may no longer use {person.channel}.")


def _channel_and_sender(settings: "Settings", who: tuple[str, ...]) -> tuple[str, str]:
    """The channel may be left out if there is only one."""
    from config.settings import API_CHANNEL

    *named, sender = who
    channels, known = named or list(settings.channels), [*settings.channels, API_CHANNEL]
    if len(channels) != 1 or channels[0] not in known:
        raise click.ClickException(f"give a channel ({', '.join(known)}), then the sender")
    return channels[0], sender


@click.group()
def registry() -> None:
    """Projects, their goals and their bindings."""


@registry.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@json_option
@configured
def sync(settings: "Settings", files: tuple[Path, ...], as_json: bool) -> None:
    """Merge project files into the store. An unchanged sync writes nothing."""
    from core.flow.syncing import sync_files
    from core.store.migrations import open_store

    changed, revision = sync_files(settings, open_store(settings), files)
    if as_json:
        print_json({"changed": changed, "revision": revision})
    else:
        click.echo(f"{'Changed' if changed else 'Unchanged'}: the registry is at revision {revision}.")


@registry.command()
@json_option
@configured
def show(settings: "Settings", as_json: bool) -> None:
    """Show every project."""
    from core.store import directory
    from core.store.migrations import open_store

    stored = open_store(settings).read(directory.load)
    projects = list(stored.registry.projects.values())
    if as_json:
        print_json({"revision": stored.revisions.registry, "projects": projects})
        return
    click.echo(
        f"Revision {stored.revisions.registry}"
        if projects
        else "No projects yet: `replyq registry sync FILE` adds one."
    )
    for project in projects:
        click.secho(f"\n{printable(project.project)}", bold=True)
        for goal in project.goals:
            click.echo(printable(f"  goal {goal.id}: {goal.instructions}"))
        for binding in project.bindings:
            tools = "its own" if binding.tools is None else ", ".join(binding.tools) or "none"
            who = f"chats {', '.join(binding.chats)}; senders {', '.join(binding.senders)}"
            click.echo(
                printable(
                    f"  {binding.channel}: {who}; agent {binding.agent or 'of the channel'}; tools {tools}"
                )
            )
