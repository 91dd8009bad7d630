"""In by a one-time link or the API token, and out again."""

import re

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from core.errors import StoreDown
from core.flow.intake import in_time
from replyq.console.access import SESSION_SECONDS
from replyq.console.visits import HEADERS, Visit, action

_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


async def sign_in(request: Request) -> Response:
    visit = Visit(request)
    database, error = visit.gateway.database, None
    try:
        async with in_time():
            if request.method == "POST":
                await visit.read_form()
                if visit.gateway.is_token(visit["token"].strip()):
                    return _enter(visit, await database.awrite(visit.keys.open_session))
                error = "That is not the API token."
            elif await visit.is_signed_in():
                return _enter(visit)
            elif request.method == "GET" and (code := visit["code"]):
                if visit.keys.is_link(code) and (session := await database.awrite(visit.keys.use_link, code)):
                    return _enter(visit, session)
                error = "This link has been used, or has expired. Sign in with the API token."
    except StoreDown:
        return visit.render("down.html", {}, 503)
    return visit.render("sign_in.html", {"error": error}, 403 if error else 200)


def _enter(visit: Visit, session: str | None = None) -> Response:
    response = RedirectResponse(visit["next"] if _OWN_PAGE.fullmatch(visit["next"]) else "/", 303, HEADERS)
    if session:
        secure = "https" in (visit.request.url.scheme, visit.request.headers.get("x-forwarded-proto"))
        response.set_cookie(
            visit.cookie, session, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax"
        )
    return response


async def sign_out(visit: Visit) -> str:
    await visit.gateway.database.awrite(visit.keys.close_session, visit.session)
    return "Signed out."


ROUTES = [Route("/sign-in", sign_in, methods=["GET", "POST"]), action("/sign-out", sign_out)]
