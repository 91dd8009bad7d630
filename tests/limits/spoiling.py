"""A platform's own events, and ways to spoil one field of them."""

import hashlib
import json

from tests.fakes.platform import File, Posted, Said, on_loop

ABSENT = object()
# An index can take a long text if it compresses well.
INCOMPRESSIBLE = hashlib.shake_128().hexdigest(5000)
JUNK = (
    ABSENT, None, True, 0, -1, 1.5, 10**30, 10**400, float("nan"), float("inf"),
    "", " ", "0", "\x00", "a\ud800", "../..", "9" * 5000, INCOMPRESSIBLE, "{}", "[[1]]",
    [], [None], [[]], [{}], {}, {"id": {}},
)  # fmt: skip


@on_loop
def samples(platform):
    """A message, one in a thread with a quote and files, an edit, a delete and a press. All are new."""
    person, group = platform.person(), platform.group()

    def said(chat, text, **details):
        message = Said(chat, person, text, group=chat == group, **details)
        message.id = platform.message_id(next(platform.numbers))
        platform.said[chat, message.id] = message
        return message

    posted = Posted(group, "May I?", id=platform.message_id(next(platform.numbers)))
    command = "/approve 0123456789abcdef0123-1"
    data = json.dumps({"command": command}) if platform.kind == "feishu" else command
    events = platform.press_events(person, posted, data) if platform.has_buttons else []
    if platform.kind == "discord":  # only presses come by webhook
        return events
    file = platform.files["file"] = File("a.txt", "text/plain", b"rent is due", "file")
    plain = said(platform.direct(person), "hello")
    rich = said(group, "look", mention=True, thread=platform.new_thread(group), quote=plain, files=(file,))
    events += [
        *platform.message_events(plain),
        *platform.message_events(rich),
        *platform.edit_events(plain, True),
    ]
    return events + (platform.delete_events(plain) if platform.reports_deletes else [])


def places(value):
    """The path to each value inside, and to the whole."""
    yield ()
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in inner:
        yield from ((key, *rest) for rest in places(item))


def spoiled(value, place, junk):
    if not place:
        return None if junk is ABSENT else junk
    copy, (key, *rest) = value.copy(), place
    if junk is ABSENT and not rest:
        del copy[key]
    else:
        copy[key] = spoiled(value[key], rest, junk)
    return copy
