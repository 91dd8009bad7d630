"""`python tether.py OWNER_PID COMMAND...` becomes the command, and leaves a watcher beside it.

When the owner or the command ends, the watcher ends whatever the command started. Closing stdin is not enough,
as a busy program does not look at it; Linux's parent-death signal would miss the children of `npx`.
"""

import os
import signal
import sys
import time
from contextlib import suppress

LOOK_SECONDS = 0.2
GRACE_SECONDS = 1
MARK = "TETHER"


def signalled(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def marked(mark: str) -> list[int]:
    """The processes that inherited the mark, even in a session of their own. Without /proc, none are found."""
    from pathlib import Path  # here, so that the command's start does not wait for it

    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{MARK}={mark}".encode() in (path / "environ").read_bytes().split(b"\0"):
                found.append(int(path.name))
    return found


def watch(owner: int, command: int, mark: str) -> None:
    os.closerange(0, 3)  # or the owner would never see the command's output end
    os.setpgid(0, 0)  # so that it outlasts a kill of the command's group
    while signalled(owner, 0) and os.getppid() == command:
        time.sleep(LOOK_SECONDS)
    if sum(signalled(pid, signal.SIGTERM) for pid in (-command, *marked(mark))):
        time.sleep(GRACE_SECONDS)
        for pid in (-command, *marked(mark)):
            signalled(pid, signal.SIGKILL)


def main(owner: str, *command: str) -> None:
    pid, mark = os.getpid(), os.urandom(8).hex()
    if os.getpgrp() != pid:
        os.setsid()
    if os.fork() == 0:
        watch(int(owner), pid, mark)
    else:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
        os.execvpe(command[0], command, os.environ | {MARK: mark})


if __name__ == "__main__":
    main(*sys.argv[1:])
