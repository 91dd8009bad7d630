"""Celery as it is usually written: a task for each message, late acks, and a Redis lock for each chat.

The message is in PostgreSQL before its task is published. A task answers the oldest open message of its
chat, since a lock alone keeps no order. Tasks are threads, so the SDK's client is the blocking one, and each
thread has its own: a shared pool scans all its connections on every call. The lock and the visibility timeout
are 10 s, as short as the slow model allows. Unlike the others, it strands a message if Redis loses the task.
"""

import queue
import ssl
import threading
from typing import Any

import psycopg
import redis
from celery import Celery

from bench.rivals import app
from core.heap import settle_heap

LEASE_SECONDS = 10
OLDEST_OPEN = "SELECT id, text, reply FROM turns WHERE chat = %s AND NOT sent ORDER BY id LIMIT 1"

celery = Celery(broker=app.SETTINGS["broker_url"])
celery.conf.update(
    task_acks_late=True,
    task_ignore_result=True,
    broker_transport_options={
        "visibility_timeout": LEASE_SECONDS,
        # By default, a dead worker's tasks are looked for every 100 s.
        "unacked_restore_interval": 1,
        "unacked_restore_throttle": 1,
    },
)
locks = redis.Redis.from_url(app.SETTINGS["broker_url"], max_connections=2 * app.TURNS_AT_ONCE)
connections: queue.LifoQueue[psycopg.Connection] = queue.LifoQueue()


class Clients(threading.local):
    tls = ssl.create_default_context()  # making one for each thread would take longer than its turn

    def __init__(self) -> None:
        import httpx2
        import openai
        import urllib3

        self.model = openai.OpenAI(http_client=openai.DefaultHttpxClient(verify=self.tls), **app.sdk_options())
        self.raw = httpx2.Response
        self.telegram = urllib3.PoolManager()


def sql(statement: str, *values: Any) -> list[Any]:
    connection = connections.get()
    try:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else []
    finally:
        connections.put(connection)


@celery.task(name="answer", autoretry_for=(Exception,), retry_backoff=True)
def answer(chat: int) -> None:
    with locks.lock(f"chat:{chat}", timeout=LEASE_SECONDS, sleep=0.01, raise_on_release_error=False):
        for message_id, text, reply in sql(OLDEST_OPEN, chat):
            if reply is None:
                body = app.prompt(sql(app.HISTORY, chat, message_id), text)
                reply = app.text_of(
                    clients.model.post(app.COMPLETIONS_URL, cast_to=clients.raw, content=body).content
                )
                sql("UPDATE turns SET reply = %s WHERE chat = %s AND id = %s", reply, chat, message_id)
            clients.telegram.request("POST", app.SEND_URL, json={"chat_id": chat, "text": reply})
            sql("UPDATE turns SET sent = true WHERE chat = %s AND id = %s", chat, message_id)


async def gateway() -> None:
    pool = await app.Pool().open()

    async def accept(message: app.Message) -> None:
        async with pool.connection() as connection:
            await connection.execute(app.KEEP, (message.chat, message.id, message.text, None))
        answer.delay(message.chat)

    await app.serve(accept)


def worker() -> None:
    global clients
    clients = Clients()
    for _ in range(app.CONNECTIONS):
        connections.put(psycopg.connect(app.DATABASE_URL, autocommit=True))
    settle_heap()
    options = ["--without-mingle", "--without-gossip", "--loglevel=WARNING"]
    celery.worker_main(["--quiet", "worker", "--pool=threads", f"--concurrency={app.TURNS_AT_ONCE}", *options])


if __name__ == "__main__":
    app.main(gateway=gateway, worker=worker)
