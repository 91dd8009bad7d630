"""`replyq prune`, `dispose` and `forget`: what is deleted, and when."""

import sys
from typing import TYPE_CHECKING

import click

from replyq.cli.common import Moment, configured, intake_of, json_option, print_json, print_table, printable
from replyq.cli.requests import OPERATOR

if TYPE_CHECKING:
    from config.settings import Settings


@click.command()
@click.option("--dry-run", is_flag=True, help="Delete nothing; show what is kept and what would go, by reason.")
@json_option
@configured
def prune(settings: "Settings", dry_run: bool, as_json: bool) -> None:
    """Apply retention now. Beat does the same every hour."""
    from core.flow import pruning
    from core.store.migrations import open_store

    summary = (pruning.preview if dry_run else pruning.prune)(settings, open_store(settings))
    if as_json:
        print_json({"dry_run": dry_run, **vars(summary)})
        return
    rows = ((line.action, f"{line.records:,}", f"{line.bytes:,}", line.reason) for line in summary.reasons)
    empty = "There are no runtime records." if dry_run else "No runtime record was due."
    print_table(("action", "records", "bytes", "reason"), rows, empty=empty)
    if summary.deleted:
        counts = (f"{kind.replace('_', ' ')} {count:,}" for kind, count in summary.deleted.items())
        click.echo(f"Also deleted: {', '.join(counts)}.")


@click.command()
@click.argument("request_ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--older-than", type=Moment(), help="Every one that ended before this: an age like 90d, or a time."
)
@json_option
@configured
def dispose(
    settings: "Settings", request_ids: tuple[str, ...], older_than: float | None, as_json: bool
) -> None:
    """Release high-risk records (they ran a write, or were held) to the ordinary limits."""
    import asyncio

    from core.flow import disposing
    from core.flow.operating import Operator

    if bool(request_ids) == (older_than is not None):
        raise click.ClickException("give either request ids or --older-than")

    async def release() -> int:
        with intake_of(settings) as intake:
            if older_than is not None:
                return await disposing.dispose_older(intake, older_than, OPERATOR)
            for request_id in request_ids:
                await Operator(intake, OPERATOR).act(request_id, disposing.dispose)
            return len(set(request_ids))

    released = asyncio.run(release())
    if as_json:
        print_json({"disposed": released})
    else:
        click.echo(f"Released: {released}. Each is pruned once it is over the age or size limit.")


@click.command()
@click.option(
    "--sender", "--person", metavar="ID", help="Erase this person's messages and the answers to them."
)
@click.option("--conversation", metavar="ID", help="Erase this conversation, or every thread of this chat.")
@click.option("--channel", help="Needed only if the id is known in several.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, even in a terminal.")
@json_option
@configured
def forget(
    settings: "Settings",
    sender: str | None,
    conversation: str | None,
    channel: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Erase a person or a conversation: also what is open, held or high-risk."""
    import asyncio

    from core.flow.forgetting import Forgotten, forget_conversation, forget_person

    if bool(sender) == bool(conversation):
        raise click.ClickException("give either --sender or --conversation")
    subject = str(sender or conversation)
    if sys.stdin.isatty() and not yes:
        click.confirm(printable(f"Erase all that is stored of {subject}? This cannot be undone."), abort=True)

    async def erase() -> Forgotten:
        with intake_of(settings) as intake:
            return await (forget_person if sender else forget_conversation)(intake, subject, channel)

    gone = asyncio.run(erase())
    if as_json:
        print_json(gone)
    else:
        click.echo(f"Erased: requests {gone.requests}, schedules {gone.schedules}.")


COMMANDS: list[click.Command] = [prune, dispose, forget]
