"""The engine of this process, on its own event loop. Celery's threads hand it their work and wait."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Collection, Coroutine
from typing import Any, ClassVar, TypeVar

import uvloop
from celery import Celery

from config.settings import Settings
from core.flow.worker import Worker
from core.heap import settle_heap
from core.store.database import Database
from tasks.bell import Bell

T = TypeVar("T")


class Runtime:
    current: ClassVar["Runtime"]

    def __init__(
        self,
        app: Celery,
        settings: Settings,
        database: Database,
        queues: Collection[str],
        only: str | None = None,
    ) -> None:
        """With `only`, upkeep touches that conversation alone."""
        self.app = app
        self.only = only
        self.worker = Worker(settings, database, Bell(app, settings), queues)
        self._loop = uvloop.new_event_loop()
        self._stopping: concurrent.futures.Future[None] | None = None
        self._stopped = False
        threading.Thread(target=self._loop.run_forever, name="engine", daemon=True).start()
        self._watch = self._start(self.worker.watch())
        Runtime.current = self
        settle_heap()

    def call(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Returns None if the process stopped first."""
        try:
            return self._start(self._unless_stopped(work)).result()
        except concurrent.futures.CancelledError:
            return None

    async def _unless_stopped(self, work: Coroutine[Any, Any, T]) -> T | None:
        with contextlib.closing(work):
            return None if self._stopped else await work

    @property
    def stopping(self) -> bool:
        return self._stopping is not None

    def begin_stop(self) -> concurrent.futures.Future[None]:
        """Safe in a signal handler."""
        self._stopping = self._stopping or self._start(self._stop())
        return self._stopping

    async def _stop(self) -> None:
        try:
            await self.worker.shut_down()
        finally:
            self._stopped = True
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    def _start(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)
