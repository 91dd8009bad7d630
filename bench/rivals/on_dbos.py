"""DBOS: a workflow of two steps for each message, on a queue that is partitioned by chat.

The queue is polled every 20 ms, not every second. The workflow's id drops a repeated webhook. A worker that
starts again under its old executor id takes its workflows back at once, with no lease to wait for.
"""

import asyncio

from dbos import DBOS, DBOSClient, DBOSConfig

from bench.rivals import app

CONFIG = DBOSConfig(
    name="bench",
    system_database_url=app.DATABASE_URL,
    application_version="1",
    executor_id="worker",
    log_level="WARNING",
)
turns = app.Turns()


@DBOS.step(retries_allowed=True)
async def think(message: app.Message) -> str:
    return await turns.think(message)


@DBOS.step(retries_allowed=True)
async def send(message: app.Message, reply: str) -> None:
    await turns.send(message, reply)


@DBOS.workflow(name="answer")
async def answer(message: app.Message) -> None:
    await send(message, await think(message))


def migrate() -> None:
    DBOS(config=CONFIG)
    DBOS.launch()
    DBOS.register_queue(
        "turns", partition_concurrency=1, worker_concurrency=app.TURNS_AT_ONCE, polling_interval_sec=0.02
    )
    DBOS.destroy()


async def gateway() -> None:
    client = DBOSClient(system_database_url=app.DATABASE_URL)

    async def accept(message: app.Message) -> None:
        options = {"queue_name": "turns", "workflow_name": "answer", "queue_partition_key": str(message.chat)}
        await client.enqueue_async(options | {"workflow_id": f"{message.chat}/{message.id}"}, message)

    await app.serve(accept)


async def worker() -> None:
    await turns.open()
    DBOS(config=CONFIG)
    DBOS.launch()
    await asyncio.Future()


if __name__ == "__main__":
    app.main(migrate=migrate, gateway=gateway, worker=worker)
