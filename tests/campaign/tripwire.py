"""Runs inside a replyq process, and kills it at a chosen point: before or after a commit or an outside call."""

import itertools
import os
import signal
import threading
from functools import wraps
from pathlib import Path

# In the deployment's folder. The first holds the number of a point; the second gets its description.
ARMED, TRIPPED = "armed", "tripped"


def install():
    import aiohttp
    import httpx2
    import sqlalchemy

    from core.store.batch import Batch

    armed, points, local = Path(ARMED), itertools.count(1), threading.local()

    def point(what):
        if armed.exists() and next(points) == int(armed.read_text()):
            Path(TRIPPED).write_text(what)
            os.kill(os.getpid(), signal.SIGKILL)

    def apply(batch, *, plain=Batch.apply, **options):
        local.changing = True  # heartbeats and counters commit too, but by the clock
        return plain(batch, **options)

    def commit(connection, plain=sqlalchemy.Connection.commit):
        if not vars(local).pop("changing", False):
            return plain(connection)
        point("before a commit")
        plain(connection)
        return point("after a commit")

    def around(call, url_of):
        @wraps(call)
        async def wired(*arguments, **options):
            name = str(url_of(*arguments)).rpartition("/")[2]
            point(f"before {name}")
            response = await call(*arguments, **options)
            point(f"after {name}")
            return response

        return wired

    Batch.apply, sqlalchemy.Connection.commit = apply, commit
    aiohttp.ClientSession._request = around(aiohttp.ClientSession._request, lambda _, method, url: url)
    httpx2.AsyncClient.send = around(httpx2.AsyncClient.send, lambda _, request: request.url)
