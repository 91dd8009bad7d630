"""How each kind of error is answered. Every body is `{"detail": "one sentence"}`."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from config.errors import ReplyqError
from core.channels.protocol import ChannelError, Malformed, Unverified
from core.errors import Forbidden, NotFound, OverLimit, Refused, StoreDown
from core.text import storable

LARGEST_BODY = 1_000_000
STATUSES = (
    (Unverified, 401),
    (Malformed, 400),
    (Forbidden, 403),
    (NotFound, 404),
    (Refused, 409),
    (OverLimit, 429),
    (ChannelError, 503),
)


class Problem(BaseModel):
    detail: str


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For the OpenAPI description."""
    return {
        status: {"content": {"application/json": {"schema": Problem.model_json_schema()}}}
        for status in statuses
    }


def problem(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": storable(detail)}, status, {"Retry-After": "1"} if status == 503 else None)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(ReplyqError)
    async def known(request: Request, error: ReplyqError) -> JSONResponse:
        if isinstance(error, StoreDown):  # its message names the database, and a webhook's caller is a stranger
            return problem(503, "the store is not available; try again")
        return problem(next((status for kind, status in STATUSES if isinstance(error, kind)), 422), str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        found = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()[:5])
        return problem(422, "; ".join(found))

    app.add_middleware(BodyLimit)


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > LARGEST_BODY:
                raise HTTPException(413, f"the body is over {LARGEST_BODY:,} bytes")
            return message

        await self._app(scope, counted, send)
