"""A person's text, from Slack's markup to Markdown and commands."""

import re

from core.channels.commands import as_command, is_command

# "@bot help me write this" is a request, so a command's word must stand alone or be followed by an id.
_WORD_AND_ID = re.compile(r"[a-z]+( +(?=[\w-]*\d)[\w-]+)?", re.IGNORECASE | re.ASCII)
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
    # A command that is copied from a notice keeps its backticks.
    typed = f"!{text}" if mentioned and _WORD_AND_ID.fullmatch(text) else text.strip("`")
    return as_command(typed) if is_command(typed) else text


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
