"""An operator's controls by request id, for the API, the command line and the console."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap

from core.errors import NotFound, Refused
from core.flow import controls
from core.flow.controls import Control
from core.flow.intake import Intake
from core.store import requests
from core.store.ledger import Ledger
from core.store.requests import Filter, Found

PAGE = 500


class Operator:
    """`name` is who the timeline says acted."""

    def __init__(self, intake: Intake, name: str) -> None:
        self._intake = intake
        self._name = name

    async def act(self, request_id: str, control: Control, ticket: str | None = None) -> Found:
        """With a `ticket`, it acts only on the very question or hold that the operator was looking at."""
        database = self._intake.database
        conversation = await database.aread(requests.conversation_of, request_id)
        await self._intake.committer.change(conversation.id, partial(self._apply, request_id, control, ticket))
        return await database.aread(requests.get, request_id)

    async def retry_all(self, wanted: Filter) -> tuple[int, int]:
        """Retries the matches, by default the failed ones. Returns how many it retried and refused."""
        wanted = replace(wanted, state=wanted.state or "failed")
        # Oldest first, or a newer one could start before an older one has rejoined the line.
        matches = (await self._intake.database.aread(requests.identify, wanted))[::-1]
        retried = 0
        for start in range(0, len(matches), PAGE):
            retried += await change_each(self._intake, matches[start : start + PAGE], self._retry)
        return retried, len(matches) - retried

    def _retry(self, request_id: str, ledger: Ledger) -> bool:
        self._apply(request_id, controls.retry, None, ledger)
        return True

    def _apply(self, request_id: str, control: Control, ticket: str | None, ledger: Ledger) -> None:
        request = ledger.request(request_id)
        if controls.is_stale(request, ticket):
            raise Refused(f"{ticket} has already been decided")
        control(ledger, self._intake.settings, request, self._name)


async def change_each(
    intake: Intake, page: Sequence[tuple[str, str]], change: Callable[[str, Ledger], bool]
) -> int:
    """Takes ids of requests and of their conversations. Counts the changes made; passes over the forgotten."""

    def attempt(request_id: str, ledger: Ledger) -> bool:
        try:
            return change(request_id, ledger)
        except (Refused, NotFound):  # raised before any change
            return False

    async def changed(request_id: str, conversation_id: str) -> bool:
        try:
            return await intake.committer.change(conversation_id, partial(attempt, request_id))
        except NotFound:
            return False

    return sum(await asyncio.gather(*starmap(changed, page)))
