"""Child processes that see none of replyq's secrets, and that do not outlive the process that started them."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from core.errors import Failure

INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE")
TETHER = str(Path(__file__).with_name("tether.py"))


def clean_environment(given: Mapping[str, str | SecretStr] | None = None) -> dict[str, str]:
    """What any program needs of our environment, and what its settings give it."""
    environment = {name: os.environ[name] for name in INHERITED + CERTIFICATES if name in os.environ}
    for name, value in (given or {}).items():
        environment[name] = value if isinstance(value, str) else value.get_secret_value()
    return environment


def tethered(command: Sequence[str], environment: Mapping[str, str], cwd: Path | None = None) -> list[str]:
    """The command, wrapped so that it and all its children end when this process does, even by SIGKILL.

    The wrapper becomes the command: its pid, streams, signals and exit code are the command's own.
    """
    program = command[0]
    if cwd and not cwd.is_dir():
        raise Failure("missing_program", f"the folder {cwd} does not exist", outcome="unsent")
    if not shutil.which(
        Path(cwd or "", program).absolute() if "/" in program else program, path=environment.get("PATH")
    ):
        raise Failure(
            "missing_program", f"{program} was not found; install it or give its full path", outcome="unsent"
        )
    return [sys.executable, "-I", "-S", TETHER, str(os.getpid()), *command]


@asynccontextmanager
async def child(
    command: Sequence[str],
    env: Mapping[str, str | SecretStr] | None = None,
    cwd: Path | None = None,
    **options: Any,
) -> AsyncIterator[asyncio.subprocess.Process]:
    """A tethered process with a clean environment and piped stdin and stdout. Leaving the block kills it."""
    environment = clean_environment(env)
    process = await asyncio.create_subprocess_exec(
        *tethered(command, environment, cwd),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=environment,
        cwd=cwd,
        start_new_session=True,
        **options,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        # `wait` would hang on a pipe that is full and unread.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 1)
