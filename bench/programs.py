"""Ordinary processes, started by their real commands, and what they use."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import psutil

from tests.harness.deployment import Deployment, Process

ROOT = Path(__file__).parent.parent
REPLYQ = [str(Path(sys.executable).with_name("replyq"))]


class Program(Process):
    """The tests fork their processes from a warm one, which would hide start-up time and share memory."""

    def __init__(self, command: Sequence[str], folder: Path, log: Path, environment: dict[str, str]) -> None:
        self.log, self.port = log, None
        with log.with_suffix(".out").open("w") as out, log.with_suffix(".err").open("w") as err:
            self.popen = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def code(self) -> int | None:
        return self.popen.poll()

    @property
    def megabytes(self) -> float:
        return psutil.Process(self.pid).memory_info().rss / 1e6

    def wait(self, seconds: float | None = None) -> "Program":
        self.popen.wait(seconds)  # with a limit it polls, and would blur a command's time
        return self

    def kill(self) -> "Program":
        self.popen.kill()
        return self.wait()

    def terminate(self) -> "Program":
        self.popen.terminate()
        return self.wait()


class Installation(Deployment):
    """replyq, or a rival that takes the same commands and the same settings."""

    def __init__(self, folder: Path, settings: dict[str, Any], command: Sequence[str] = REPLYQ) -> None:
        super().__init__(folder, settings)
        self.command = command

    def spawn(self, *arguments: Any, env: dict[str, str] | None = None, prepare: None = None) -> Program:
        log = self.folder / f"{next(self.numbers)}-{arguments[0].strip('-')}"
        environment = (env or {}) | ({} if self.command == REPLYQ else {"PYTHONPATH": str(ROOT)})
        program = Program([*self.command, *map(str, arguments)], self.folder, log, environment)
        self.processes.append(program)
        return program

    def succeed(self, *arguments: Any) -> None:
        program = self.spawn(*arguments).wait()
        assert program.code == 0, program.out + program.err

    @property
    def pids(self) -> list[int]:
        return [program.pid for program in self.processes if program.code is None]


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of these processes and their descendants, living or not."""
    total = 0.0
    for parent in map(psutil.Process, pids):
        for process in (parent, *parent.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                used = process.cpu_times()
                total += used.user + used.system + used.children_user + used.children_system
    return total
