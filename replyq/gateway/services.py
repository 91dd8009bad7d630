"""What the routes of one gateway share."""

import asyncio
import contextlib
import hmac
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from config.loading import api_token
from core.channels import Channels
from core.errors import StoreDown
from core.flow.intake import Intake
from core.rules.states import IN_LINE
from core.store import requests

POLL_SECONDS = 0.025


class Services:
    def __init__(self, intake: Intake) -> None:
        self.intake = intake
        self.settings = intake.settings
        self.database = intake.database
        self.channels = Channels(self.settings)
        self._token = api_token(self.settings).encode()
        self._waiters: dict[asyncio.Future[None], str] = {}
        self._poller: asyncio.Task[None] | None = None

    def is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self._token)

    async def out_of_line(self, request_id: str, seconds: float) -> None:
        """Waits until a request has ended or needs a person. One query serves everyone who waits."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiters[waiter] = request_id
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            await asyncio.wait([waiter], timeout=seconds)
        finally:
            del self._waiters[waiter]

    async def _poll(self) -> None:
        while waiters := dict(self._waiters):
            with contextlib.suppress(StoreDown):
                states = await self.database.aread(requests.states, list(waiters.values()))
                for waiter, request_id in waiters.items():
                    if states.get(request_id) not in IN_LINE and not waiter.done():
                        waiter.set_result(None)
            await asyncio.sleep(POLL_SECONDS)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Gateway = Annotated[Services, Depends(_services)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def require_token(gateway: Gateway, bearer: Bearer) -> None:
    if bearer is None or not gateway.is_token(bearer.credentials):
        raise HTTPException(
            401, "send the API token as `Authorization: Bearer ...`", {"WWW-Authenticate": "Bearer"}
        )
