"""The operator's console: pages drawn on the server, kept fresh by a little JavaScript."""

import asyncio
from importlib import import_module

from fastapi import FastAPI
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from replyq.console.access import sign_in_link

__all__ = ["mount", "sign_in_link"]


def mount(app: FastAPI) -> None:
    """The console gets the paths that no other route has. Nothing of it is loaded until one is asked for."""
    not_found = app.router.default
    router: Router | None = None

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal router
        if router is None:
            routes = await asyncio.to_thread(import_module, "replyq.console.routes")
            router = Router(routes.ROUTES, default=not_found)
        await router(scope, receive, send)

    app.router.default = serve
