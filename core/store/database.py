"""Connections and transactions, alike on SQLite and PostgreSQL."""

import asyncio
import sqlite3
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from config.errors import ConfigError
from config.settings import Settings
from core.errors import StoreDown
from core.store.direct import execute

Connection = sa.Connection
P = ParamSpec("P")
T = TypeVar("T")

READERS = 4
RETRY_SECONDS = 0.2
# A frozen process must not keep its row locks for longer than its lease.
IDLE_SECONDS = 5


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = str(url.database) if self.is_sqlite else url.set(query={}).render_as_string()
        self.engine = sa.create_engine(
            url,
            isolation_level="AUTOCOMMIT",  # transactions are begun by hand, so that a read costs no BEGIN
            hide_parameters=True,
            pool_size=READERS,
            max_overflow=16,
            pool_use_lifo=True,
            pool_pre_ping=not self.is_sqlite,
            connect_args={"timeout": 30} if self.is_sqlite else _postgresql_options(settings),
        )
        # SQLite has one writer. Waiting here is quick; waiting in its busy handler is a series of sleeps.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        self._threads = ThreadPoolExecutor(READERS, "store")
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)

    @contextmanager
    def outages(self) -> Iterator[None]:
        """Tells a store that is down from a statement that is wrong."""
        try:
            yield
        except sa.exc.TimeoutError as error:
            raise StoreDown(f"the store at {self.name} has no free connection") from error
        except sa.exc.DBAPIError as error:
            damaged = type(error.orig) is sqlite3.DatabaseError
            # The drivers also call it operational when a statement is wrong or too large.
            hopeless = str(getattr(error.orig, "sqlstate", "")).startswith("54") or (
                getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR
            )
            passing = isinstance(error, sa.exc.OperationalError) and not hopeless
            if damaged or passing or error.connection_invalidated:
                cause = str(error.orig).partition("\n")[0]
                raise StoreDown(f"the store at {self.name} is not available: {cause}") from error
            raise

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Each statement commits by itself."""
        with self.outages(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.connect() as connection, self.begin(connection):
            yield connection

    @contextmanager
    def begin(
        self, connection: Connection, postgresql_settings: str = "", idle_seconds: int = IDLE_SECONDS
    ) -> Iterator[None]:
        limited = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{idle_seconds}s'"
        statement = "BEGIN IMMEDIATE" if self.is_sqlite else limited + postgresql_settings
        with self._writer, self.outages():
            try:
                if not connection.in_transaction():
                    connection.begin()
                execute(connection, statement)
                yield
                connection.commit()
            except BaseException:
                connection.rollback()
                if not connection.invalidated:
                    connection.connection.rollback()  # a COMMIT that failed can leave SQLite's transaction open
                raise

    def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.connect() as connection:
            return query(connection, *args, **kwargs)

    def write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.transaction() as connection:
            return change(connection, *args, **kwargs)

    async def aread(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._in_thread(partial(self.read, query, *args, **kwargs))

    async def awrite(
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._in_thread(partial(self.write, change, *args, **kwargs))

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.engine.dispose()


async def outwait(read: Callable[[], Awaitable[T]]) -> T:
    """For a turn: an outage of the store is no failure of its own, and spends no budget."""
    while True:
        with suppress(StoreDown):
            return await read()
        await asyncio.sleep(RETRY_SECONDS)


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        url = sa.URL.create("sqlite", database=str(settings.data_dir / "replyq.db"))
    else:
        try:
            url = sa.make_url(settings.database_url.get_secret_value())
        except (sa.exc.ArgumentError, ValueError):
            raise ConfigError("database_url: must look like postgresql://user@host:5432/replyq") from None
    if url.get_backend_name() != "sqlite":
        return url.set(drivername="postgresql+psycopg")
    if url.database in (None, "", ":memory:"):
        raise ConfigError("database_url: SQLite needs a file; a store in memory would lose messages")
    path = Path(str(url.database))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    return url


def _postgresql_options(settings: Settings) -> dict[str, Any]:
    return {
        "connect_timeout": 5,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 10,
        "client_encoding": "utf8",
        "application_name": "replyq",
        "prepare_threshold": 2 if settings.prepared_statements else None,
    }


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
