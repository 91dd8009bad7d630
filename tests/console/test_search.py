"""A search finds every match once, however many calls it takes."""

import pytest

from bench.seed import FIRST_CHAT, seed
from config.settings import Settings
from core.store import search
from core.store.database import Database
from core.store.requests import Filter
from core.store.tables import requests


@pytest.fixture
def connection(database_url):
    seed(database_url, 450)
    database = Database(Settings(database_url=database_url))
    with database.connect() as connection:
        yield connection
    database.close()


def follow(connection, words, wanted):
    found, before = [], None
    while True:
        results = search.scan(connection, wanted, words, 25, before)
        found += [one.request.id for one in results.found]
        if (before := results.before) is None:
            return found


def test_a_search_in_many_calls_finds_what_reading_everything_finds(connection, monkeypatch):
    monkeypatch.setattr(search, "STRETCH", 60)
    monkeypatch.setattr(search, "SECONDS", 0)
    rows = connection.execute(requests.select().order_by(requests.c.id.desc())).all()
    for words, wanted, matches in (
        ([], Filter(), lambda row: True),
        (["INVOICE", "second"], Filter(channel="tg"), lambda row: "invoice" in row.text),
        (["looked"], Filter(sender=str(FIRST_CHAT)), lambda row: row.sender == str(FIRST_CHAT) and row.reply),
        ([], Filter(state="failed"), lambda row: row.state == "failed"),
        ([], Filter(channel="api"), lambda row: False),
    ):
        assert follow(connection, words, wanted) == [row.id for row in rows if matches(row)]


def test_a_word_matches_in_any_case_and_its_signs_are_not_wildcards(connection):
    oldest = connection.scalar(requests.select().order_by(requests.c.id))
    text = "Привет, 退款 100% Ärger[1]* a_b"
    connection.execute(requests.update().filter_by(id=oldest).values(text=text))
    for word in ("пРИВЕТ", "退款", "%", "ärger[1]*", "_"):
        assert follow(connection, [word], Filter()) == [oldest], word
    for word in ("är?er", "ä*r", "1%0", "\0", "\\"):
        assert follow(connection, [word], Filter()) == [], word
