"""A real MCP server, on the official SDK, whose tools log each call and can be made to block, fail or die.

    tools = ToolServer(tmp_path / "tools")
    app = deploy(tools={"ops": tools.settings(approve="never")}, ...)  # over stdio, started by the worker
    with tools.over_http(): ...  # `settings` now gives its URL; it outlives workers and starts at once

Reads: `read(path)`, `lookup(key)`, `flood(size, binary)`, `environment()`.
Writes: `write(path, text)`, `send_invoice(to)`.
"""

import asyncio
import base64
import contextlib
import json
import os
import socket
import sys
import threading
from pathlib import Path


class ToolServer:
    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "files").mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "calls.jsonl"
        self.log.touch()
        self.url = None

    def settings(self, **more):
        """A `[tools.NAME]` table."""
        command = [sys.executable, "-P", __file__, str(self.folder)]
        return ({"url": self.url} if self.url else {"command": command}) | more

    def calls(self, tool=None):
        """The calls that began, oldest first: `{tool, arguments, pid}`."""
        calls = [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
        return [call for call in calls if tool in (None, call["tool"])]

    def block(self, tool):
        """Until `release`, a call is logged and then waits."""
        self.set_mode(tool, "block")

    def fail(self, tool):
        self.set_mode(tool, "fail")

    def die(self, tool):
        """The next call is logged, and then the process ends. Only over stdio."""
        self.set_mode(tool, "die")

    def release(self, tool):
        self.set_mode(tool, "")

    def reset(self):
        for path in (*self.folder.glob("*.mode"), *self.folder.glob("files/*")):
            path.unlink()
        self.log.write_text("")

    def set_mode(self, tool, mode):
        (self.folder / "next.mode").write_text(mode)
        (self.folder / "next.mode").replace(self.folder / f"{tool}.mode")

    def mode(self, tool):
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / f"{tool}.mode").read_text()
        return ""

    async def begin(self, tool, **arguments):
        from mcp.server.mcpserver.exceptions import ToolError

        with self.log.open("a") as log:
            log.write(json.dumps({"tool": tool, "arguments": arguments, "pid": os.getpid()}) + "\n")
        while (mode := self.mode(tool)) == "block":
            await asyncio.sleep(0.01)
        if mode == "fail":
            raise ToolError(f"{tool} is out of order")
        if mode == "die":
            self.release(tool)
            os._exit(1)

    def build(self):
        from mcp.server import MCPServer
        from mcp.types import ImageContent, ToolAnnotations

        server = MCPServer("test-tools", log_level="ERROR")
        reading = server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
        writing = server.tool(structured_output=False)

        @reading
        async def read(path: str):
            """Returns a file's text."""
            await self.begin("read", path=path)
            file = self.folder / "files" / path
            return file.read_text() if file.exists() else "(no such file)"

        @reading
        async def lookup(key: str, seconds: float = 0):
            """Looks a key up."""
            await self.begin("lookup", key=key)
            await asyncio.sleep(seconds)
            return f"value of {key}"

        @reading
        async def flood(size: int, binary: bool = False):
            """Returns this many bytes."""
            await self.begin("flood", size=size, binary=binary)
            if binary:
                data = base64.b64encode((bytes(range(256)) * (size // 256 + 1))[:size]).decode()
                return ImageContent(type="image", data=data, mime_type="image/png")
            return "".join(f"{number:099}\n" for number in range(size // 100))

        @reading
        async def environment():
            """Returns the server's environment."""
            await self.begin("environment")
            return json.dumps(dict(os.environ))

        @writing
        async def write(path: str, text: str):
            """Replaces a file's text."""
            await self.begin("write", path=path, text=text)
            (self.folder / "files" / path).write_text(text)
            return f"wrote {path}"

        @writing
        async def send_invoice(to: str):
            """Sends an invoice."""
            await self.begin("send_invoice", to=to)
            return f"invoice sent to {to}"

        return server

    @contextlib.contextmanager
    def over_http(self):
        """Serves from a thread of this process. Entered again, it comes back on the same port."""
        import uvicorn

        port = int(self.url.split(":")[2].split("/")[0]) if self.url else 0
        listener = socket.create_server(("127.0.0.1", port))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        app = self.build().streamable_http_app()
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0, loop="asyncio")
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield self
        finally:
            server.should_exit = True
            thread.join()
            listener.close()


if __name__ == "__main__":
    ToolServer(sys.argv[1]).build().run()
