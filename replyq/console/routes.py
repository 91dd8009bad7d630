"""Every address of the console."""

from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from replyq.console import signing_in
from replyq.console.pages import (
    chat,
    lessons,
    needs_you,
    overview,
    pairing,
    requests,
    retention,
    schedules,
    spend,
)
from replyq.console.rendering import STATIC

_PARTS = (signing_in, overview, needs_you, requests, chat, spend, pairing, schedules, lessons, retention)

ROUTES = [*(route for part in _PARTS for route in part.ROUTES), Mount("/static", StaticFiles(directory=STATIC))]
