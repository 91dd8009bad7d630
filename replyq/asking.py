"""One message through a worker of this process's own, which touches no other conversation."""

import asyncio
import contextlib
import secrets
import sys
from functools import partial

import click

from config.logs import configure_logs
from config.settings import ASK_CHANNEL, Settings
from core.channels.protocol import Message
from core.errors import Refused
from core.flow import controls
from core.flow.controls import Control
from core.flow.intake import Intake
from core.flow.operating import Operator
from core.flow.vetting import LONGEST_NAME
from core.rules.states import IN_LINE
from core.store import requests
from core.store.migrations import open_store
from core.store.records import Awaiting, Conversation
from core.store.requests import Found
from core.text import storable
from replyq import views
from replyq.cli.common import print_json, printable
from replyq.timeline import describe
from tasks.roles import embedded

POLL_SECONDS = 0.02
SENDER = "terminal"


def ask_once(settings: Settings, text: str, agent: str | None, chat: str | None, as_json: bool) -> None:
    if settings.log.level == "info":
        configure_logs(settings.log.model_copy(update={"level": "warning"}))
    # A server's broker is left alone: its workers may have other agents, and would hand this one their work.
    settings = settings.model_copy(update={"broker_url": None, "channels": {}})
    message = Message(
        chat=(chat or secrets.token_hex(4))[:LONGEST_NAME], id=secrets.token_hex(12), sender=SENDER, text=text
    )
    database = open_store(settings, migrate=True)
    with embedded(settings, database, only=Conversation.of(ASK_CHANNEL, storable(message.chat)).id) as runtime:
        intake = Intake(settings, database, runtime.worker.bell)
        found = asyncio.run(_follow(intake, message, agent))
        intake.close()
    request = found.request
    if as_json:
        print_json(views.detail(found))
    elif request.reply is not None:
        click.echo(printable(request.reply) if sys.stdout.isatty() else request.reply)
    if request.reply is None:
        cause = next(
            (describe(entry) for entry in reversed(found.journal) if entry.kind == "failure"), request.reason
        )
        raise click.ClickException(
            printable(f"the request is {request.state}. {cause}. See `replyq requests show {request.id}`")
        )


async def _follow(intake: Intake, message: Message, agent: str | None) -> Found:
    request_id = await intake.submit(ASK_CHANNEL, message, agent=agent)
    operator, shown = Operator(intake, SENDER), 0
    try:
        while True:
            found = await intake.database.aread(requests.get, request_id)
            request = found.request
            if request.state == "waiting" and request.attempts > shown:
                shown = request.attempts
                story = (
                    describe(entry) for entry in found.journal[-4:] if entry.kind in ("failure", "waiting")
                )
                click.secho(printable(". ".join(story)) + ". Ctrl-C stops it.", err=True, fg="yellow")
            if request.state == "asking" and request.awaiting and sys.stdin.isatty():
                with contextlib.suppress(Refused):
                    await operator.act(request_id, _consult(request.awaiting), request.awaiting["ticket"])
            elif request.state not in IN_LINE:
                return found
            await asyncio.sleep(POLL_SECONDS)
    except (asyncio.CancelledError, click.Abort):
        with contextlib.suppress(Refused):
            await operator.act(request_id, controls.stop)
        raise


def _consult(awaiting: Awaiting) -> Control:
    click.echo(printable(awaiting["text"]), err=True)
    if awaiting["kind"] == "approval":
        return partial(controls.approve, approved=click.confirm("Approve?", err=True))
    return partial(controls.answer, text=storable(click.prompt("Your answer", err=True)))
