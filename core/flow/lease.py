"""A worker's one heartbeat, on a thread of its own so that a busy event loop cannot miss it."""

import asyncio
import contextlib
import os
import secrets
import socket
import threading
import time

import structlog

from core.errors import StoreDown
from core.flow.vigil import Vigil
from core.store import leases
from core.store.database import Database
from core.store.records import Json

BEATS_PER_LEASE = 5
# The worker stops trusting its lease this far into it, well before others may take its work.
TRUSTED_SHARE = 0.8

log = structlog.get_logger()


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"


class WorkerLease:
    def __init__(self, database: Database, seconds: float, detail: Json) -> None:
        self.name = process_name()
        self._database = database
        self._seconds = seconds
        self._detail = detail
        self._unbroken = (0.0, 0.0)  # from and until, on the monotonic clock
        self._mended_at: float | None = None
        self._ending = threading.Event()
        self._vigil = Vigil(self.name)
        self._renew()
        self._mended_at = None
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._thread.start()

    def unbroken_since(self, moment: float) -> bool:
        """Whether a claim that was held at that monotonic time is certainly held still."""
        start, end = self._unbroken
        return start <= moment and time.monotonic() < end

    @property
    def held_since(self) -> float:
        return self._unbroken[0]

    async def renewed(self) -> None:
        while not self.unbroken_since(time.monotonic()):
            await asyncio.sleep(0.05)

    @property
    def can_judge_others(self) -> bool:
        """False just after an outage of the store, in which no worker could renew its lease."""
        now = time.monotonic()
        return self.unbroken_since(now) and (self._mended_at is None or now > self._mended_at + self._seconds)

    def end(self) -> None:
        self._ending.set()
        self._thread.join(timeout=1)
        self._vigil.end()
        with contextlib.suppress(StoreDown):
            self._database.write(leases.release, self.name, self.name)

    def _beat(self) -> None:
        while not self._ending.wait(self._seconds / BEATS_PER_LEASE):
            try:
                self._renew()
            except Exception as error:
                log.debug("lease_not_renewed", error=type(error).__name__)

    def _renew(self) -> None:
        asked_at = time.monotonic()
        self._database.write(leases.hold, self.name, "worker", self.name, self._seconds, self._detail)
        start, end = self._unbroken
        if (now := time.monotonic()) >= end:
            start = self._mended_at = now
        self._unbroken = start, asked_at + self._seconds * TRUSTED_SHARE
