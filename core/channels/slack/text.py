"""A person's text, from Slack's markup to Markdown and commands."""

import re

COMMANDS = ("help", "status", "stop", "retry", "new", "usage", "approve", "deny", "done", "redo", "drop")

_WORD = "|".join(COMMANDS)
# A command that is copied from a notice keeps its backticks.
_BANG_COMMAND = re.compile(rf"`?!({_WORD})(\s[^`]*)?`?", re.IGNORECASE | re.ASCII)
# "@bot help me write this" is a request, so the word must stand alone or be followed by an id.
_WORD_COMMAND = re.compile(rf"({_WORD})( +(?=[\w-]*\d)[\w-]+)?", re.IGNORECASE | re.ASCII)
_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def mentions(markup: str, user: str) -> bool:
    return bool(user) and (f"<@{user}>" in markup or f"<@{user}|" in markup)


def readable(markup: str) -> str:
    return _TOKEN.sub(_token, markup).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def message_text(markup: str, bot: str) -> str:
    """The text without the mention of the bot, and with a command in its "/stop" form."""
    if mentioned := mentions(markup, bot):
        markup = re.sub(rf"<@{re.escape(bot)}(\|[^<>]*)?>[:,]? ?", "", markup)
    text = readable(markup).strip()
    if command := _BANG_COMMAND.fullmatch(text) or (mentioned and _WORD_COMMAND.fullmatch(text)):
        return f"/{command[1].lower()}{command[2] or ''}"
    return text


def is_bang_command(markup: str) -> bool:
    return bool(_BANG_COMMAND.fullmatch(markup.strip()))


def _token(token: re.Match[str]) -> str:
    target, label = token.groups()
    if target[0] in "@#":
        return target[0] + (label or target[1:])
    if target[0] == "!":
        return label or "@" + target[1:]
    # Slack turns a typed address into a link whose label is what was typed.
    if label and target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return f"[{label}]({target})" if label else target
