"""Times every console page and list call against a large store: `python -m bench.pages [--scale 0.1]`."""

import argparse
import contextlib
import html
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import sqlalchemy as sa

from bench.seed import FIRST_CHAT, LONG_CHAT, seed
from core.store.spend import DAY
from core.store.tables import spend, tallies
from core.store.tallies import BUCKETS, SLOT_SECONDS
from tests.harness.deployment import TOKEN, Deployment
from tests.harness.servers import Postgres

REQUESTS = 1_000_000
DAYS = 30
REQUESTS_PER_SENDER_AND_DAY = 5
TARGET_MS = 200
CALLS = 7


def fill(database_url: str, requests: int) -> None:
    """The seed, and the counters and the spend that its days would have left."""
    seed(database_url, requests, long_chat=requests // 100, waiting=requests // 1000, age_days=DAYS)
    now, senders = int(time.time()), requests // 50 + 1
    stages = ("queue", "turn", "answer", "delivery")
    names = ["received", "failure", "state.running", "state.answered", "state.failed", "delivery.sent"]
    names += [f"seconds.{stage}.{bucket}" for stage in stages for bucket in (*range(len(BUCKETS) // 2), "sum")]
    slots = range(now // SLOT_SECONDS * SLOT_SECONDS, now - DAYS * DAY, -SLOT_SECONDS)
    active = requests // DAYS // REQUESTS_PER_SENDER_AND_DAY + 1
    spent = [
        (now // DAY - back, "default", "tg", str(FIRST_CHAT + (back * active + n) % senders), 4500, 250, 0.01)
        for back in reversed(range(DAYS))
        for n in range(active)
    ]
    engine = sa.create_engine(database_url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        for table, rows in ((tallies, [(slot, name, 9) for slot in slots for name in names]), (spend, spent)):
            connection.execute(table.insert(), [dict(zip(table.c.keys(), row, strict=True)) for row in rows])
            connection.exec_driver_sql(f"ANALYZE {table.name}")


def add_lessons_and_schedules(app: Deployment, number: int) -> None:
    for n in range(number):
        names = {"event_id": n, "lesson_id": n // 2, "run_id": n, "fingerprint": f"default|tool{n // 2}|error"}
        failure = {"type": "failure_observed", "occurred_at": time.time(), "evidence_refs": ["a log"]}
        app.api.post("/v1/lessons/events", json=[names | failure]).raise_for_status()
        schedule = {"cron": "0 9 * * *", "conversation": str(n), "sender": "ann", "text": "What is due today?"}
        app.api.post("/v1/schedules", json=schedule).raise_for_status()


def addresses(app: Deployment, requests: int) -> Iterator[str]:
    held = app.requests(state="held", limit=1)[0]["id"]
    middle = app.sql("SELECT id FROM requests ORDER BY id LIMIT 1 OFFSET :n", n=requests // 2)[0][0]
    yield from ("/", "/?span=7d", "/needs-you", f"/requests/{held}", "/chat", "/spend", "/spend?span=30")
    yield from ("/pairing", "/schedules", "/lessons", "/lessons/one?id=0", "/metrics")
    filters = [
        *("", "state=answered", "state=failed", "state=stopped", "channel=tg", "channel=api"),
        *(f"conversation={FIRST_CHAT}", f"conversation={LONG_CHAT}", f"sender={FIRST_CHAT}", "sender=nobody"),
    ]
    searches = ["q=invoice", "q=absent", "q=Ölkännchen", f"q={FIRST_CHAT}/1+order", "q=absent&state=failed"]
    for query in (*filters, *searches, "state=undelivered", f"before={middle}"):
        yield f"/requests?{query}"
    for query in (*filters, "undelivered=true", "reason=edited", f"cursor={middle}", "limit=1000"):
        yield f"/v1/requests?{query}"
    yield from (f"/v1/requests/{held}", "/v1/lessons", "/v1/schedules")
    yield "/retention"  # last, since it goes on counting in the background


def milliseconds(client: httpx.Client, address: str) -> float:
    return client.get(address).raise_for_status().elapsed.total_seconds() * 1000


def search_everything(client: httpx.Client) -> tuple[int, float]:
    """Follows a search that matches nothing to the oldest request, as the page does."""
    address, calls, began = "/requests?q=absent", 1, time.perf_counter()
    while further := re.search(r'href="([^"]+)" data-unfinished', client.get(address).raise_for_status().text):
        address, calls = html.unescape(further[1]), calls + 1
    return calls, time.perf_counter() - began


def measure(folder: Path, database_url: str, requests: int) -> int:
    """Returns how many calls missed the target."""
    with contextlib.closing(Deployment(folder, {"database_url": database_url})) as app:
        app.start("gateway")
        app.api.post("/sign-in", data={"token": TOKEN})
        add_lessons_and_schedules(app, requests // 2000)
        missed = 0
        print(f"{'':52}{'first':>8}{'median':>8}{'slowest':>8}  ms")
        calls, seconds = search_everything(app.api)
        for address in addresses(app, requests):
            first, *times = (milliseconds(app.api, address) for _ in range(1 + CALLS))
            over = max(times) > TARGET_MS
            missed += over
            figures = "".join(f"{figure:8.0f}" for figure in (first, statistics.median(times), max(times)))
            print(f"{address.rstrip('?'):52}{figures}{'  over' * over}", flush=True)
        print(f"A search to the oldest request: {calls} calls, {seconds:.1f} s")
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help=f"of {REQUESTS:,} requests; at least 0.002")
    parser.add_argument("--store", choices=("postgresql", "sqlite"), default="postgresql")
    options = parser.parse_args()
    requests = int(REQUESTS * max(options.scale, 0.002))
    print(f"{requests:,} requests on {options.store}; the target is {TARGET_MS} ms", flush=True)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        on_sqlite = options.store == "sqlite"
        url = f"sqlite:///{folder}/store.db" if on_sqlite else stack.enter_context(Postgres()).new_database()
        fill(url, requests)
        missed = measure(folder, url, requests)
    sys.exit(f"{missed} calls missed the target" if missed else 0)


if __name__ == "__main__":
    main()
