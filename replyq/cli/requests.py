"""`replyq requests`: look at requests, and act on them."""

from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import click

from core.rules.states import State
from replyq.cli.common import (
    Function,
    Moment,
    configured,
    intake_of,
    json_option,
    local_time,
    print_json,
    print_table,
    printable,
)

if TYPE_CHECKING:
    from config.settings import Settings
    from core.flow.controls import Control
    from replyq.views import RequestDetail

OPERATOR = "an operator (command line)"
COMMANDS = {
    "done": "resolve {} done",
    "redo": "resolve {} redo",
    "drop": "resolve {} drop",
    "answer": "answer {} TEXT",
}

id_argument = click.argument("request_id", metavar="ID")
ticket_option = click.option("--ticket", help="Act only if this is still what the request awaits.")


@click.group()
def requests() -> None:
    """List, explain, retry, stop and settle requests."""


def filter_options(command: Function) -> Function:
    for option in (
        click.option("--since", type=Moment(), help="Received since: 15m, 2h, 7d, or a time."),
        click.option("--undelivered", is_flag=True, help="With a message that could not be sent."),
        click.option("--reason", help="Such as budget_spent."),
        click.option("--sender"),
        click.option("--channel"),
        click.option("--conversation", help="A conversation's id, or its chat."),
        click.option("--state", type=click.Choice(get_args(State))),
    ):
        command = option(command)
    return command


@requests.command("list")
@filter_options
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@click.option("--cursor", help="Where the last page ended.")
@json_option
@configured
def list_requests(settings: "Settings", limit: int, cursor: str | None, as_json: bool, **wanted: Any) -> None:
    """List requests, newest first."""
    from core.store import requests
    from core.store.migrations import open_store
    from replyq import views

    page = views.page(
        open_store(settings).read(requests.page, requests.Filter(**wanted), limit + 1, cursor), limit
    )
    if as_json:
        print_json(page)
        return
    rows = (
        (
            item.id,
            local_time(item.created_at),
            item.state + " (undelivered)" * (item.delivery == "failed"),
            item.reason,
            f"{item.channel}/{item.conversation}"[:30],
            " ".join(item.text[:200].split())[:60],
        )
        for item in page.items
    )
    print_table(("id", "received", "state", "reason", "conversation", "text"), rows, empty="No requests match.")
    if page.next_cursor:
        click.echo(f"More: add --cursor {page.next_cursor}", err=True)


@requests.command()
@id_argument
@json_option
@configured
def show(settings: "Settings", request_id: str, as_json: bool) -> None:
    """Explain one request: what happened, why, and what you can do."""
    from core.store import requests
    from core.store.migrations import open_store
    from replyq import views

    request = views.detail(open_store(settings).read(requests.get, request_id))
    if as_json:
        print_json(request)
    else:
        _print_timeline(request)


def _print_timeline(request: "RequestDetail") -> None:
    from core.rules.notices import spelled_out

    def field(name: str, value: object) -> None:
        click.echo(click.style(f"{name:<10}", bold=True) + printable(value).replace("\n", "\n" + " " * 10))

    field("Request", f"{request.id} is {request.state}" + f" ({request.reason})" * bool(request.reason))
    field("From", f"{request.sender_name or request.sender} in {request.channel}/{request.conversation}")
    field("Agent", f"{request.agent}, project {request.project}")
    field("Text", request.text)
    if request.reply:
        field("Reply", request.reply)
    if (used := request.usage).input_tokens or used.output_tokens:
        field("Usage", f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out, ${used.cost:.4f}")
    click.echo()
    for event in request.events:
        click.echo(
            click.style(local_time(event.at), dim=True) + "  " + " ".join(printable(event.summary).split())
        )
    click.echo()
    if request.awaiting and request.awaiting.arguments:
        field("Action", f"{request.awaiting.label} {spelled_out(request.awaiting.arguments)}")
    field(
        "Next", request.next + (f" That is at {local_time(due)}." if (due := request.next_attempt_at) else "")
    )
    if request.actions:
        commands = (COMMANDS.get(action, f"{action} {{}}").format(request.id) for action in request.actions)
        field("You can", "\n".join(f"replyq requests {command}" for command in commands))


@requests.command()
@click.argument("request_ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every failed request. A filter implies it.")
@filter_options
@json_option
@configured
def retry(
    settings: "Settings", request_ids: tuple[str, ...], every: bool, as_json: bool, **wanted: Any
) -> None:
    """Give requests one more attempt: by id, or all failed ones that match."""
    import asyncio

    from core.flow import controls
    from core.flow.operating import Operator
    from core.store.requests import Filter

    if bool(request_ids) == (every or any(wanted.values())):
        raise click.ClickException("give either request ids, or --all or a filter such as --since 2h")
    for request_id in request_ids:
        _act(settings, request_id, controls.retry, as_json)
    if request_ids:
        return
    with intake_of(settings) as intake:
        retried, refused = asyncio.run(Operator(intake, OPERATOR).retry_all(Filter(**wanted)))
    if as_json:
        print_json({"retried": retried, "refused": refused})
    else:
        click.echo(f"Retried {retried}." + f" Refused {refused}: `requests show` says why." * bool(refused))


@requests.command()
@id_argument
@json_option
@configured
def stop(settings: "Settings", request_id: str, as_json: bool) -> None:
    """Stop a request. A write that is in flight finishes first."""
    from core.flow import controls

    _act(settings, request_id, controls.stop, as_json)


@requests.command()
@id_argument
@click.argument("outcome", type=click.Choice(["done", "redo", "drop"]))
@ticket_option
@json_option
@configured
def resolve(settings: "Settings", request_id: str, outcome: Any, ticket: str | None, as_json: bool) -> None:
    """Settle a hold: its action happened (done), did not (redo), or leave it (drop)."""
    from core.flow import controls

    _act(settings, request_id, partial(controls.resolve, outcome=outcome), as_json, ticket)


def _decision(name: str, approved: bool) -> None:
    @requests.command(name, help=f"{name.title()} the action that a request asks about.")
    @id_argument
    @ticket_option
    @json_option
    @configured
    def decide(settings: "Settings", request_id: str, ticket: str | None, as_json: bool) -> None:
        from core.flow import controls

        _act(settings, request_id, partial(controls.approve, approved=approved), as_json, ticket)


_decision("approve", True)
_decision("deny", False)


@requests.command()
@id_argument
@click.argument("text")
@ticket_option
@json_option
@configured
def answer(settings: "Settings", request_id: str, text: str, ticket: str | None, as_json: bool) -> None:
    """Answer a request's open question."""
    from core.flow import controls

    _act(settings, request_id, partial(controls.answer, text=text), as_json, ticket)


@requests.command()
@id_argument
@json_option
@configured
def resend(settings: "Settings", request_id: str, as_json: bool) -> None:
    """Send an undelivered reply again, without running the agent."""
    from core.flow import controls

    _act(settings, request_id, controls.resend, as_json)


def _act(
    settings: "Settings", request_id: str, control: "Control", as_json: bool, ticket: str | None = None
) -> None:
    import asyncio

    from core.flow.operating import Operator
    from replyq import views

    with intake_of(settings) as intake:
        request = views.detail(asyncio.run(Operator(intake, OPERATOR).act(request_id, control, ticket)))
    if as_json:
        print_json(request)
    else:
        click.echo(f"{request.id} is {request.state}. {request.next}")
