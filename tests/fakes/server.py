"""The base of every fake service: an aiohttp server on loopback, in a thread of its own."""

import asyncio
import threading

from aiohttp import web

from tests.harness.waiting import free_port


class FakeServer:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.loop = asyncio.new_event_loop()
        self.runner = None

    def routes(self):
        raise NotImplementedError

    def __enter__(self):
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def call(self, coroutine):
        """Runs a coroutine on the server's loop, and waits for its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    def start(self):
        self.call(self.serve())

    def stop(self):
        """Until the next `start`, connections are refused."""
        if self.runner:
            self.call(self.runner.cleanup())
            self.runner = None

    async def serve(self):
        app = web.Application(client_max_size=100_000_000)
        app.add_routes(self.routes())
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", self.port, backlog=4096).start()
