"""Every fault of the campaign. Each runs on a thread of its own, and mends what it broke before it returns."""

import contextlib
import random
import signal
import threading
import time
from functools import partial

import redis

from tests.campaign.cluster import CLOCK_STEPS
from tests.campaign.record import Incident
from tests.campaign.services import SPOILED
from tests.harness.waiting import until

# How often each comes, against the others.
WEIGHTS = {
    "kill_worker": 8, "stop_worker": 4, "freeze_worker": 3, "skew_worker": 2,
    "kill_gateway": 3, "stop_gateway": 2, "freeze_gateway": 1,
    "kill_beat": 1, "stop_beat": 1, "freeze_beat": 1, "skew_beat": 1,
    **{f"model_{kind}": 2 for kind in SPOILED},
    "platform_error": 2, "platform_limit": 2, "platform_drop": 3,
    "kill_redis": 2, "flush_redis": 2, "freeze_redis": 2,
    "restart_postgres": 2, "cut_connections": 2, "fill_disk": 1,
}  # fmt: skip
LOCK_SECONDS = 5  # for which a process that froze inside a transaction keeps its row locks
OUTAGES = ("kill_redis", "flush_redis", "freeze_redis", "restart_postgres", "cut_connections", "fill_disk")
ROLLING = (
    "stop_worker",
    "stop_gateway",
    "stop_worker",
    "stop_beat",
    "stop_worker",
    "stop_gateway",
    "stop_beat",
)


def schedule(chance, count, names):
    """Whole decks, so that a long run has each fault in proportion. A short one draws without repeats.

    A deck's outages of the store and the broker are in its first half. The second shows recovery on its own.
    """
    if count <= len(names):
        return chance.sample(list(names), count)
    dealt = []
    while len(dealt) < count:
        deck = [name for name in names for _ in range(WEIGHTS[name])]
        dealt += sorted(deck, key=lambda name: chance.random() / (2 if name in OUTAGES else 1))
    return dealt[:count]


class Faults:
    def __init__(self, cluster, world, rolling):
        self.cluster = cluster
        self.world = world
        self.rolling = rolling
        self.threads = []
        self.errors = []
        self.begun = 0
        # Faults overlap, but one process of each role is always left alone.
        self.turns = {name: threading.Semaphore() for name in ("gateway", "beat", "model", "redis", "postgres")}
        self.turns |= {"worker": threading.Semaphore(1 if rolling else 2)}

    @property
    def waiting(self):
        return len(self.threads) - self.begun

    def inject(self, name, seed):
        self.threads.append(threading.Thread(target=self.run, args=(name, random.Random(seed)), daemon=True))
        self.threads[-1].start()

    def run(self, name, chance):
        first, _, second = name.partition("_")
        try:
            if second in ("worker", "gateway", "beat"):
                with self.seat(second, chance, spared=first in ("kill", "stop")) as seat, self.noted(name):
                    getattr(self, first)(seat, chance)
                return
            act = (
                partial(getattr(self, first), second) if first in ("model", "platform") else getattr(self, name)
            )
            part = "redis" if second == "redis" else "postgres" if name in OUTAGES else first
            with self.turns.get(part) or contextlib.nullcontext(), self.noted(name):
                act(chance)
        except Exception as error:
            self.errors.append(f"{name}: {error!r}")

    @contextlib.contextmanager
    def noted(self, name):
        self.world.record.incidents.append(incident := Incident(name, time.time()))
        self.begun += 1
        yield
        incident.ended = time.time()

    @contextlib.contextmanager
    def seat(self, role, chance, spared):
        seats = self.cluster.of(role)
        if self.rolling:
            seats.sort(key=lambda seat: int(seat.process.log.name.partition("-")[0]))
        else:
            seats = [
                seat
                for seat in chance.sample(seats, len(seats))
                if not spared or seat is not self.cluster.elder
            ]
        with self.turns[role]:
            seat = until(
                lambda: next((seat for seat in seats if seat.taken.acquire(blocking=False)), None), 300
            )
            try:
                yield seat
            finally:
                seat.taken.release()

    # Processes

    def kill(self, seat, chance):
        self.cluster.end(seat, signal.SIGKILL)
        self.cluster.fill(seat)

    def stop(self, seat, chance):
        self.cluster.end(seat, signal.SIGTERM)
        self.cluster.fill(seat)

    def freeze(self, seat, chance):
        self.world.frozen_workers += seat.role == "worker"
        seat.process.signal(signal.SIGSTOP)
        time.sleep(max(self.cluster.lease, LOCK_SECONDS) + chance.uniform(1, 3))
        seat.process.signal(signal.SIGCONT)
        time.sleep(1)
        self.world.frozen_workers -= seat.role == "worker"

    def skew(self, seat, chance):
        """The clock stays wrong."""
        seat.process.signal(chance.choice(list(CLOCK_STEPS)))

    # The model and the platforms

    def model(self, kind, chance):
        self.world.model.outage = kind
        time.sleep(chance.uniform(0.05, 0.15) if kind == "hang" else chance.uniform(0.3, 1.5))
        self.world.model.outage = None

    def platform(self, kind, chance):
        for platform in self.world.platforms.values():
            for action in ("send", "edit"):
                platform.fail(action, kind, times=chance.randint(1, 10))

    # The broker and the store

    def kill_redis(self, chance):
        self.cluster.redis.stop()
        time.sleep(chance.uniform(0, 2))
        self.cluster.redis.start()

    def flush_redis(self, chance):
        with redis.Redis.from_url(self.cluster.redis.url) as client:
            client.flushall()

    def freeze_redis(self, chance):
        self.cluster.redis.process.send_signal(signal.SIGSTOP)
        time.sleep(chance.uniform(1, 4))
        self.cluster.redis.process.send_signal(signal.SIGCONT)

    def restart_postgres(self, chance):
        """An immediate shutdown, and then crash recovery."""
        self.cluster.postgres.stop()
        time.sleep(chance.uniform(0, 2))
        self.cluster.postgres.start()

    def cut_connections(self, chance):
        for _ in range(5):
            self.cluster.postgres.sql(
                "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'replyq'"
            )
            time.sleep(chance.uniform(0, 0.2))

    def fill_disk(self, chance):
        postgres = self.cluster.postgres
        with self.cluster.disk.full():
            time.sleep(chance.uniform(2, 4))
        # With no room for its log, PostgreSQL shuts down.
        until(lambda: postgres.process.poll() is not None or postgres.ready())
        if postgres.process.poll() is not None:
            postgres.start()
