import contextlib
import fcntl
import itertools
import os
import random
import socket
import tempfile
import time

PORTS = itertools.cycle(random.SystemRandom().sample(range(20_000, 32_000), 12_000))
PORT_LOCKS = os.open(f"{tempfile.gettempdir()}/replyq-test-ports-{os.getuid()}", os.O_CREAT | os.O_RDWR, 0o600)


def until(condition, seconds=30, why=None):
    """Returns the condition's first true value. `why` is called for the message if none comes."""
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still false after {seconds} s" + (f"\n{why()}" if why else ""))
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def free_port():
    """One that no other test process will be given, below the range that outgoing connections draw from."""
    while True:
        port = next(PORTS)
        with contextlib.suppress(OSError), socket.socket() as probe:
            fcntl.lockf(PORT_LOCKS, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
