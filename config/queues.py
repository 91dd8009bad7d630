"""The names of the queues."""

TURNS = "turns"  # unless an agent has one of its own
UPKEEP = "upkeep"


def queue_name(queue: str) -> str:
    return f"replyq.{queue}"


def worker_command(queue: str) -> str:
    return "replyq worker" if queue == TURNS else f"replyq worker --queue {queue}"
