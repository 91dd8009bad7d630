"""Proof that a worker on this machine has died, so that its work need not wait for its lease to run out.

Each worker locks a file of its own, and only the death of its process frees the lock. No file, no proof.
"""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path

from core.text import digest


class Vigil:
    def __init__(self, worker: str) -> None:
        self._path = _path(worker)
        with contextlib.suppress(OSError):
            # Locked before it has its name, so that it is never seen free.
            descriptor, draft = tempfile.mkstemp()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            Path(draft).rename(self._path)

    def end(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()


def has_died(worker: str) -> bool:
    """True at most once for each worker."""
    try:
        with _path(worker).open("rb") as file:
            if os.fstat(file.fileno()).st_uid != os.getuid():
                return False
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _path(worker).unlink()
    except OSError:
        return False
    return True


def _path(worker: str) -> Path:
    return Path(tempfile.gettempdir(), f"replyq-worker-{digest(worker)}")
