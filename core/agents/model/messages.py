"""Anthropic's Messages API. Always streamed, as Anthropic requires of calls that may run long."""

import re
from base64 import b64encode
from contextlib import suppress
from typing import Any

import anthropic
import orjson

from core.agents.model.api import Api, Model, Progress, cut_short
from core.agents.model.dialogue import Dialogue, Response, Round
from core.agents.model.endpoint import Endpoint
from core.agents.protocol import Json, Prompt
from core.tools.table import Call

DEFAULT_MAX_TOKENS = 8192
BLANK = "(no text)"  # the API refuses a blank message
INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Messages(Api):
    sdk = anthropic

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, anthropic.AsyncAnthropic, open_telemetry=False)

    async def exchange(self, model: Model, dialogue: Dialogue, progress: Progress, options: Json) -> Response:
        async with await self.client.post(
            "/v1/messages",
            cast_to=object,
            content=orjson.dumps(_body(model, dialogue)),
            options=options,
            stream=True,
            stream_cls=anthropic.AsyncStream[object],
        ) as stream:
            blocks, stop = await _assembled(stream, progress)
        response = Response(model=model.label, text=progress.text, finish="stop")
        if stop == "refusal":
            response["finish"] = "filtered"
        elif stop in ("max_tokens", "model_context_window_exceeded"):
            response["finish"] = "length"
        if used := [block for block in blocks if block["type"] == "tool_use"]:
            response["calls"] = [
                Call(id=block["id"], name=block["name"], arguments=block.get("partial_json") or "{}")
                for block in used
            ]
            response["private"] = [
                block for block in blocks if block["type"] in ("thinking", "redacted_thinking")
            ]
        return response


async def _assembled(stream: anthropic.AsyncStream[Any], progress: Progress) -> tuple[list[Json], str]:
    blocks: dict[int, Json] = {}
    usage: dict[str, int] = {}
    stop = None
    async for event in stream:
        match event["type"]:
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta" if event["delta"]["type"] == "text_delta":
                progress.add(event["delta"]["text"])
            case "content_block_delta":
                block = blocks[event["index"]]
                for key in event["delta"].keys() & {"partial_json", "thinking", "signature"}:
                    block[key] = block.get(key, "") + progress.counted(event["delta"][key])
            case "message_start" | "message_delta":
                stop = event.get("delta", {}).get("stop_reason") or stop
                usage |= {
                    key: count
                    for key, count in (event.get("message", event).get("usage") or {}).items()
                    if count
                }
                progress.input_tokens = sum(usage.get(key, 0) for key in INPUT_TOKENS)
                progress.output_tokens = usage.get("output_tokens", 0)
    if not stop:
        raise cut_short()
    return list(blocks.values()), stop


def _body(model: Model, dialogue: Dialogue) -> Json:
    messages: list[Json] = []
    for past in dialogue.history:
        messages.append({"role": "user", "content": _filled(past.said)})
        messages.append({"role": "assistant", "content": _filled(past.answered)})
    messages.append({"role": "user", "content": _parts(dialogue.prompt)})
    for earlier in dialogue.rounds:
        messages += _round(earlier, model)
    body = {"model": model.name, "max_tokens": model.max_tokens or DEFAULT_MAX_TOKENS, **model.options}
    body |= {"messages": messages, "stream": True}
    if dialogue.instructions:
        body["system"] = dialogue.instructions
    if dialogue.tools:
        body["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": t.schema} for t in dialogue.tools
        ]
        if not dialogue.may_call:
            body["tool_choice"] = {"type": "none"}
    if dialogue.schema:
        with suppress(ValueError):  # a schema that the API cannot enforce; the instructions have it too
            form = {"type": "json_schema", "schema": anthropic.transform_schema(dialogue.schema)}
            body["output_config"] = model.options.get("output_config", {}) | {"format": form}
    return body


def _filled(text: str) -> str:
    return text if text.strip() else BLANK


def _parts(prompt: Prompt) -> list[Json]:
    sources = (
        {"type": "base64", "media_type": image.media_type, "data": b64encode(image.data).decode()}
        for image in prompt.images
    )
    return [
        *({"type": "image", "source": source} for source in sources),
        {"type": "text", "text": _filled(prompt.text)},
    ]


def _round(past: Round, model: Model) -> list[Json]:
    response = past.response
    said = list(response.get("private") or ()) if response["model"] == model.label else []
    if response["text"].strip():
        said.append({"type": "text", "text": response["text"]})
    results: list[Json] = []
    for call, result in zip(response["calls"], past.results, strict=True):
        call_id = re.sub(r"[^a-zA-Z0-9_-]", "_", call["id"])  # it may be another provider's
        arguments = orjson.Fragment("{}" if result.get("unreadable") else call["arguments"])
        said.append({"type": "tool_use", "id": call_id, "name": call["name"], "input": arguments})
        results.append(
            {
                "type": "tool_result",
                "tool_use_id": call_id,
                "content": _filled(result["text"]),
                "is_error": "error" in result,
            }
        )
    results += (part for prompt in past.steering for part in _parts(prompt))
    return [{"role": "assistant", "content": said}, {"role": "user", "content": results}]
