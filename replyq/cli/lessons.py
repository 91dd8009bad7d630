"""`replyq lessons`: what has been learnt, from what evidence, and an operator's say in it."""

import gc
from collections.abc import Sequence
from typing import TYPE_CHECKING, BinaryIO

import click

from config.errors import ReplyqError
from replyq.cli.common import configured, json_option, local_time, print_json, print_table, printable
from replyq.cli.requests import OPERATOR

if TYPE_CHECKING:
    from config.settings import Settings
    from core.flow.memory import Health, Memory
    from core.rules.lessons.evaluator import Action, Event, Lesson, Status

LARGEST_IMPORT = 200_000_000
STATUSES = ("candidate", "probationary", "verified", "enforced", "expired", "rejected", "deprecated")

lesson_argument = click.argument("lesson_id", metavar="ID")
note_option = click.option("--note", help="Why; kept with the event.")


def _memory(settings: "Settings") -> "Memory":
    from core.flow.memory import Memory
    from core.store.migrations import open_store

    return Memory(settings, open_store(settings))


@click.group()
def lessons() -> None:
    """What runs have taught, and what agents are told."""


@lessons.command("import")
@click.argument("file", type=click.File("rb"))
@json_option
@configured
def import_events(settings: "Settings", file: BinaryIO, as_json: bool) -> None:
    """Add events from JSON Lines or a JSON array: all of them, or none. Known ones are passed over."""
    from core.rules.lessons.incoming import parse

    if len(content := file.read(LARGEST_IMPORT + 1)) > LARGEST_IMPORT:
        raise ReplyqError(f"{file.name}: it is over {LARGEST_IMPORT:,} bytes; import it in parts")
    gc.disable()  # it would walk the growing heap of events again and again, for a quarter of the time
    try:
        events = parse(content)
    except ReplyqError as error:
        raise ReplyqError(printable(f"{file.name}: {error}; nothing was imported")) from None
    added = _memory(settings).add(events)
    if as_json:
        print_json({"added": added, "known": len(events) - added})
    else:
        click.echo(f"Events added: {added}. Already known: {len(events) - added}.")


@lessons.command("list")
@click.option("--project")
@click.option("--status", type=click.Choice(STATUSES))
@click.option("--limit", type=click.IntRange(1, 10**9), help="At most this many.")
@json_option
@configured
def list_lessons(
    settings: "Settings", project: str | None, status: "Status | None", limit: int | None, as_json: bool
) -> None:
    """List lessons, newest first."""
    from replyq.memory_views import LessonView

    found = _memory(settings).listing(project, status, limit)
    if as_json:
        print_json([LessonView.of(lesson) for lesson in found])
    else:
        _print_lessons(found, "No lessons. A failed tool call opens one, and so does `replyq lessons import`.")


@lessons.command()
@click.argument("text")
@click.option("--project", default="default", show_default=True)
@json_option
@configured
def search(settings: "Settings", text: str, project: str, as_json: bool) -> None:
    """Show what a run with tools would be told for this message."""
    from replyq.memory_views import retrieval

    memory = _memory(settings)
    memory.catch_up()
    found = memory.retrieve(project, text)
    if as_json:
        print_json(retrieval(found))
    elif found.status == "AVAILABLE":
        _print_lessons(found.lessons, "AVAILABLE: but no lesson bears on this text.")
    else:
        click.echo(printable(f"{found.status}: {found.detail or 'this project has no lesson to retrieve'}"))
    if found.status == "UNAVAILABLE":
        raise SystemExit(1)


@lessons.command()
@json_option
@configured
def status(settings: "Settings", as_json: bool) -> None:
    """Audit the lessons: UNINITIALIZED, EMPTY, AVAILABLE or UNAVAILABLE."""
    _print_health(_memory(settings).health(), as_json)


@lessons.command()
@json_option
@configured
def rebuild(settings: "Settings", as_json: bool) -> None:
    """Make the lessons again from their events."""
    _print_health(_memory(settings).rebuild(), as_json)


@lessons.command()
@lesson_argument
@json_option
@configured
def show(settings: "Settings", lesson_id: str, as_json: bool) -> None:
    """Show a lesson with its evidence."""
    _print_lesson(*_memory(settings).inspect(lesson_id), as_json)


@lessons.command()
@lesson_argument
@click.argument("text")
@note_option
@json_option
@configured
def reword(settings: "Settings", lesson_id: str, text: str, note: str | None, as_json: bool) -> None:
    """Change what agents are told."""
    _print_lesson(*_memory(settings).act(lesson_id, "reword", OPERATOR, rule=text, note=note), as_json)


@lessons.command()
@lesson_argument
@note_option
@json_option
@configured
def export(settings: "Settings", lesson_id: str, note: str | None, as_json: bool) -> None:
    """Print a lesson and all its events as JSON, which `import` reads."""
    _print_lesson(*_memory(settings).act(lesson_id, "export", OPERATOR, note=note), as_json=True)


def _add_move(action: "Action", summary: str) -> None:
    @lessons.command(action, help=summary)
    @lesson_argument
    @note_option
    @json_option
    @configured
    def move(settings: "Settings", lesson_id: str, note: str | None, as_json: bool) -> None:
        _print_lesson(*_memory(settings).act(lesson_id, action, OPERATOR, note=note), as_json)


_add_move("enforce", "Have a lesson told even where it shares no word with the message.")
_add_move("probation", "Withdraw a lesson until new evidence verifies it, or it expires.")
_add_move("reject", "Withdraw a lesson because it is wrong.")
_add_move("deprecate", "Withdraw a lesson because it no longer applies.")


def _print_lessons(found: Sequence["Lesson"], empty: str) -> None:
    rows = (
        (one.id, one.status, one.project, one.failure_runs, one.unassisted_successes, one.rule) for one in found
    )
    print_table(("id", "status", "project", "failed runs", "successes", "rule"), rows, empty=empty)


def _print_health(health: "Health", as_json: bool) -> None:
    if as_json:
        print_json(health)
        return
    click.echo(printable(f"{health.status}: {health.detail}"))
    if health.events:
        counts = "".join(f"; {count} {name}" for name, count in sorted(health.lessons.items()))
        click.echo(f"{health.events} events{counts}. Evaluator: {health.evaluator}")
    if health.status == "UNAVAILABLE":
        raise SystemExit(1)


def _print_lesson(lesson: "Lesson", events: Sequence["Event"], as_json: bool) -> None:
    from core.text import to_json
    from replyq.memory_views import lesson_detail

    if as_json:
        print_json(lesson_detail(lesson, events))
        return
    click.secho(printable(f"{lesson.id}: {lesson.status}, in the project {lesson.project}"), bold=True)
    click.echo(printable(f"{lesson.rule}\n"))
    moves = {move["event_id"]: f"{move['status']} ({move['reason']})" for move in lesson.transitions}
    said_above = ("project", "fingerprint", "actual_rule")
    rows = (
        (
            *(local_time(event.at), event.type, event.run_id, moves.get(event.id)),
            to_json({name: value for name, value in event.data.items() if name not in said_above}),
        )
        for event in events
    )
    print_table(("time", "event", "run", "made it", "evidence"), rows)


COMMANDS: list[click.Command] = [lessons]
