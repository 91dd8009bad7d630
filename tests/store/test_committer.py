"""Group commit: changes share a transaction, and never each other's fate."""

import asyncio
import time

import pytest
import sqlalchemy as sa

from config.settings import Settings
from core.errors import NotFound, Refused
from core.store import leases
from core.store.batch import Change
from core.store.committer import Committer
from core.store.migrations import open_store
from core.store.records import Conversation


@pytest.fixture
def database(database_url):
    database = open_store(Settings(database_url=database_url))
    yield database
    database.close()


def change(chat, apply):
    conversation = Conversation.of("api", chat)
    return Change(conversation.id, apply, create=conversation)


def count(ledger):
    ledger.conversation.turns += 1
    return ledger.conversation.turns


async def test_a_change_that_fails_leaves_no_trace_and_spares_its_neighbours(database):
    def refuse(ledger):
        count(ledger)
        raise Refused

    def break_a_constraint(ledger):
        ledger.conversation.unsent = -1

    committer = Committer(database)
    changes = [change("a", count), change("a", refuse), change("a", count), change("b", break_a_constraint)]
    outcomes = await asyncio.gather(
        *committer.submit([*changes, Change("none", count)]), return_exceptions=True
    )
    committer.close()
    assert [outcome if isinstance(outcome, int) else type(outcome) for outcome in outcomes] == [
        *(1, Refused, 2),
        *(sa.exc.IntegrityError, NotFound),
    ]


async def test_many_committers_lose_no_change(database):
    committers = [Committer(database) for _ in range(4)]
    chats = [f"chat {number}" for number in range(5)]

    async def work(committer):
        return [
            await asyncio.gather(*committer.submit([change(chat, count) for chat in chats])) for _ in range(25)
        ]

    rounds = [counts for done in await asyncio.gather(*map(work, committers)) for counts in done]
    for committer in committers:
        committer.close()
    assert [sorted(column) for column in zip(*rounds, strict=True)] == [list(range(1, 101))] * 5


@pytest.mark.parametrize("went_through", [True, False])
async def test_a_commit_whose_answer_is_lost_is_applied_exactly_once(database, went_through):
    database.write(leases.hold, "w", "worker", "w", 60, {})
    committer = Committer(database, worker="w")

    def lose_the_answer(connection):
        if went_through:
            connection.connection.commit()
        raise sa.exc.OperationalError("COMMIT", None, OSError("the connection was cut"))

    sa.event.listen(database.engine, "commit", lose_the_answer, once=True)
    assert [await committer.submit([change("a", count)])[0] for _ in range(2)] == [1, 2]
    committer.close()


async def test_a_change_that_outlasts_the_limit_on_idle_transactions_gets_more_time(postgres, monkeypatch):
    monkeypatch.setattr("core.store.committer.IDLE_SECONDS", 0.1)
    database = open_store(Settings(database_url=postgres.new_database()))
    database.write(leases.hold, "w", "worker", "w", 60, {})
    committer, tries = Committer(database, worker="w"), []

    def dawdle(ledger):
        tries.append(ledger)
        time.sleep(0.3)
        return count(ledger)

    assert await committer.submit([change("a", dawdle)])[0] == 1
    assert len(tries) >= 3
    committer.close()
    database.close()
