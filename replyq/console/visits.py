"""What every page and every action goes through: the session, the CSRF check, errors and safe headers."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from config.errors import ReplyqError
from config.settings import Settings
from core.errors import NotFound, StoreDown
from core.flow.intake import in_time
from core.flow.operating import Operator
from core.store import overview
from core.store.database import Connection
from core.store.overview import Pulse
from core.text import storable
from replyq.console.access import Keys
from replyq.console.rendering import templates
from replyq.gateway.errors import problem
from replyq.gateway.services import Services

OPERATOR = "an operator (console)"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

Context = dict[str, Any]


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.gateway: Services = request.app.state.services
        self.settings: Settings = self.gateway.settings
        self.keys = Keys(self.settings)
        # A cookie goes to every port of a host, and two installations may share one.
        self.cookie = f"replyq_{request.url.port or ''}".rstrip("_")
        self.session = request.cookies.get(self.cookie, "")
        self.fields = request.query_params

    def __getitem__(self, name: str) -> str:
        """A part of the path, or else a field of the query or the form. Empty if there is none."""
        return storable(self.request.path_params.get(name) or self.fields.get(name, ""))

    @property
    def operator(self) -> Operator:
        return Operator(self.gateway.intake, OPERATOR)

    async def read_form(self) -> None:
        self.fields = QueryParams(await self.request.body())

    async def is_signed_in(self) -> bool:
        async with in_time():
            return bool(self.session) and await self.gateway.database.aread(self.keys.is_open, self.session)

    def link(self, **changes: object) -> str:
        """This page's address, with other fields."""
        fields = {name: value for name, value in {**self.fields, **changes}.items() if value}
        return f"{self.request.url.path}?{urlencode(fields)}".rstrip("?")

    def render(self, template: str, context: Context, status: int = 200) -> Response:
        html = templates.get_template(template).render(context, visit=self, csrf=self.keys.csrf(self.session))
        return HTMLResponse(html, status, HEADERS)


@dataclass(frozen=True)
class Look:
    """What a page is drawn from."""

    visit: Visit
    connection: Connection
    pulse: Pulse
    strangers: int  # who wait to be let in


def page(path: str, template: str, gather: Callable[[Look], Context]) -> Route:
    """`gather` runs in a thread that is not one of the store's own, so a slow page delays no message."""

    def draw(visit: Visit) -> Response:
        with visit.gateway.database.connect() as connection:
            look = Look(visit, connection, overview.pulse(connection), overview.strangers(connection))
            frame = {"pulse": look.pulse, "now": look.pulse.now, "strangers": look.strangers}
            try:
                name, context, status = template, gather(look), 200
            except NotFound as error:
                name, context, status = "missing.html", {"error": str(error)}, 404
        return visit.render(name, frame | context, status)

    async def endpoint(request: Request) -> Response:
        visit = Visit(request)
        try:
            if not await visit.is_signed_in():
                wanted = {} if visit.link() == "/" else {"next": visit.link()}
                return RedirectResponse(f"/sign-in?{urlencode(wanted)}".rstrip("?"), 303, HEADERS)
            async with in_time():
                return await asyncio.to_thread(draw, visit)
        except StoreDown:
            return visit.render("down.html", {}, 503)

    return Route(path, endpoint)


def action(path: str, act: Callable[[Visit], Awaitable[str]]) -> Route:
    """`act` returns a sentence for the operator. That, or an error's, is sent as `{"detail": ...}`."""

    async def endpoint(request: Request) -> Response:
        visit = Visit(request)
        await visit.read_form()
        if not await visit.is_signed_in():
            return problem(401, "your session has ended; sign in again")
        if not hmac.compare_digest(visit["csrf"].encode(), visit.keys.csrf(visit.session).encode()):
            return problem(403, "this form is not from your session; reload the page")
        return problem(200, await act(visit))

    return Route(path, endpoint, methods=["POST"])


def required(visit: Visit, name: str) -> str:
    if not visit[name].strip():
        raise ReplyqError(f"the {name} is empty")
    return visit[name].replace("\r\n", "\n")
