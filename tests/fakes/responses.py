"""`FakeModel` with OpenAI's Responses API too, which is the only one that Codex speaks."""

import asyncio

from aiohttp import web

from tests.fakes import model_wire
from tests.fakes.model import FakeModel, Request


class Responses(model_wire.OpenAI):
    name = "responses"

    @staticmethod
    def problem(request):
        items = request.body["input"]
        called = {item["call_id"] for item in items if item["type"] == "function_call"}
        answered = {item["call_id"] for item in items if item["type"] == "function_call_output"}
        if called != answered:
            return "No tool output found for function call."
        wanted = request.body.get("text", {}).get("format", {})
        return loose(wanted["schema"]) if wanted.get("strict") else None

    @staticmethod
    def events(request, reply, words, calls):
        message = {"type": "message", "id": f"msg_{request.at}", "role": "assistant"}
        if words:
            yield {"type": "response.output_item.added", "item": {**message, "content": []}}
            yield from ({"type": "response.output_text.delta", "delta": word} for word in words)
            content = [{"type": "output_text", "text": reply.text}]
            yield {"type": "response.output_item.done", "item": {**message, "content": content}}
        for id, name, arguments in calls:
            item = {"call_id": id, "name": name, "arguments": model_wire.as_text(arguments)}
            yield {"type": "response.output_item.done", "item": {"type": "function_call", **item}}
        usage = {"input_tokens": model_wire.INPUT_TOKENS, "output_tokens": model_wire.OUTPUT_TOKENS}
        usage["total_tokens"] = sum(usage.values())
        yield {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}}


def loose(schema):
    """Why strict structured output refuses this schema, if it does."""
    properties = schema.get("properties", {})
    if properties and (schema.get("additionalProperties", True) or set(schema["required"]) != set(properties)):
        return "Invalid schema: every property must be required, and additionalProperties false."
    inner = [*properties.values(), *filter(None, [schema.get("items")])]
    return next(filter(None, map(loose, inner)), None)


def as_message(item):
    if item["type"] == "function_call_output":
        return {"role": "tool", "content": str(item["output"])}
    parts = [
        {**part, "type": "image" if part["type"] == "input_image" else "text"}
        for part in item.get("content") or []
    ]
    role = item.get("role", "assistant")
    return {"role": "system" if role == "developer" else role, "content": parts}


class FakeResponsesModel(FakeModel):
    def routes(self):
        return [*super().routes(), web.post("/v1/responses", self.handle_responses)]

    async def handle_responses(self, http):
        body = await http.json()
        request = Request(Responses.name, http.headers, {"messages": [*map(as_message, body["input"])], **body})
        self.requests.append(request)
        try:
            return await self.respond(http, Responses, request, await self.choose(Responses, request))
        except (asyncio.CancelledError, ConnectionError):
            request.hung_up = True
            raise
