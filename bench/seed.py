"""Fills a store with the rows that a long time of service would have left in it."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from typing import Any

import sqlalchemy as sa

from bench.script import answered, said
from config.settings import Settings
from core.store.database import Database
from core.store.migrations import open_store
from core.store.records import Awaiting, Conversation, Entry, Outgoing, Receipt, Request, Step, Tally
from core.store.schema import TABLES, JsonText
from core.store.tallies import ALL_TIME
from core.text import digest, to_json

FIRST_CHAT = 7_000_000  # chats are numbered from here, and each is its sender's own
LONG_CHAT = FIRST_CHAT - 1
FAILED_EVERY = 211
HELD_EVERY = 1009
TURN_SECONDS = 2
WAIT_SECONDS = 86400

MODEL = {"label": "openai:test", "max_tokens": None, "context_tokens": 128000, "options": {}, "endpoint": ""}
FROZEN = {
    "kind": "model",
    "settings": {"models": [MODEL], "instructions": "", "builtins": None, "max_rounds": 50},
}
RUNNING = "running", {"worker": "seed:1:000000", "attempt": 1, "budget": "first"}
WRITE = {"step": "tool.1.0", "label": "shop.refund", "effect": "write"}
JOURNALS: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "answered": [
        ("step_done", {"step": "model.1", "label": "openai:test", "effect": "read", "seconds": 1.9}),
        ("answered", {}),
    ],
    "failed": [
        ("failure", {"cause": "model_refused", "kind": "permanent"}),
        ("failed", {"reason": "model_refused"}),
    ],
    "held": [
        ("step_began", WRITE),
        ("failure", {"cause": "worker_died", "kind": "transient"}),
        ("held", {"reason": "unknown_effect"}),
    ],
    "waiting": [
        ("failure", {"cause": "model_unavailable", "kind": "transient", "retry_after": WAIT_SECONDS}),
        ("waiting", {"reason": "model_unavailable", "budget": "preparation"}),
    ],
}


@dataclass
class Planned:
    """All that differs from one request to the next. The database makes the other rows from these."""

    id: str
    conversation_id: str
    chat: str
    message_id: str
    receipt: str
    at: float
    state: str
    turn: int | None
    text: str
    reply: str | None


class Sql(str):
    """An expression on the plan's columns, in the place of a record's value."""


def seed(
    database_url: str,
    requests: int,
    *,
    conversations: int | None = None,
    long_chat: int = 0,
    waiting: int = 0,
    age_days: float = 2,
    channel: str = "tg",
    agent: str = "assistant",
) -> None:
    """Migrates an empty store, and fills it. On PostgreSQL, the user must be a superuser.

    `requests` are spread evenly over the last `age_days` and over `conversations` (by default, 50 in each).
    About 1 in 200 has failed, and 1 in 1,000 is held. On top of these come `long_chat` answered turns in
    LONG_CHAT, and `waiting` requests that are due in a day, each in a chat of its own.
    """
    chats: dict[int, Conversation] = {}
    states: Counter[str] = Counter()

    def plan() -> Iterator[Planned]:
        for number, (chat, state, at) in enumerate(
            _arrivals(requests, conversations or requests // 50 + 1, long_chat, waiting, age_days)
        ):
            if chat not in chats:
                chats[chat] = Conversation.of(channel, str(chat))
            states[state] += 1
            yield _planned(chats[chat], number, state, at)

    database = open_store(Settings.model_validate({"database_url": database_url}))
    # Foreign keys hold by construction, and checking them row by row would double the time.
    unchecked = (
        "; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL session_replication_role = replica"
    )
    with database.connect() as connection:
        with database.begin(connection, unchecked):
            connection.exec_driver_sql(
                "CREATE TEMPORARY TABLE plan (id text, conversation_id text, chat text, message_id text,"
                " receipt text, at double precision, state text, turn bigint, text text, reply text)"
            )
            _load_plan(database, connection, plan())
            if chats:
                connection.execute(TABLES[Conversation].insert(), [vars(chat) for chat in chats.values()])
            for state in states:
                for record in _records(state, agent):
                    _insert_for_each(connection, record, state)
            totals = {"received": states.total(), "delivery.sent": states["answered"]}
            for name, value in (totals | {f"state.{state}": n for state, n in states.items()}).items():
                connection.execute(TABLES[Tally].insert(), vars(Tally(ALL_TIME, name, value)))
            connection.exec_driver_sql("DROP TABLE plan")
        connection.exec_driver_sql("ANALYZE" if database.is_sqlite else "VACUUM ANALYZE")
    database.close()


def _arrivals(
    requests: int, chats: int, long_chat: int, waiting: int, age_days: float
) -> Iterator[tuple[int, str, float]]:
    end = time.time() - 2 * TURN_SECONDS
    span = age_days * 86400
    for n in range(1, requests + 1):
        state = "held" if n % HELD_EVERY == 0 else "failed" if n % FAILED_EVERY == 0 else "answered"
        yield FIRST_CHAT + n % chats, state, end - span * (1 - n / requests)
    for n in range(1, long_chat + 1):
        yield LONG_CHAT, "answered", end - span * (1 - n / long_chat)
    for n in range(waiting):
        yield FIRST_CHAT + chats + n, "waiting", end - (waiting - n) / 1000


def _planned(conversation: Conversation, number: int, state: str, at: float) -> Planned:
    """Plans the conversation's next request, and keeps its counters true."""
    chat, request_id, message_id = int(conversation.chat), f"{int(at * 1e6):013x}{number:07x}", f"s{number}"
    conversation.last_id, conversation.queue = request_id, "turns"
    conversation.epoch = conversation.send_epoch = conversation.epoch + 1
    text, turn, reply = said(chat, conversation.turns + 1), None, None
    if state == "answered":
        conversation.turns = turn = conversation.turns + 1
        reply = answered(chat, turn)
    elif state == "waiting":
        conversation.live, conversation.waiting_id = 1, request_id
        conversation.due_at = at + TURN_SECONDS + WAIT_SECONDS
    receipt = digest(conversation.channel, conversation.chat, message_id)
    return Planned(
        request_id, conversation.id, conversation.chat, message_id, receipt, at, state, turn, text, reply
    )


