"""The least HTTP/1.1 that does the job. The fakes share their cores with the target, so they must be cheap."""

import asyncio
from collections.abc import Callable
from typing import Any

import httptools

Respond = Callable[[bytes], None]
Handler = Callable[[bytes, bytes, Respond], None]  # takes a path and a body, and responds now or later

_OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"


class _Parsing(asyncio.Protocol):
    parser: httptools.HttpRequestParser | httptools.HttpResponseParser
    transport: asyncio.Transport

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)


class Serving(_Parsing):
    def __init__(self, handler: Handler) -> None:
        self.parser = httptools.HttpRequestParser(self)
        self.handler = handler
        self.path = self.body = b""

    def on_url(self, piece: bytes) -> None:
        self.path += piece

    def on_body(self, piece: bytes) -> None:
        self.body += piece

    def on_message_complete(self) -> None:
        path, body, self.path, self.body = self.path, self.body, b"", b""
        self.handler(path, body, self.respond)

    def respond(self, body: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(_OK % (len(body), body))


class Calling(_Parsing):
    """One kept-alive connection, with one request at a time."""

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.status: asyncio.Future[int] | None = None

    def post(self, head: bytes, body: bytes) -> asyncio.Future[int]:
        """The status of the response, or 0 if the connection is lost."""
        self.status = asyncio.get_running_loop().create_future()
        self.transport.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        return self.status

    def on_message_complete(self) -> None:
        assert isinstance(self.parser, httptools.HttpResponseParser)
        self._end(self.parser.get_status_code())

    def connection_lost(self, error: Exception | None) -> None:
        self._end(0)

    def _end(self, status: int) -> None:
        if self.status and not self.status.done():
            self.status.set_result(status)
