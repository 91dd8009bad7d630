"""What is outside the target: people, Telegram and the model. It times each message and checks its reply."""

import asyncio
import itertools
import random
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

import orjson

from bench.script import HISTORY_TURNS, answered, place_of, said
from bench.wire import Calling, Respond, Serving
from tests.harness.waiting import free_port

CONNECTIONS = 40  # the default of Telegram's `max_connections`
PATIENCE_SECONDS = 120
SECRET = "bench-secret"

_HEAD = (
    "POST /hooks/tg HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    f"X-Telegram-Bot-Api-Secret-Token: {SECRET}\r\n"
).encode()
_UPDATE = (
    b'{"update_id":%d,"message":{"message_id":%d,"from":{"id":%d,"is_bot":false,"first_name":"Ann"},'
    b'"chat":{"id":%d,"first_name":"Ann","type":"private"},"date":1798900000,"text":"%b"}}'
)
_COMPLETION = (
    b'{"id":"chatcmpl-1","object":"chat.completion","created":1798900000,"model":"test","choices":[{"index":0,'
    b'"message":{"role":"assistant","content":"%b"},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":900,"completion_tokens":50,"total_tokens":950}}'
)
_SENT = b'{"ok":true,"result":{"message_id":%d,"date":1798900000,"chat":{"id":%d,"type":"private"}}}'
_ME = b'{"ok":true,"result":{"id":123,"is_bot":true,"first_name":"Bench","username":"bench_bot"}}'


class Wrong(Exception):
    """The target did not do the job, so its speed means nothing."""


@dataclass(slots=True)
class Message:
    chat: int
    turn: int
    said_at: float
    replied_at: asyncio.Future[float]

    @property
    def seconds(self) -> float:
        return self.replied_at.result() - self.said_at


