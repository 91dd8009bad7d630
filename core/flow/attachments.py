"""Downloads a file once, keeps it in the store for any worker, and puts it in a form that an agent can take."""

import asyncio
import subprocess
import sys
from functools import partial

import filetype

from core.agents.protocol import Action, Image, Json, Prompt
from core.channels.protocol import Channel, ChannelError, FileRef, RateLimited, Rejected, TooLarge
from core.errors import Failure
from core.flow import pdf, telling
from core.flow.turn import RecordedTurn
from core.processes import child
from core.rules.notices import Voice, code
from core.text import digest, storable

IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")

_pdf_readers = asyncio.Semaphore(2)


class Unreadable(Exception):
    """Its argument names the line of wording that says why."""


async def read(turn: RecordedTurn, channel: Channel, stored: Json) -> Prompt:
    file = FileRef(**stored)
    name = f"file:{digest(file.ref)}"
    kept = await turn.step(name, Action("download"), partial(_fetch, turn, channel, file, name))
    assert isinstance(kept, dict)
    if "unreadable" in kept:
        return Prompt(f"[The attachment {file.name!r} could not be read; the person has been told.]")
    data = await turn.read_output(kept["id"], 0, kept["size"]) or b""
    if kept["type"] in IMAGE_TYPES:
        return Prompt(f"[Image: {file.name}]", (Image(kept["type"], data),))
    return Prompt(f"[Document: {file.name}]\n{data.decode()}\n[End of {file.name}]")


async def _fetch(turn: RecordedTurn, channel: Channel, file: FileRef, name: str) -> Json:
    settings = turn.attempt.settings
    try:
        media_type, data = await _digestible(await _download(channel, file, settings.limits.file_bytes))
    except Unreadable as why:
        voice = Voice(settings, turn.attempt.run.conversation.channel)
        notice = voice("unreadable_file", name=code(file.name or "?"), why=voice(str(why)))
        turn.attempt.save_later(partial(telling.tell, text=notice))
        return {"unreadable": str(why)}
    return {"id": await turn.keep_output(name, data), "size": len(data), "type": media_type}


async def _download(channel: Channel, file: FileRef, limit: int) -> bytes:
    if file.media_type.startswith(("audio/", "video/")):
        raise Unreadable("file_unsupported")
    if (file.size or 0) > limit:
        raise Unreadable("file_too_large")
    try:
        return await channel.download(file, limit)
    except Rejected as error:
        raise Unreadable("file_too_large" if isinstance(error, TooLarge) else "file_refused") from None
    except ChannelError as error:
        wait = error.retry_after if isinstance(error, RateLimited) else None
        raise Failure("download_failed", str(error), retry_after=wait) from None


async def _digestible(data: bytes) -> tuple[str, bytes]:
    """An image as it is, or a document's text. The type comes from the bytes: platforms often guess it."""
    media_type = filetype.guess_mime(data)
    if media_type in IMAGE_TYPES:
        return media_type, data
    try:
        text = (await _pdf_text(data) if media_type == "application/pdf" else data).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Unreadable("file_unsupported") from None
    if not text.strip():
        raise Unreadable("file_damaged")
    if len(text) > pdf.LONGEST_TEXT:
        text = f"{text[: pdf.LONGEST_TEXT]}\n[Cut here: the rest of the document is over the limit.]"
    return "text/plain", storable(text).encode()


async def _pdf_text(data: bytes) -> bytes:
    """Empty if it cannot be read."""
    async with _pdf_readers, child([sys.executable, "-P", pdf.__file__], stderr=subprocess.DEVNULL) as reader:
        return (await reader.communicate(data))[0]
