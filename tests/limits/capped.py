"""A replyq process under a cap on its memory and its processor time."""

import re
import resource
from pathlib import Path

import psutil

HARD_BYTES, HARD_SECONDS = 4 * 2**30, 100


def cap():
    """Runs in the process. Past these it dies, where it would otherwise take the machine with it."""
    resource.setrlimit(resource.RLIMIT_DATA, (HARD_BYTES, HARD_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (HARD_SECONDS, HARD_SECONDS))


class Allowance:
    """`with Allowance(process, ...)`: what happens inside may cost the process this much and no more.

    It counts processor time, which a busy machine does not stretch.
    """

    def __init__(self, process, *, megabytes, seconds):
        self.process = psutil.Process(process.pid)
        self.folder = Path(f"/proc/{process.pid}")
        self.allowed = megabytes, seconds

    def used(self):
        peak = int(re.search(r"VmHWM:\s+(\d+)", (self.folder / "status").read_text())[1])
        return peak / 1000, sum(self.process.cpu_times()[:4])

    def __enter__(self):
        (self.folder / "clear_refs").write_text("5")  # the peak starts again from here
        self.before = self.used()

    def __exit__(self, error, *_):
        if error is None:
            megabytes, seconds = (
                after - before for after, before in zip(self.used(), self.before, strict=True)
            )
            assert megabytes < self.allowed[0] and seconds < self.allowed[1], (
                f"{megabytes:.0f} MB, {seconds:.1f} s"
            )
