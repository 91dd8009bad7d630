"""The loop of the small ACP and HTTP agents: a Chat Completions model with two tools, `shell` and `ask`."""

import asyncio
import contextlib
import json
import os
import signal
from urllib.parse import urlsplit


class ModelFailed(Exception):
    def __init__(self, status=None):
        self.status = status


async def complete(url, messages, on_text):
    """Appends the model's next message. Returns its tool call, if any, as (id, name, arguments)."""
    text, call = "", {"id": "", "name": "", "arguments": ""}
    async for delta in deltas(url, messages):
        if delta.get("content"):
            text += delta["content"]
            await on_text(delta["content"])
        for piece in delta.get("tool_calls", []):
            for key, value in {"id": piece.get("id", ""), **piece["function"]}.items():
                call[key] += value
    messages.append({"role": "assistant", "content": text})
    return call["id"] and (call["id"], call["name"], json.loads(call["arguments"]))


async def deltas(url, messages):
    # By hand, since importing an HTTP client would add to every start of the ACP agent.
    body = json.dumps({"model": "toy", "stream": True, "messages": messages}).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    with contextlib.closing(writer):
        writer.write(b"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        if (status := int((await reader.readline()).split()[1])) != 200:
            raise ModelFailed(status)
        async for line in reader:
            if line.startswith(b"data: [DONE]"):
                return
            if line.startswith(b"data: "):
                yield json.loads(line[6:])["choices"][0]["delta"]
    raise ModelFailed


def add_result(messages, call, result):
    function = {"name": call[1], "arguments": json.dumps(call[2])}
    messages[-1]["tool_calls"] = [{"id": call[0], "type": "function", "function": function}]
    messages.append({"role": "tool", "tool_call_id": call[0], "content": result})


async def shell(command, cwd):
    """In a session of its own, as real agents run commands."""
    process = await asyncio.create_subprocess_shell(command, cwd=cwd, stdout=-1, start_new_session=True)
    try:
        return (await process.communicate())[0].decode()
    except asyncio.CancelledError:
        os.killpg(process.pid, signal.SIGKILL)
        raise
