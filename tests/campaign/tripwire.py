"""Runs inside a replyq process, and kills it at a chosen point: before or after a commit or an outside call."""

import json
import os
import signal
import threading
from collections import Counter
from functools import wraps
from pathlib import Path

# In the deployment's folder. The first names a chat and a point in its turn; the second lists those passed.
ARMED, PASSED = "armed.json", "passed.txt"


def install():
    import aiohttp
    import httpx2
    import sqlalchemy

    from core.store.batch import Batch

    counts, local = Counter(), threading.local()

    def point(what, chats=None):
        try:
            chat, fatal = json.loads(Path(ARMED).read_text())
        except FileNotFoundError:
            return
        if chats is None or chat in chats:
            counts[chat, what] += 1
            with Path(PASSED).open("a") as passed:
                print(name := f"{what} {counts[chat, what]}", file=passed)
            if name == fatal:
                os.kill(os.getpid(), signal.SIGKILL)

    def apply(batch, *, plain=Batch.apply, **options):
        results = plain(batch, **options)
        local.chats = {ledger.conversation.chat for ledger in batch._ledgers.values()}
        return results

    def commit(connection, plain=sqlalchemy.Connection.commit):
        chats = vars(local).pop("chats", ())  # heartbeats and counters commit too, but for no chat
        point("before commit", chats)
        plain(connection)
        point("after commit", chats)

    def around(call, name_of):
        @wraps(call)
        async def wired(*arguments, **options):
            name = name_of(*arguments)
            point(f"before {name}", None if name else ())
            response = await call(*arguments, **options)
            point(f"after {name}", None if name else ())
            return response

        return wired

    Batch.apply, sqlalchemy.Connection.commit = apply, commit
    aiohttp.ClientSession._request = around(aiohttp.ClientSession._request, _method_called)
    httpx2.AsyncClient.send = around(httpx2.AsyncClient.send, _tool_called)


def _method_called(session, method, url):
    return str(url).rpartition("/")[2]


def _tool_called(client, request):
    """The model's calls pass here too, on their way to aiohttp."""
    return json.loads(request.content or "{}").get("params", {}).get("name")