def _load_plan(database: Database, connection: sa.Connection, plan: Iterator[Planned]) -> None:
    cursor: Any = connection.connection.cursor()
    rows = (tuple(vars(planned).values()) for planned in plan)
    if database.is_sqlite:
        cursor.executemany(f"INSERT INTO plan VALUES ({', '.join('?' for _ in fields(Planned))})", rows)
        return
    with cursor.copy("COPY plan FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def _records(state: str, agent: str) -> Iterator[Any]:
    """The rows of one request in this state."""
    plan: Any = Planned(*(Sql(field.name) for field in fields(Planned)))
    end: Any = Sql(f"at + {TURN_SECONDS}")
    due: Any = Sql(f"{end} + {WAIT_SECONDS}")
    journal = [("received", {}), RUNNING, *JOURNALS[state]]
    request = Request(
        *(plan.id, plan.conversation_id, plan.at, plan.message_id, plan.chat, "Ann", plan.text),
        *("default", agent, "turns", []),
        state=plan.state,
        reason=journal[-1][1].get("reason"),
        entries=len(journal),
        attempts=1,
        budget=journal[-1][1].get("budget"),
        frozen=None if state == "answered" else FROZEN,
        reply=plan.reply,
        turn=plan.turn,
        size=650,
    )
    step = None
    if state == "answered":
        request.ended_at, request.input_tokens, request.output_tokens = end, 900, 50
        result: Any = Sql("""'{"model":"openai:test","text":"' || reply || '","finish":"stop"}'""")
        step = Step(plan.id, 0, "model.1", "openai:test", "read", "model", "sender", {}, "done", result, seq=3)
    elif state == "failed":
        request.ended_at = end
    elif state == "waiting":
        request.due_at = due
    else:
        name, label, arguments = WRITE["step"], WRITE["label"], {"order": 17}
        step = Step(plan.id, 0, name, label, "write", "tool", "sender", arguments, "begun", seq=3)
        request.risky = True
        awaiting = Awaiting(
            ticket=f"@-{len(journal)}",
            kind="unknown_effect",
            step=name,
            label=label,
            arguments=arguments,
            approvers="sender",
            text=f"I was interrupted during {label}, and cannot tell whether it happened.",
        )
        with_its_id: Any = Sql(f"replace('{to_json(awaiting)}', '@', id)")
        request.awaiting = with_its_id
    yield request
    for seq, (kind, data) in enumerate(journal, 1):
        yield Entry(plan.id, seq, plan.at if seq <= 2 else end, kind, data)
    if step:
        yield step
    yield Receipt(plan.receipt, plan.at, plan.chat, plan.conversation_id, plan.id)
    yield Outgoing(
        *(plan.id, plan.conversation_id, plan.id),
        kind="reply" if state == "answered" else "notice",
        text="",
        reply_to=plan.message_id,
        queued_at=end,
        due_at=end,
        state="sent",
        sent_parts=1,
        tried_at=end,
        ended_at=end,
    )


def _insert_for_each(connection: sa.Connection, record: Any, state: str) -> None:
    table = TABLES[type(record)]

    def expression(column: sa.Column[Any], value: Any) -> sa.ColumnElement[Any]:
        if isinstance(value, Sql):
            return sa.literal_column(value)
        if value is None:
            return sa.null()
        return sa.literal(to_json(value) if isinstance(column.type, JsonText) else value)

    values = map(expression, table.columns, astuple(record))
    rows = sa.select(*values).select_from(sa.table("plan")).where(sa.column("state") == state)
    connection.execute(table.insert().from_select(list(table.columns), rows))
