"""Migrations, and the invariants that the database itself keeps."""

import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import core.store
from config.settings import Settings
from core.store.migrations import VERSION_TABLE, open_store
from core.store.schema import metadata

for module in pkgutil.walk_packages(core.store.__path__, "core.store."):
    if ".migrations" not in module.name:
        importlib.import_module(module.name)


def is_declarable(name, kind, parents):
    """Each database has a search index of its own kind, which the lessons' tests try."""
    return not (name or "").startswith("lesson_search")


def test_the_migrations_give_the_declared_schema(database_url):
    database = open_store(Settings(database_url=database_url))
    with database.connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": VERSION_TABLE, "include_name": is_declarable}
        )
        assert compare_metadata(context, metadata) == []
        for table in metadata.sorted_tables:  # Alembic does not compare CHECKs
            declared = {check.name for check in table.constraints if isinstance(check, sa.CheckConstraint)}
            assert {
                check["name"] for check in sa.inspect(connection).get_check_constraints(table.name)
            } == declared
    database.close()


def test_processes_that_migrate_together_all_succeed(deploy, database_url):
    app = deploy()
    with ThreadPoolExecutor() as pool:
        racers = list(pool.map(lambda process: process.wait(), [app.spawn("migrate") for _ in range(4)]))
    assert [racer.code for racer in racers] == [0] * 4


def test_a_store_from_a_newer_version_is_refused_and_not_touched(deploy, database_url):
    app = deploy()
    app.cli("migrate")
    app.sql(f"update {VERSION_TABLE} set version_num = '9999'")
    for command in (["migrate"], ["run"], ["ask", "hi"], ["requests", "list"]):
        refused = app.cli(*command)
        assert refused.code == 1
        assert "from a newer replyq" in refused.err
    assert app.sql(f"select version_num, (select count(*) from leases) from {VERSION_TABLE}") == [("9999", 0)]


def test_invariants_are_constraints(deploy, database_url):
    app = deploy()
    for text in "AB":
        assert app.cli("ask", text, "--conversation", "one").code == 0
    for damage in (
        "update requests set state = 'running', ended_at = null",  # two turns at once
        "update requests set state = 'lost'",
        "update requests set ended_at = null",
        "update requests set reply = null",
        "update requests set state = 'waiting', ended_at = null",  # with no due time
        "update requests set state = 'held', ended_at = null",  # with nothing to decide
        "update requests set turn = 1",
        "update journal set seq = 1",
        "update conversations set live = -1",
    ):
        with pytest.raises(sa.exc.IntegrityError):
            app.sql(damage)
