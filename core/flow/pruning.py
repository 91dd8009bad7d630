"""Retention at work: its preview, the pruning itself, and its hourly round."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import get_args

import structlog

from config.settings import Settings
from core.flow.lease import process_name
from core.flow.memory import Memory
from core.rules.retention import Reason, Record, Verdict, decide
from core.store import housekeeping, leases, retention
from core.store.database import Database
from core.store.dialects import now
from core.store.lessons.queries import log_size
from core.store.records import Json

BATCH = 300
JOB = "prune"
JOB_LEASE_SECONDS = 60
RENEW_SECONDS = 10
REST_SHARE = 0.8  # of the time that a batch took, left to live work before the next
LEAST_REST_ON_SQLITE = 0.03  # it has one writer, and those who wait for it only look now and then

log = structlog.get_logger()


@dataclass
class Line:
    action: str
    reason: Reason
    records: int = 0
    bytes: int = 0


@dataclass
class Summary:
    reasons: list[Line] = field(default_factory=list)  # in the order of the rule
    deleted: Counter[str] = field(default_factory=Counter)  # transcripts and leftovers, by kind

    def count(self, verdict: Verdict, records: int, size: int) -> None:
        line = next((line for line in self.reasons if line.reason == verdict.reason), None)
        if line is None:
            self.reasons.append(line := Line(*verdict))
            self.reasons.sort(key=lambda line: get_args(Reason).index(line.reason))
        line.records += records
        line.bytes += size


def preview(settings: Settings, database: Database) -> Summary:
    """What the rule says of every record now. Changes nothing."""
    summary = Summary()
    with database.connect() as connection:
        moment = now(connection)
        if (memory := log_size(connection))[0]:
            summary.count(decide(Record("memory"), settings.retention), *memory)
        for group in retention.census(connection, settings.retention, moment):
            summary.count(group.verdict, group.records, group.bytes)
    return summary


def prune(settings: Settings, database: Database) -> Summary:
    """Returns what was pruned and deleted."""
    summary = Summary()
    for rest in _rests(settings, database, summary):
        time.sleep(rest)
    return summary


def _rests(settings: Settings, database: Database, summary: Summary) -> Iterator[float]:
    """Does a batch at each step, and says how long to rest after it: longer when the store is busy."""
    least = LEAST_REST_ON_SQLITE if database.is_sqlite else 0
    began = time.monotonic()
    for _ in _batches(settings, database, summary):
        yield max((time.monotonic() - began) * REST_SHARE, least)
        began = time.monotonic()


def _batches(settings: Settings, database: Database, summary: Summary) -> Iterator[None]:
    """Does one short batch of the work at each step, and holds nothing in between."""
    moment = database.read(now)
    pruner = retention.Pruner(database, settings.retention, moment)
    for page in retention.candidates(database, settings.retention, moment, BATCH):
        for group in pruner.prune(page):
            summary.count(group.verdict, group.records, group.bytes)
        yield
    for kind, count in housekeeping.tidy(database, settings.retention, moment, BATCH):
        summary.deleted += {kind: count}
        yield


async def prune_if_due(settings: Settings, database: Database) -> None:
    """A lease says when: short while a round runs, so that another worker takes over; then the interval."""
    holder = process_name()

    async def hold(seconds: float, detail: Json) -> bool:
        return await database.awrite(leases.hold, JOB, "job", holder, seconds, detail)

    if not await hold(JOB_LEASE_SECONDS, {}):
        return
    summary, renewed = Summary(), time.monotonic()
    rests = _rests(settings, database, summary)
    while (rest := await asyncio.to_thread(next, rests, None)) is not None:
        await asyncio.sleep(rest)
        if time.monotonic() - renewed > RENEW_SECONDS:
            if not await hold(JOB_LEASE_SECONDS, {}):
                return
            renewed = time.monotonic()
    done = {line.reason: line.records for line in summary.reasons} | summary.deleted
    await hold(settings.retention.interval, done)
    if done:
        log.info("pruned", **done)
    health = await asyncio.to_thread(Memory(settings, database).health)
    if health.status == "UNAVAILABLE":
        log.error("lessons_unavailable", cause=health.detail)
