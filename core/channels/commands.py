"""Commands on platforms whose clients keep the leading slash for themselves."""

import re

WORDS = "help|status|stop|retry|new|usage|approve|deny|done|redo|drop"
_COMMAND = re.compile(rf"[!/]({WORDS})(?!\S)", re.IGNORECASE)


def is_command(text: str) -> bool:
    return bool(_COMMAND.match(text))


def as_command(text: str) -> str:
    """Turns "!stop" into "/stop", and leaves "!important" alone."""
    return "/" + text[1:] if is_command(text) else text
