"""Two gateways, three workers and two beats on PostgreSQL and Redis, with a supervisor."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import psutil
import time_machine

from tests.harness.deployment import Deployment, Process
from tests.harness.servers import Postgres, Redis
from tests.harness.waiting import free_port, listening, until

CLOCK_STEPS = {signal.SIGRTMIN: 3600, signal.SIGRTMIN + 1: -3600}
STARTED = {"worker": "is serving", "beat": "is ticking"}


def let_clock_be_stepped():
    """Runs in a replyq process. A signal then moves its wall clock by an hour."""

    def step(number, _):
        time_machine.travel(time.time() + CLOCK_STEPS[number], tick=True).start()

    for number in CLOCK_STEPS:
        signal.signal(number, step)


@dataclass(eq=False)
class Seat:
    """A place that a process fills. Whoever holds `taken` may end that process, and must start the next."""

    role: str
    port: int | None = None
    process: Process | None = None
    taken: threading.Lock = field(default_factory=threading.Lock)


class Disk(contextlib.ExitStack):
    """A tmpfs for PostgreSQL, where this user may mount one."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(prefix="replyq-disk-"))
        self.folder.chmod(0o1777)
        self.callback(shutil.rmtree, self.folder)
        self.mounted = self.mount("size=4g", "-t", "tmpfs", "tmpfs")
        if self.mounted:
            self.callback(subprocess.run, ["umount", "--lazy", self.folder])

    def mount(self, options, *source):
        command = ["mount", "-o", options, *source, self.folder]
        return bool(shutil.which("mount")) and subprocess.run(command, capture_output=True).returncode == 0

    @contextlib.contextmanager
    def full(self):
        until(lambda: self.mount(f"remount,size={shutil.disk_usage(self.folder).used + 2**20}"))
        with (self.folder / "ballast").open("wb", buffering=0) as ballast:
            with contextlib.suppress(OSError):
                while True:
                    ballast.write(bytes(4096))
            yield
        (self.folder / "ballast").unlink()
        assert self.mount("remount,size=4g")


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, lease):
        super().__init__()
        self.lease = lease
        self.disk = self.enter_context(Disk())
        with mock.patch.object(tempfile, "tempdir", str(self.disk.folder)):
            self.postgres = self.enter_context(Postgres())
        self.redis = self.enter_context(Redis())
        settings = {"database_url": self.postgres.new_database(), "broker_url": self.redis.url}
        self.app = Deployment(folder, settings | {"worker": {"lease": lease}})
        self.callback(self.app.close)
        self.ports = [free_port(), free_port()]
        self.seats = [Seat("gateway", port) for port in self.ports]
        self.seats += [Seat(role) for role in ("worker", "worker", "worker", "beat", "beat")]
        # Never ended by a fault, so that its memory tells of the whole run.
        self.elder = self.of("worker")[0]
        self.crashes = []
        self.spawning = threading.Lock()

    def of(self, role):
        return [seat for seat in self.seats if seat.role == role]

    def start(self):
        assert self.app.cli("migrate").code == 0, self.app.logs()
        for seat in self.seats:
            self.spawn(seat)
        for seat in self.seats:
            self.fill(seat)

    def spawn(self, seat):
        environment = {"REPLYQ_SERVER__PORT": str(seat.port)} if seat.port else {}
        with self.spawning:
            seat.process = self.app.spawn(seat.role, env=environment, prepare=let_clock_be_stepped)

    def fill(self, seat):
        """Returns once the seat's process serves. One that finds the store down exits, and is started again."""

        def serving():
            if not is_alive(seat.process):
                time.sleep(0.5)
                self.spawn(seat)
            return listening(seat.port) if seat.port else STARTED[seat.role] in seat.process.err

        until(serving, 120, lambda: seat.process.err)

    def end(self, seat, number):
        seat.process.signal(number)
        until(lambda: not is_alive(seat.process), 120, lambda: f"it outlived {number!r}\n{seat.process.err}")

    def supervise(self):
        """Notes and replaces each process that ended by itself."""
        for seat in self.seats:
            if not is_alive(seat.process) and seat.taken.acquire(blocking=False):
                self.crashes.append(f"{seat.process.log.name}: {seat.process.err[-300:]}")
                self.fill(seat)
                seat.taken.release()

    def elder_megabytes(self):
        return psutil.Process(self.elder.process.pid).memory_info().rss / 1e6


def is_alive(process):
    """Unlike `Process.code`, safe to ask from several threads."""
    try:
        os.kill(process.pid, 0)
    except ProcessLookupError:
        return False
    return True
