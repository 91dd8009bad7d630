"""An agent for replyq's `http` kind. Run it with: uvicorn http_agent:app --port 8800"""

from fastapi import FastAPI, Header
from pydantic import BaseModel

app = FastAPI()
notes: dict[str, list[str]] = {}  # by thread
replies: dict[str, dict[str, object]] = {}  # by idempotency key; keep both in your database


class Turn(BaseModel):
    thread: str
    text: str
    answer: dict[str, object] | None


@app.post("/")
async def take_turn(turn: Turn, idempotency_key: str = Header()) -> dict[str, object]:
    if idempotency_key not in replies:
        replies[idempotency_key] = work(turn)
    return replies[idempotency_key]


def work(turn: Turn) -> dict[str, object]:
    if turn.answer is None:
        return {"ask": {"action": "save_note", "arguments": {"note": turn.text}}}
    if not turn.answer["approved"]:
        return {"text": "I saved nothing."}
    notes.setdefault(turn.thread, []).append(turn.text)
    return {"text": f"Your notes: {', '.join(notes[turn.thread])}"}
