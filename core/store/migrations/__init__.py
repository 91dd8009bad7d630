"""Brings a store to this version's schema. Alembic is imported only when there is work for it."""

from pathlib import Path

import sqlalchemy as sa

from config.errors import ReplyqError
from config.settings import Settings
from core.store.database import Database
from core.store.dialects import exclude_others

FOLDER = Path(__file__).parent
# Each file's name starts with its revision.
REVISIONS = sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))
VERSION_TABLE = "replyq_version"
_MIGRATION_LOCK = 0x7265706C7971


def open_store(settings: Settings, *, migrate: bool = False) -> Database:
    """An empty store is always set up. An older one is upgraded only with `migrate`."""
    database = Database(settings)
    found = database.read(_revision, database.name)
    if found != REVISIONS[-1]:
        if found and not migrate:
            raise ReplyqError(f"the store at {database.name} is from an older replyq; run `replyq migrate`")
        _upgrade(database)
    return database


def _revision(connection: sa.Connection, name: str) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    found: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if found and found not in REVISIONS:
        raise ReplyqError(
            f"the store at {name} is from a newer replyq (schema {found}; this one knows {REVISIONS[-1]});"
            " upgrade replyq"
        )
    return found


def _upgrade(database: Database) -> None:
    from alembic import command
    from alembic.config import Config

    with database.connect() as connection:
        if database.is_sqlite:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with database.begin(connection, idle_seconds=0):
            exclude_others(connection, _MIGRATION_LOCK)
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
            command.upgrade(config, "head")
