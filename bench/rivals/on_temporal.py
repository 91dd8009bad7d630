"""Temporal: a workflow for each chat, fed by signal-with-start, that runs two local activities a message.

Local activities, a cache that holds every workflow, and no sandbox all save it work. The server is the
development server, on SQLite; a production cluster has more parts, and other costs.
"""

from collections import deque
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bench.rivals import app

STEP_TIME = timedelta(minutes=5)
turns = app.Turns()


@activity.defn
async def think(message: app.Message) -> str:
    return await turns.think(message)


@activity.defn
async def send(message: app.Message, reply: str) -> None:
    await turns.send(message, reply)


@workflow.defn
class Chat:
    @workflow.init
    def __init__(self, last_id: int) -> None:
        self.last_id = last_id
        self.waiting: deque[app.Message] = deque()

    @workflow.signal
    def receive(self, message: app.Message) -> None:
        if message.id > self.last_id:
            self.last_id = message.id
            self.waiting.append(message)

    @workflow.run
    async def run(self, last_id: int) -> None:
        while self.waiting or not workflow.info().is_continue_as_new_suggested():
            await workflow.wait_condition(lambda: bool(self.waiting))
            message = self.waiting.popleft()
            reply = await workflow.execute_local_activity(think, message, start_to_close_timeout=STEP_TIME)
            await workflow.execute_local_activity(send, args=(message, reply), start_to_close_timeout=STEP_TIME)
        workflow.continue_as_new(self.last_id)


async def gateway() -> None:
    client = await Client.connect(app.SETTINGS["broker_url"])

    async def accept(message: app.Message) -> None:
        await client.start_workflow(
            Chat.run,
            0,
            id=str(message.chat),
            task_queue="turns",
            start_signal="receive",
            start_signal_args=[message],
        )

    await app.serve(accept)


async def worker() -> None:
    await turns.open()
    await Worker(
        await Client.connect(app.SETTINGS["broker_url"]),
        task_queue="turns",
        workflows=[Chat],
        activities=[think, send],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=10_000,
        max_concurrent_local_activities=app.TURNS_AT_ONCE,
        max_concurrent_workflow_tasks=max(2 * app.TURNS_AT_ONCE, 10),  # one is held while its activities run
    ).run()


if __name__ == "__main__":
    app.main(gateway=gateway, worker=worker)
