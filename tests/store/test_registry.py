"""Projects: what a sync writes, and whom a binding serves."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from config.errors import ConfigError
from config.registry import Project
from config.settings import Settings
from core.rules.registry import Registry, Scope
from core.store import registry
from core.store.migrations import open_store


def project(name, *goals, bindings=()):
    return Project(
        project=name, goals=[{"id": goal, "instructions": goal} for goal in goals], bindings=bindings
    )


@pytest.fixture
def database(database_url):
    database = open_store(Settings(database_url=database_url))
    yield database
    database.close()


def statements(database):
    seen = []
    sa.event.listen(database.engine, "before_cursor_execute", lambda *call: seen.append(call[2].split()[0]))
    sa.event.listen(database.engine, "commit", lambda connection: seen.append("COMMIT"))
    return seen


def test_an_unchanged_sync_only_reads_even_between_other_projects_syncs(database):
    assert registry.sync(database, [project("a", "x", "y")]) == (True, 1)
    assert registry.sync(database, [project("b", "z")]) == (True, 2)
    seen = statements(database)
    assert registry.sync(database, [project("a", "y", "x")]) == (False, 2)
    assert registry.sync(database, [project("b", "z"), project("a", "x", "y")]) == (False, 2)
    assert set(seen) == {"SELECT"}


def test_a_change_is_one_transaction_and_rows_keep_their_places(database):
    registry.sync(database, [project("a", "x", "y", "gone"), project("b")])
    seen = statements(database)
    assert registry.sync(database, [project("c"), project("a", "new", "y", "x")]) == (True, 2)
    assert seen.count("COMMIT") == 1
    stored = database.read(registry.load)
    assert (list(stored.projects), stored.goals("a")) == (["a", "b", "c"], ["x", "y", "new"])


def test_concurrent_syncs_lose_nothing(database):
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda number: registry.sync(database, [project(f"p{number}", "g")]), range(16))
        )
    assert sorted(results) == [(True, revision) for revision in range(1, 17)]
    assert len(database.read(registry.load).projects) == 16


def test_two_projects_that_claim_one_chat_are_both_named_and_nothing_changes(database):
    claim = [{"channel": "api", "chats": ["c"]}]
    registry.sync(database, [project("a", bindings=claim)])
    with pytest.raises(ConfigError, match="'a' and 'b' both claim chat 'c'"):
        registry.sync(database, [project("fine"), project("b", bindings=claim)])
    assert list(database.read(registry.load).projects) == ["a"]
    assert registry.sync(database, [project("b", bindings=claim), project("a")]) == (True, 2)  # a hand-over


def test_an_exact_chat_beats_any_and_a_binding_only_narrows():
    agent = {"kind": "model", "model": "ollama:m", "tools": ["ops", "docs"]}
    settings = Settings(agents={"a": agent}, tools={name: {"command": ["x"]} for name in agent["tools"]})
    exact = project(
        "exact", bindings=[{"channel": "api", "chats": ["c"], "senders": ["ann"], "tools": ["docs", "x"]}]
    )
    bound = Registry([project("any", bindings=[{"channel": "api", "chats": "*"}]), exact])
    assert bound.scope(settings, "api", "c", "ann", None) == Scope("exact", "a", ("docs",))
    assert bound.scope(settings, "api", "c", "bob", None) is None
    assert bound.scope(settings, "api", "d", "bob", None) == Scope("any", "a", ("docs", "ops"))
    assert bound.scope(settings, "cli", "c", "bob", None) == Scope("default", "a", ("docs", "ops"))


def test_a_bad_file_names_its_place_and_changes_nothing(deploy):
    app = deploy()
    (app.folder / "good.toml").write_bytes('project = "good"\r\n\r\n'.encode("utf-8-sig"))
    for text, place in (
        (
            'project = "p"\n[[goals]]\nid = "g"\ninstruction = "x"',
            "goals[1].instruction: unknown key; did you mean",
        ),
        ('project = "p"\n[[bindings]]\nchannel = "nope"', "bindings[1].channel: there is no [channels.nope]"),
        ('project = "p"\n[[bindings]]\nchannel = "api"\ntools = ["ops"]', "bindings[1].tools"),
        ('project = "p"\n[[bindings]]\nchannel = "api"\n[[bindings]]\nchannel = "api"', "bindings[2]"),
        ("\nproject = p", "line 2"),
        ('project = "good"', "good.toml and bad.toml"),
    ):
        (app.folder / "bad.toml").write_text(text)
        refused = app.cli("registry", "sync", "good.toml", "bad.toml")
        assert (refused.code, "bad.toml" in refused.err, place in refused.err) == (1, True, True), refused.err
    assert app.cli("registry", "show", "--json").json == {"revision": 0, "projects": []}
    assert app.cli("registry", "sync", "good.toml", "--json").json == {"changed": True, "revision": 1}
