"""Puts the gateway together, and serves it."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import JSONResponse

from config.errors import ReplyqError
from config.settings import ServerSettings
from core.errors import NotFound
from core.flow.intake import Intake, in_time
from core.flow.receiving import Receiver
from core.heap import settle_heap
from core.store import registry
from replyq import console
from replyq.gateway import api, lessons, metrics, schedules
from replyq.gateway.errors import handle_errors, problems
from replyq.gateway.heads import BoundedHeads
from replyq.gateway.services import Gateway, Services


def make_gateway(intake: Intake) -> FastAPI:
    services = Services(intake)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        receivers = [
            asyncio.create_task(Receiver(intake, *channel).run()) for channel in services.channels.items()
        ]
        yield
        for receiver in receivers:
            receiver.cancel()
        await asyncio.gather(*receivers, return_exceptions=True)
        await services.channels.close()
        await asyncio.to_thread(intake.close)

    async def webhook(request: Request) -> JSONResponse:
        name = request.path_params["channel"]
        if (channel := services.channels.get(name)) is None:
            raise NotFound("there is no such channel")
        call = await channel.read_webhook(request.headers, await request.body())
        await intake.receive(name, call.events)
        return JSONResponse(call.response)

    # The interactive pages of the API would load scripts from outside.
    app = FastAPI(title="replyq", version=version("replyq"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.services = services
    handle_errors(app)
    # Plain routes, and the first: this is the busiest path, and each platform has its own body.
    app.add_route("/hooks/{channel}", webhook, ["POST"])
    app.add_route("/hooks/{channel}/{transaction:path}", webhook, ["PUT"])
    app.add_api_route("/healthz", healthz)
    app.add_api_route("/readyz", readyz, responses=problems(503))
    for routes in (api, lessons, schedules, metrics):
        app.include_router(routes.router)
    console.mount(app)
    return app


async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


async def readyz(gateway: Gateway) -> dict[str, str]:
    """It can accept messages. That takes the store, and not the broker."""
    async with in_time():
        await gateway.database.aread(registry.revision)
    return {"status": "ok"}


def bind(server: ServerSettings) -> socket.socket:
    """Takes the port without listening yet, so that a busy one is reported before anything has started."""
    listener = socket.socket(
        socket.AF_INET6 if ":" in server.host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((server.host, server.port))
    except OSError as error:
        raise ReplyqError(
            f"cannot listen on {server.host}:{server.port}: {error.strerror}; change server.port or server.host"
        ) from None
    return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        http=BoundedHeads,
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=3,
        timeout_keep_alive=75,
    )
    # uvicorn raises the signal again once it has stopped, but a worker in this process still has to.
    handlers = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGINT, signal.SIGTERM)}
    settle_heap()
    uvicorn.Server(config).run([listener])
    signal.signal(signal.SIGINT, handlers[signal.SIGINT])
