"""`python tether.py OWNER_PID COMMAND...` becomes the command, and leaves a watcher in its process group.

When the owner or the command ends, the watcher ends the group. Closing stdin is not enough, as a busy program
does not look at it; Linux's parent-death signal would miss the children of launchers such as `npx`.
"""

import os
import signal
import sys
import time

LOOK_SECONDS = 0.2
GRACE_SECONDS = 1


def alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def watch(owner: int, command: int) -> None:
    os.closerange(0, 3)  # or the owner would never see the command's output end
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while alive(owner) and os.getppid() == command:
        time.sleep(LOOK_SECONDS)
    os.killpg(command, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(command, signal.SIGKILL)


def main(owner: str, *command: str) -> None:
    pid = os.getpid()
    if os.getpgrp() != pid:
        os.setsid()
    if os.fork() == 0:
        watch(int(owner), pid)
    else:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
        os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
