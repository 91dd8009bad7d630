"""OpenAI's Chat Completions API, which most other providers and local servers speak too."""

import json
from base64 import b64encode
from typing import Any

import openai
import orjson

from core.agents.model.api import Api, Model, Progress, cut_short
from core.agents.model.dialogue import Dialogue, Response, Round
from core.agents.model.endpoint import Endpoint
from core.agents.model.failures import refusal
from core.agents.protocol import Json, Prompt, refuse_too_long
from core.tools.table import Call

# They describe this machine, no server needs them, and each costs CPU time on every call.
TELEMETRY = [
    f"X-Stainless-{name}"
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
]

BYTES_A_CHARACTER = 12  # at most, as two JSON escapes


class ChatCompletions(Api):
    sdk = openai

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, openai.AsyncOpenAI, default_headers=dict.fromkeys(TELEMETRY, openai.omit))
        if not endpoint.is_home:
            self.client.organization = self.client.project = self.client.admin_api_key = None
        self.url = f"{endpoint.url}/chat/completions"

    async def exchange(self, model: Model, dialogue: Dialogue, progress: Progress, options: Json) -> Response:
        # `post` with bytes in and JSON out skips the SDK's typed layers, which cost more than the call itself.
        streamed = {"stream": True, "stream_options": {"include_usage": True}} if progress.show else {}
        async with await self.client.post(
            self.url,
            cast_to=object,
            content=orjson.dumps(streamed | self.body(model, dialogue)),
            options=options,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        ) as stream:
            if streamed and not stream.response.headers.get("content-type", "").startswith("application/json"):
                return self.read(model, await _assembled(stream, progress), progress)
            whole = bytearray()
            async for piece in stream.response.aiter_bytes():
                whole += piece
                refuse_too_long(len(whole) // BYTES_A_CHARACTER)
        return self.read(model, json.loads(whole), progress)

    def body(self, model: Model, dialogue: Dialogue) -> Json:
        messages: list[Json] = (
            [{"role": "system", "content": dialogue.instructions}] if dialogue.instructions else []
        )
        for past in dialogue.history:
            messages += {"role": "user", "content": past.said}, {"role": "assistant", "content": past.answered}
        messages.append(_user(dialogue.prompt))
        for earlier in dialogue.rounds:
            messages += _round(earlier, model)
        body = {"model": model.name, "messages": messages, **model.options}
        if model.max_tokens:
            body["max_completion_tokens" if self.endpoint.is_home else "max_tokens"] = model.max_tokens
        if dialogue.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": t.name, "description": t.description, "parameters": t.schema},
                }
                for t in dialogue.tools
            ]
            if not dialogue.may_call:
                body["tool_choice"] = "none"
        # Local servers force the format from the first token, which would rule out tool calls.
        if dialogue.schema and (self.endpoint.is_home or not dialogue.tools):
            named = {"name": "answer", "schema": dialogue.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        return body

    def read(self, model: Model, completion: Json, progress: Progress) -> Response:
        if completion.get("error"):
            raise refusal(200, {}, completion, self.endpoint)
        if usage := completion.get("usage"):
            progress.input_tokens = int(usage.get("prompt_tokens") or 0)
            progress.output_tokens = int(usage.get("completion_tokens") or 0)
        choice = completion["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        if finish in ("error", "abort", "insufficient_system_resource"):
            raise cut_short()
        response = Response(model=model.label, text=_text(message.get("content")), finish="stop")
        refuse_too_long(len(response["text"]))
        if finish == "content_filter" or message.get("refusal"):
            response["finish"] = "filtered"
        elif finish == "length":
            response["finish"] = "length"
        if made := message.get("tool_calls"):
            response["calls"] = [_call(call) for call in made]
            # DeepSeek and Gemini refuse a next request that lacks these.
            reasoning, extras = message.get("reasoning_content"), [call.get("extra_content") for call in made]
            if reasoning or any(extras):
                response["private"] = {"reasoning": reasoning, "extras": extras}
        return response


async def _assembled(stream: openai.AsyncStream[Any], progress: Progress) -> Json:
    """The completion that a stream's chunks add up to."""
    finish = usage = None
    others = {"refusal": "", "reasoning_content": ""}
    calls: list[Json] = []
    at_index: dict[int | None, Json] = {}
    async for chunk in stream:
        usage = chunk.get("usage") or usage
        for choice in (chunk.get("choices") or ())[:1]:
            finish = choice.get("finish_reason") or finish
            delta = choice.get("delta") or {}
            if piece := _text(delta.get("content")):
                progress.add(piece)
            for key in others:
                others[key] += progress.counted(delta.get(key) or "")
            for part in delta.get("tool_calls") or ():
                call = at_index.get(part.get("index"))
                # Some servers give every call the same index; a new id tells them apart.
                if call is None or (part.get("id") or call["id"]) != call["id"]:
                    call = at_index[part.get("index")] = part | {
                        "id": part.get("id"),
                        "function": {"arguments": ""},
                    }
                    calls.append(call)
                function = part.get("function") or {}
                call["function"]["name"] = function.get("name") or call["function"].get("name")
                call["function"]["arguments"] += progress.counted(function.get("arguments") or "")
    if not finish:
        raise cut_short()
    message = {"content": progress.text, "tool_calls": calls, **others}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def _call(call: Json) -> Call:
    arguments = call["function"].get("arguments") or "{}"
    return Call(
        id=call.get("id") or "",
        name=call["function"].get("name") or "",
        arguments=arguments if isinstance(arguments, str) else json.dumps(arguments),
    )


def _user(prompt: Prompt) -> Json:
    if not prompt.images:
        return {"role": "user", "content": prompt.text}
    urls = (f"data:{image.media_type};base64,{b64encode(image.data).decode()}" for image in prompt.images)
    parts: list[Json] = [{"type": "text", "text": prompt.text}] if prompt.text else []
    return {
        "role": "user",
        "content": parts + [{"type": "image_url", "image_url": {"url": url}} for url in urls],
    }


def _round(past: Round, model: Model) -> list[Json]:
    response = past.response
    made: list[Json] = []
    results = []
    for call, result in zip(response["calls"], past.results, strict=True):
        # Servers that parse earlier arguments refuse ones that are not JSON.
        arguments = "{}" if result.get("unreadable") else call["arguments"]
        made.append(
            {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": arguments}}
        )
        results.append({"role": "tool", "tool_call_id": call["id"], "content": result["text"]})
    message = {"role": "assistant", "content": response["text"] or None, "tool_calls": made}
    if response["model"] == model.label and (private := response.get("private")):
        if private["reasoning"]:
            message["reasoning_content"] = private["reasoning"]
        for sent, extra in zip(made, private["extras"], strict=True):
            sent |= {"extra_content": extra} if extra else {}
    return [message, *results, *map(_user, past.steering)]