class World:
    def __init__(self, turns: Counter[int] | None = None) -> None:
        """`turns` counts what each chat has been through already, and is kept up to date."""
        self.port = free_port()
        self.webhook_port = 0
        self.model_delay = 0.0
        self.repeats_allowed = False
        self.repeats = self.replies = 0
        self.on_reply: Callable[[], None] | None = None
        self._turns = Counter[int]() if turns is None else turns
        self._replied = self._turns.copy()
        self._unanswered: dict[tuple[int, int], Message] = {}
        self._undelivered: dict[int, deque[Message]] = {}
        self._ready: asyncio.Queue[int] = asyncio.Queue()  # chats with a webhook to deliver, and none in flight
        self._ids = itertools.count(1)
        self._chats = (chat for chat in itertools.count(1) if chat not in self._turns)
        self._loop = asyncio.get_running_loop()
        self._problem: asyncio.Future[str] = self._loop.create_future()

    def settings(self) -> dict[str, Any]:
        """The part of a replyq.toml that reaches this world. No rival streams, or shows that it is typing."""
        url = f"http://127.0.0.1:{self.port}"
        telegram = {"kind": "telegram", "token": "123:bench", "api_url": url, "allow": ["*"]}
        telegram |= {"mode": "webhook", "webhook_secret": SECRET, "stream": False, "typing": False}
        model = {"kind": "model", "model": "openai:test", "base_url": f"{url}/v1", "api_key": "bench"}
        return {"channels": {"tg": telegram}, "agents": {"assistant": model}}

    async def __aenter__(self) -> Self:
        self._server = await self._loop.create_server(
            lambda: Serving(self._serve), "127.0.0.1", self.port, backlog=4096
        )
        self._couriers = [asyncio.create_task(self._deliver_webhooks()) for _ in range(CONNECTIONS)]
        return self

    async def __aexit__(self, failed: object, *_: object) -> None:
        for courier in self._couriers:
            courier.cancel()
        await asyncio.gather(*self._couriers, return_exceptions=True)
        self._server.close()
        if self._problem.done() and not failed:
            raise Wrong(self._problem.result())

    # People

    def new_chats(self, count: int, messages_each: int = 1) -> list[int]:
        """Chats that nobody has written in yet, each named once for each of its messages."""
        return list(itertools.islice(self._chats, count)) * messages_each

    async def burst(self, chats: Iterable[int]) -> list[Message]:
        """Says everything at once, and waits for the replies."""
        messages = [self._say(chat) for chat in chats]
        everything = asyncio.gather(*(message.replied_at for message in messages))
        while not everything.done():
            before = self.replies
            watched: list[asyncio.Future[Any]] = [everything, self._problem]
            await asyncio.wait(watched, timeout=PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if self.replies == before:
                self._complain(f"{len(self._unanswered)} messages got no reply in {PATIENCE_SECONDS} s")
            if self._problem.done():
                raise Wrong(self._problem.result())
        return messages

    async def one_by_one(self, chats: Iterable[int]) -> list[Message]:
        """Waits for each reply, and then a random moment, to stay out of step with a target's polling."""
        pauses, messages = random.Random(0), []
        for chat in chats:
            messages += await self.burst([chat])
            await asyncio.sleep(pauses.uniform(0.01, 0.03))
        return messages

    def _say(self, chat: int) -> Message:
        self._turns[chat] += 1
        message = Message(chat, self._turns[chat], perf_counter(), self._loop.create_future())
        self._unanswered[chat, message.turn] = message
        if chat not in self._undelivered:
            self._undelivered[chat] = deque()
            self._ready.put_nowait(chat)
        self._undelivered[chat].append(message)
        return message

    # Telegram

    async def _deliver_webhooks(self) -> None:
        """One connection. A chat's next update waits until its last has had a 2xx."""
        line = None
        while True:
            chat = await self._ready.get()
            waiting = self._undelivered[chat]
            turn = waiting[0].turn
            update = _UPDATE % (next(self._ids), turn, chat, chat, said(chat, turn).encode())
            try:
                if line is None or line.transport.is_closing():
                    _, line = await self._loop.create_connection(Calling, "127.0.0.1", self.webhook_port)
                status = await line.post(_HEAD, update)
            except OSError as error:
                return self._complain(f"a webhook could not be delivered: {error}")
            if 200 <= status < 300:
                waiting.popleft()
            elif 300 <= status < 500:
                return self._complain(f"a webhook was refused with {status}")
            else:
                await asyncio.sleep(0.1)
            if waiting:
                self._ready.put_nowait(chat)
            else:
                del self._undelivered[chat]

    def _serve(self, path: bytes, body: bytes, respond: Respond) -> None:
        try:
            if path.endswith(b"/sendMessage"):
                self._take_reply(orjson.loads(body), respond)
            elif path.endswith(b"/chat/completions"):
                self._complete(orjson.loads(body)["messages"], respond)
            elif path.endswith(b"/getMe"):
                respond(_ME)
            else:
                raise ValueError("no such method")
        except (ValueError, LookupError) as error:
            self._complain(f"{error}, in a call to {path.decode()} with {body[-300:]!r}")

    def _take_reply(self, sent: dict[str, Any], respond: Respond) -> None:
        chat, turn = place_of(sent["text"])
        if chat != sent["chat_id"] or not sent["text"].startswith(answered(chat, turn)):
            raise ValueError("the wrong reply")
        if turn == self._replied[chat] + 1:
            self._replied[chat] = turn
            self._unanswered.pop((chat, turn)).replied_at.set_result(perf_counter())
            self.replies += 1
        elif self.repeats_allowed and turn <= self._replied[chat]:
            self.repeats += 1
        else:
            raise ValueError(f"reply {turn} came after reply {self._replied[chat]}")
        respond(_SENT % (next(self._ids), chat))
        if self.on_reply:
            self.on_reply()

    # The model

    def _complete(self, messages: list[dict[str, str]], respond: Respond) -> None:
        texts = [message["content"] for message in messages if message["role"] != "system"]
        chat, turn = place_of(texts[-1])
        earlier = range(max(turn - HISTORY_TURNS, 1), turn)
        if texts != [*(line(chat, past) for past in earlier for line in (said, answered)), said(chat, turn)]:
            raise ValueError(f"turn {turn} came with the wrong history, of {len(texts) // 2} turns")
        completion = _COMPLETION % answered(chat, turn).encode()
        if self.model_delay:
            self._loop.call_later(self.model_delay, respond, completion)
        else:
            respond(completion)

    def _complain(self, problem: str) -> None:
        if not self._problem.done():
            self._problem.set_result(problem)
