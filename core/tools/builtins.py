"""replyq's own tools. A new one is a function here, and its name in `ModelSettings.builtins`."""

import codecs
from collections.abc import Callable
from typing import Any

from core.agents.protocol import Action, Json, Question, Turn
from core.tools.table import Output, Prepare, Tool, Work

PAGE_BYTES = 16_000

BUILTINS: dict[str, Tool] = {}


def builtin(properties: Json, required: list[str], **traits: Any) -> Callable[[Prepare], Prepare]:
    """Enters a function in the table; its docstring is what the model reads."""

    def enter(prepare: Prepare) -> Prepare:
        schema = {"type": "object", "properties": properties, "required": required}
        description = " ".join((prepare.__doc__ or "").split())
        BUILTINS[prepare.__name__] = Tool(prepare.__name__, description, schema, prepare, **traits)
        return prepare

    return enter


@builtin({"question": {"type": "string", "minLength": 1}}, ["question"], asks=True)
async def ask_person(turn: Turn, step: str, arguments: Json) -> Work:
    """Asks the person a question and waits for the answer. Use it only when you cannot go on without one."""
    answer = await turn.ask(f"{step}.question", Question(arguments["question"]))

    async def work() -> Output:
        return Output(answer.text if answer.approved or answer.text else "The person declined to answer.")

    return work


@builtin({"id": {"type": "string"}, "offset": {"type": "integer", "minimum": 0, "maximum": 10**9}}, ["id"])
async def read_output(turn: Turn, step: str, arguments: Json) -> Work:
    """Reads a stored tool output, a page at a time. Take the id and the offset from the note in a result."""
    output_id, offset = arguments["id"], int(arguments.get("offset", 0))

    async def work() -> Output:
        data = await turn.read_output(output_id, offset, PAGE_BYTES + 1)
        if data is None:
            return Output("This conversation has no stored output with that id.", "unknown_output")
        more = len(data) > PAGE_BYTES
        text, used = codecs.utf_8_decode(data[:PAGE_BYTES], "replace", not more)
        return Output(f"{text}\n[{how_to_read(output_id, offset + used) if more else 'This is the end.'}]")

    return work


@builtin(
    {
        "action": {"enum": ["add", "list", "cancel"]},
        "text": {"type": "string", "description": "What you will be told then, like: Remind me to call Bo."},
        "in_seconds": {"type": "integer", "minimum": 0, "maximum": 10**9},
        "at": {"type": "string", "description": "A local time, like 2027-01-31T09:00."},
        "cron": {"type": "string", "description": "To repeat: five fields, like 30 9 * * MON."},
        "timezone": {"type": "string", "description": "The person's, like Europe/Berlin."},
        "id": {"type": "string", "description": "To cancel."},
    },
    ["action"],
    effect="idempotent",
    asks=True,
)
async def schedule(turn: Turn, step: str, arguments: Json) -> Work:
    """Adds, lists or cancels this person's reminders and other messages for later. When one is due you get its
    text, and your answer goes to this chat. To add one, give text and one of in_seconds, at and cron. Every
    result tells today's date and time, so list first if you need them."""
    # One that repeats goes on spending until it is cancelled, so a text that a tool fetched must not start one.
    endless = arguments["action"] == "add" and (arguments.get("cron") or turn.scheduled)
    question = Question(action=Action("schedule", "idempotent", "tool", arguments))
    approved = not endless or (await turn.ask(f"{step}.approval", question)).approved

    async def work() -> Output:
        if not approved:
            return Output("Nothing was scheduled: the person denied it.", "denied")
        result = await turn.schedule(step, arguments)
        return Output(result["text"], result.get("error"))

    return work


def how_to_read(output_id: str, offset: int) -> str:
    return f'Read on with read_output(id="{output_id}", offset={offset}).'
