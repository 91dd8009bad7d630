"""Group commit without a timer: each transaction takes whatever queued up while the last one ran."""

import asyncio
import contextlib
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa
import structlog

from core.errors import StoreDown
from core.store import leases, tallies
from core.store.batch import PLANNER_SETTINGS, Batch, Change, Rollback
from core.store.database import IDLE_SECONDS, RETRY_SECONDS, Database
from core.store.directory import Directory
from core.store.ledger import Ledger, Ring, Shared

T = TypeVar("T")
Bell = Callable[[Sequence[Ring]], None]
Job = tuple[Change[Any], asyncio.Future[Any]]

LARGEST_BATCH = 256
LONGEST_IDLE = 320
TALLY_SECONDS = 1.0

log = structlog.get_logger()


class Committer:
    """Applies changes in the order in which they were submitted, on a thread and a connection of its own.

    With a `worker`, it outwaits an outage and applies each change exactly once. Without, it raises `StoreDown`,
    and the change may or may not have been committed.
    """

    def __init__(self, database: Database, bell: Bell | None = None, worker: str | None = None) -> None:
        self._database = database
        self._bell = bell
        self._worker = worker
        self._jobs: queue.SimpleQueue[list[Job] | None] = queue.SimpleQueue()
        self._connection: sa.Connection | None = None
        self.directory = Directory()
        self._commits = 0
        self._tallies: Counter[str] = Counter()
        self._tallied_at = time.monotonic()
        self._thread = threading.Thread(target=self._work, name="committer", daemon=True)
        self._thread.start()

    def change(self, conversation_id: str, apply: Callable[[Ledger], T]) -> asyncio.Future[T]:
        """The change is made even if its future is cancelled."""
        return self.submit([Change(conversation_id, apply)])[0]

    def submit(self, changes: Sequence[Change[T]]) -> list[asyncio.Future[T]]:
        """These share a transaction, so an outage cannot let a later one overtake an earlier one."""
        loop = asyncio.get_running_loop()
        futures: list[asyncio.Future[T]] = [loop.create_future() for _ in changes]
        self._jobs.put(list(zip(changes, futures, strict=True)))
        return futures

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join(timeout=2)

    def _work(self) -> None:
        closing = False
        while not closing:
            jobs: list[Job] = []
            with contextlib.suppress(queue.Empty):
                while len(jobs) < LARGEST_BATCH and not closing:
                    more = self._jobs.get(block=not jobs, timeout=TALLY_SECONDS if self._tallies else None)
                    closing = more is None
                    jobs += more or []
            if jobs:
                outcomes = self._outcomes([change for change, _ in jobs])
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    jobs[0][1].get_loop().call_soon_threadsafe(_resolve, jobs, outcomes)
            if self._tallies and (closing or time.monotonic() > self._tallied_at + TALLY_SECONDS):
                self._save_tallies()
        self._disconnect()

    def _outcomes(self, changes: list[Change[Any]], chances: int = 1) -> list[Any]:
        """A result or an exception for each change. One that fails does not take the others with it."""
        failed: dict[int, Exception] = {}
        while rest := [number for number in range(len(changes)) if number not in failed]:
            try:
                results = iter(self._commit([changes[number] for number in rest]))
                return [failed[number] if number in failed else next(results) for number in range(len(changes))]
            except Rollback as rollback:
                failed |= {rest[place]: error for place, error in rollback.errors.items()}
            except StoreDown as error:
                return [error] * len(changes)
            except Exception as error:
                if len(changes) > 1:
                    return [self._outcomes([change])[0] for change in changes]
                # It may have raced another process for a dedup key, which it will see now.
                return self._outcomes(changes, chances - 1) if chances else [error]
        return [failed[number] for number in range(len(changes))]

    def _commit(self, changes: list[Change[Any]]) -> list[Any]:
        in_doubt: tuple[Shared, list[Any]] | None = None
        failures, idle_seconds = 0, IDLE_SECONDS
        self._commits += 1
        stamp = partial(leases.stamp, worker=self._worker, commit=self._commits) if self._worker else None
        while True:
            began = time.monotonic()
            try:
                with self._database.outages():
                    connection = self._connection = self._connection or self._database.engine.connect()
                with self._database.begin(connection, PLANNER_SETTINGS, idle_seconds):
                    # A COMMIT whose answer was lost may have gone through. Its stamp tells.
                    if in_doubt is None or leases.last_commit(connection, self._worker) != self._commits:
                        in_doubt = None
                        batch = Batch(connection, changes, self.directory)
                        done = batch.shared, batch.apply(ringing=self._bell is not None, stamp=stamp)
                        in_doubt = done if self._worker else None
                break
            except StoreDown as error:
                self._disconnect()
                failures += 1
                if time.monotonic() > began + idle_seconds:  # it may simply need that long, and must not loop
                    idle_seconds = min(idle_seconds * 2, LONGEST_IDLE)
                if failures == 2:  # the first may be only a stale connection or a deadlock
                    log.warning("store_down", cause=str(error))
                    if not self._worker:
                        raise
                time.sleep(RETRY_SECONDS * (failures > 1))
        shared, results = done
        self.directory = shared.directory
        self._tallies.update(shared.tallies)
        if self._bell and shared.rings:
            self._bell(shared.rings)
        return results

    def _save_tallies(self) -> None:
        """Apart from the changes, so that nobody queues for a counter. A crash loses a second's worth."""
        self._tallied_at = time.monotonic()
        try:
            self._database.write(tallies.add, self._tallies)
        except Exception as error:
            log.debug("tallies_not_saved", error=type(error).__name__)
        else:
            self._tallies.clear()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None


def _resolve(jobs: list[Job], outcomes: list[Any]) -> None:
    for (_, future), outcome in zip(jobs, outcomes, strict=True):
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
