"""What the rivals share: settings, the gateway, the transcript, and the calls that a turn makes."""

import asyncio
import hmac
import sys
import tomllib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import psycopg
import uvloop

from bench.script import HISTORY_TURNS
from core.heap import settle_heap

SETTINGS = tomllib.loads(Path("replyq.toml").read_text())
DATABASE_URL = SETTINGS["database_url"]
TURNS_AT_ONCE = SETTINGS["worker"]["concurrency"]
TELEGRAM, MODEL = SETTINGS["channels"]["tg"], SETTINGS["agents"]["assistant"]
SEND_URL = f"{TELEGRAM['api_url']}/bot{TELEGRAM['token']}/sendMessage"
COMPLETIONS_URL = f"{MODEL['base_url']}/chat/completions"
CONNECTIONS = 8

TABLE = """CREATE TABLE turns (
    chat bigint, id bigint, text text NOT NULL, reply text, sent boolean NOT NULL DEFAULT false,
    PRIMARY KEY (chat, id)
)"""
HISTORY = f"SELECT text, reply FROM turns WHERE chat = %s AND id < %s ORDER BY id DESC LIMIT {HISTORY_TURNS}"
KEEP = "INSERT INTO turns (chat, id, text, reply) VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING"


@dataclass
class Message:
    chat: int
    id: int
    text: str


def main(**roles: Callable[[], Coroutine[Any, Any, None] | None]) -> None:
    if sys.argv[1] == "migrate":
        with psycopg.connect(DATABASE_URL) as connection:
            connection.execute(TABLE)
    if (role := roles.get(sys.argv[1])) and (serving := role()):
        uvloop.run(serving)


async def serve(accept: Callable[[Message], Awaitable[Any]]) -> None:
    """The web server, route and options of replyq's gateway. `accept` returns once the message is on disk."""
    import uvicorn
    from fastapi import FastAPI, Request, Response

    async def webhook(request: Request) -> Response:
        secret = request.headers.get("x-telegram-bot-api-secret-token", "")
        if not hmac.compare_digest(secret, TELEGRAM["webhook_secret"]):
            return Response(status_code=401)
        message = orjson.loads(await request.body())["message"]
        await accept(Message(message["chat"]["id"], message["message_id"], message["text"]))
        return Response()

    app = FastAPI()
    app.add_route("/hooks/tg", webhook, ["POST"])
    options = {"log_config": None, "access_log": False, "server_header": False, "timeout_keep_alive": 75}
    settle_heap()
    await uvicorn.Server(uvicorn.Config(app, port=SETTINGS["server"]["port"], ws="none", **options)).serve()


def sdk_options() -> dict[str, Any]:
    """replyq's: no retries inside the SDK, and none of its headers about the machine."""
    import openai

    names = ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
    headers = {f"X-Stainless-{name}": openai.omit for name in names}
    return {
        "base_url": MODEL["base_url"],
        "api_key": MODEL["api_key"],
        "max_retries": 0,
        "default_headers": headers,
    }


def prompt(newest_first: Sequence[tuple[str, str]], text: str) -> bytes:
    messages = []
    for said, answered in reversed(newest_first):
        messages += {"role": "user", "content": said}, {"role": "assistant", "content": answered}
    return orjson.dumps({"model": "test", "messages": [*messages, {"role": "user", "content": text}]})


def text_of(completion: bytes) -> str:
    return str(orjson.loads(completion)["choices"][0]["message"]["content"])


class Pool:
    """Connections in autocommit, with prepared statements: one round trip for each query."""

    async def open(self) -> "Pool":
        self._free: asyncio.LifoQueue[psycopg.AsyncConnection] = asyncio.LifoQueue()
        for _ in range(CONNECTIONS):
            self._free.put_nowait(await psycopg.AsyncConnection.connect(DATABASE_URL, autocommit=True))
        return self

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[psycopg.AsyncConnection]:
        connection = await self._free.get()
        try:
            yield connection
        finally:
            self._free.put_nowait(connection)


class Turns:
    """The two steps of a turn, for an engine that runs them on an event loop. Fewer could not be durable."""

    async def open(self) -> None:
        import aiohttp
        import httpx2
        import openai

        transport = openai.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=0, keepalive_expiry=30))
        self._model = openai.AsyncOpenAI(http_client=transport, **sdk_options())
        self._raw = httpx2.Response
        self._telegram = aiohttp.ClientSession(raise_for_status=True)
        self._pool = await Pool().open()
        settle_heap()

    async def think(self, message: Message) -> str:
        async with self._pool.connection() as connection:
            history = await (await connection.execute(HISTORY, (message.chat, message.id))).fetchall()
        body = prompt(history, message.text)
        return text_of((await self._model.post(COMPLETIONS_URL, cast_to=self._raw, content=body)).content)

    async def send(self, message: Message, reply: str) -> None:
        async with self._pool.connection() as connection:
            await connection.execute(KEEP, (message.chat, message.id, message.text, reply))
        async with self._telegram.post(SEND_URL, json={"chat_id": message.chat, "text": reply}) as response:
            await response.read()
