import socket
import time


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
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
