"""Copies of the source with one safeguard taken out, on which the checker must fail."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
SEEDS = 4


@dataclass(frozen=True)
class Mutant:
    file: str
    safeguard: str
    replacement: str
    options: str  # of a campaign that needs the safeguard
    verdict: str

    def is_caught(self, folder):
        """Whether a fault meets a turn at the wrong moment is a matter of luck, so it gets a few seeds."""
        for package in ("config", "core", "replyq", "tasks", "tests"):
            shutil.copytree(ROOT / package, folder / package)
        source = (folder / self.file).read_text()
        assert source.count(self.safeguard) == 1, f"{self.file} has changed; say how to disable it now"
        (folder / self.file).write_text(source.replace(self.safeguard, self.replacement))
        command = [sys.executable, "-m", "tests.campaign", "--lease", "1", *self.options.split()]
        environment = os.environ | {"PYTHONPATH": str(folder)}
        for seed in map(str, range(1, SEEDS + 1)):
            more = ["--seed", seed, "--logs", folder / f"logs-{seed}"]
            done = subprocess.run(
                command + more, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
            )
            print(done.stdout)
            if done.returncode == 1 and re.search(rf"^{self.verdict} +[1-9]", done.stdout, re.MULTILINE):
                return True
        return False


MUTANTS = {
    # A worker that has lost its claim goes on with the turn.
    "fencing": Mutant(
        "core/flow/attempt.py",
        'except Fenced:\n            self.leave("left")',
        "except Fenced:\n            return None",
        "--desk tools --messages 200 --faults 2 --only freeze_worker",
        "repeated writes",
    ),
    # Every arrival counts as the first.
    "dedup": Mutant(
        "core/store/receipts.py",
        "return receipt, False",
        "return receipt, True",
        "--desk chat --messages 150 --faults 0",
        "unlabelled repeats",
    ),
    # A write's intent is saved only together with its result.
    "intent": Mutant(
        "core/flow/turn.py",
        "attempt.checkpoint(partial(steps.save, step=step, new=new), effect=True)",
        "asyncio.sleep(0, attempt.save_later(partial(steps.save, step=step, new=new)))",
        "--desk tools --messages 150 --faults 4 --only kill_worker",
        "repeated writes",
    ),
}
