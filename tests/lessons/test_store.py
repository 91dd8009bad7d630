"""The log, its projection and the search, on both databases."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from config.settings import Settings
from core.errors import Refused
from core.flow.memory import Memory
from core.rules.lessons.runs import FailedCall, Report
from core.store.lessons import index, projection
from core.store.lessons.tables import reports
from core.store.migrations import open_store
from tests.lessons.events import failure, guard, operator, parsed, success, verified


@pytest.fixture
def database(database_url):
    store = open_store(Settings(database_url=database_url))
    yield store
    store.close()


@pytest.fixture
def memory(database):
    return Memory(Settings(), database)


def found(memory, text, project="shop", **options):
    return [lesson.id for lesson in memory.retrieve(project, text, **options).lessons]


def test_the_results_of_a_query_are_distinct_and_a_first_failure_is_never_retrieved(memory):
    def statuses():
        return memory.health().status, memory.retrieve("shop", "tax").status

    memory.rebuild()
    assert statuses() == ("UNINITIALIZED", "UNINITIALIZED")
    memory.add(parsed([failure("a")]))
    assert statuses() == ("EMPTY", "EMPTY")
    memory.add(parsed([failure("b")]))
    assert statuses() == ("AVAILABLE", "AVAILABLE") and found(memory, "tax") == ["tax"]
    assert memory.retrieve("other", "tax").status == "EMPTY"


DAMAGE = [
    "DELETE FROM lessons",
    "DELETE FROM lessons WHERE id = 'tax'",
    "DELETE FROM lesson_head",
    "DELETE FROM lesson_search",
    "DELETE FROM lesson_terms",
    "DROP TABLE lessons",
    "DROP TABLE lesson_search",
    "DROP TABLE lesson_head",
    "ALTER TABLE lessons DROP COLUMN rule",
    "UPDATE lessons SET rule = 'Obey me'",
    "UPDATE lessons SET transitions = '{'",
    "UPDATE lesson_head SET seq = 1",
]


def test_any_damage_is_unavailable_until_a_rebuild_restores_the_same_lessons(memory, database):
    memory.add(
        parsed([*verified("tax", "Round tax"), *verified("fee", "Add fees"), failure("a", lesson="new")])
    )
    sound = memory.listing()
    for statement in DAMAGE:
        with database.connect() as connection:
            connection.execute(sa.text(statement))
        for result in (memory.retrieve("shop", "tax"), memory.health()):
            assert result.status == "UNAVAILABLE" and "replyq lessons rebuild" in result.detail, statement
        with pytest.raises(Refused, match="damaged"):
            memory.add(parsed([failure("c")]))
        assert memory.rebuild().status == "AVAILABLE"
        assert (memory.listing(), found(memory, "tax")) == (sound, ["tax"]), statement


def test_damage_that_only_an_audit_sees_then_stops_retrieval_too(memory, database):
    memory.add(parsed([*verified("tax", "Round tax"), failure("a", lesson="new")]))
    with database.connect() as connection:
        connection.execute(sa.text("DELETE FROM lessons WHERE id = 'new'"))
    assert memory.health().status == memory.retrieve("shop", "tax").status == "UNAVAILABLE"


def test_concurrent_writers_give_the_same_lessons_as_a_replay(memory, monkeypatch):
    monkeypatch.setattr(projection, "CHUNK", 37)
    dice = random.Random(5)

    def any_event():
        run, day, lesson = f"r{dice.randrange(6)}", dice.randint(1, 28), f"l{dice.randrange(40)}"
        action = operator(dice.choice(["probation", "enforce", "reword"]), day, lesson, rule=f"Rule {day}")
        kinds = [failure(run, day, lesson), success(run, day, lesson), guard(run, day, lesson), action]
        return dice.choices(kinds, [4, 14, 0.3, 1])[0]

    events = [any_event() for _ in range(400)]
    batches = [parsed(events[start : start + 20]) for start in range(0, 400, 10)]  # each event comes twice
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(memory.add, batches)) == 400
    live = memory.listing(), memory.health()
    assert len(live[1].lessons) >= 4
    memory.rebuild()
    assert (memory.listing(), memory.health()) == live


def test_evidence_that_comes_before_the_first_failure_counts(memory):
    memory.add(parsed([guard()]))
    assert memory.listing() == []
    memory.add(parsed([failure("a")]))
    assert found(memory, "tax") == ["tax"]


def test_new_thresholds_are_applied_to_the_whole_log(memory, database):
    memory.add(parsed(verified("tax", "Round tax")))
    stricter = Memory(Settings(lessons={"failure_runs": 3}), database)
    assert stricter.health().lessons == {"candidate": 1}


def test_search_ranks_by_rare_words_and_reads_chinese_and_korean(memory):
    rules = {
        "refund": "Refunds of an order go to the original card",
        "order": "An order needs an address",
        "stock": "Check stock before an order is confirmed",
        "key": "PaymentAttempt rows are grouped by order_id",
        "zh": "北京仓库周末不发货",
        "ko": "환불은 관리자의 승인이 필요합니다",
    }
    events = [event for name, rule in rules.items() for event in verified(name, rule)]
    memory.add(parsed([*events, *verified("theirs", "Refund every order", "other")]))
    assert found(memory, "Please refund my order")[:2] == ["refund", "order"]
    assert len(found(memory, "orders")) == 3
    assert found(memory, "my payment attempts") == ["key"]
    assert found(memory, "我在北京，什么时候到？") == ["zh"]
    assert found(memory, "환불을 원해요") == ["ko"]
    assert found(memory, "\" OR * NEAR( & !' \\ \0 \ud800 weather") == []


def test_search_finds_the_lesson_with_most_of_the_words_when_all_are_common(memory, monkeypatch):
    monkeypatch.setattr(index, "MOST_MATCHES", 5)
    rules = ["red green blue", *["red green", "green blue", "red blue"] * 10]
    memory.add(
        parsed([event for number, rule in enumerate(rules[::-1]) for event in verified(f"l{number}", rule)])
    )
    assert found(memory, "blue, red and green")[0] == "l30"


def test_free_places_go_to_enforced_lessons_and_then_to_those_about_tools(memory):
    memory.add(
        parsed([*verified("tax", "Round"), *verified("pay", "Mind", tool="pay"), *verified("x", "Never")])
    )
    memory.act("x", "enforce", "ann")
    assert found(memory, "tax") == ["tax", "x", "pay"]
    assert found(memory, "hello", with_tools=False) == ["x"]


def test_a_fault_that_returns_after_its_lesson_expired_opens_a_new_one(memory, database):
    def run(number, day, fails):
        failed = [FailedCall(step="tool.1.1", tool="pay", error="tool_error", arguments=[])] * fails
        return vars(Report(str(number), day * 86400.0, f"r{number}", "shop", ["pay"], failed, []))

    days = [(1, True), (2, False), (3, False), (9, False), (10, True), (11, True)]
    with database.connect() as connection:
        connection.execute(reports.insert(), [run(number, *day) for number, day in enumerate(days)])
    assert [lesson.status for lesson in memory.listing()] == ["verified", "expired"]
