"""The two providers' formats for `FakeModel`: what each sends, and what each refuses."""

import json
import re

INPUT_TOKENS, OUTPUT_TOKENS = 10, 5


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def common_problem(request):
    if not request.model or not request.messages:
        return "model and messages are required"
    if not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in request.tools):
        return "a tool's name does not match '^[a-zA-Z0-9_-]{1,64}$'"
    if len(set(request.tools)) < len(request.tools):
        return "tool names must be unique"
    if "tool_choice" in request.body and not request.tools:
        return "tool_choice is only allowed when tools are specified"
    return None


class OpenAI:
    name = "openai"
    overflow = "This model's maximum context length is 8192 tokens. Please reduce the length of the messages."

    @staticmethod
    def problem(request):
        if request.body.get("tools") == []:
            return "Invalid 'tools': empty array."
        if "stream_options" in request.body and not request.streamed:
            return "The 'stream_options' parameter is only allowed when 'stream' is enabled."
        open_calls = []
        for message in [*request.messages, {"role": "user", "content": ""}]:
            if message["role"] == "tool":
                if message.get("tool_call_id") not in open_calls:
                    return (
                        "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'."
                    )
                open_calls.remove(message["tool_call_id"])
            elif open_calls:
                return "An assistant message with 'tool_calls' must be followed by tool messages."
            else:
                open_calls = [made["id"] for made in message.get("tool_calls", [])]
            if message.get("content") is None and not message.get("tool_calls"):
                return "Invalid value for 'content': expected a string, got null."
        return common_problem(request)

    @staticmethod
    def error(reply):
        kind = "server_error" if reply.status >= 500 else "invalid_request_error"
        return {"error": {"message": reply.message, "type": kind, "param": None, "code": reply.code}}

    @staticmethod
    def finish(reply):
        usual = "tool_calls" if reply.calls else "stop"
        return {"length": "length", "filtered": "content_filter", None: usual}[reply.finish]

    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 15}

    @classmethod
    def whole(cls, request, reply, calls):
        message = {"role": "assistant", "content": reply.text or None, "refusal": None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}
                for id, name, arguments in calls
            ]
        choice = {"index": 0, "message": message, "finish_reason": cls.finish(reply)}
        head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": request.model}
        return {**head, "choices": [choice], "usage": cls.usage}

    @classmethod
    def events(cls, request, reply, words, calls):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": request.model}

        def chunk(finish=None, **delta):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk(role="assistant", content="")
        for half in filter(None, halves(reply.reasoning)):
            yield chunk(reasoning_content=half)
        for word in words:
            yield chunk(content=word)
        for index, (id, name, arguments) in enumerate(calls):
            function = {"name": name, "arguments": ""}
            yield chunk(tool_calls=[{"index": index, "id": id, "type": "function", "function": function}])
            for half in halves(as_text(arguments)):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
        yield chunk(cls.finish(reply))
        if request.body.get("stream_options", {}).get("include_usage"):
            yield {**head, "choices": [], "usage": cls.usage}
        yield "[DONE]"

    @staticmethod
    def frame(event):
        return f"data: {as_text(event)}\n\n".encode()


class Anthropic:
    name = "anthropic"
    overflow = "prompt is too long: 210000 tokens > 200000 maximum"

    @staticmethod
    def problem(request):
        if "max_tokens" not in request.body or "anthropic-version" not in request.headers:
            return "max_tokens and the anthropic-version header are required"
        if request.parts("tool_use") and not request.tools:
            return "Requests which include `tool_use` or `tool_result` blocks must define `tools`."
        open_calls = []
        for message in [*request.messages, {"role": "user", "content": "."}]:
            parts = message["content"]
            parts = [{"type": "text", "text": parts}] if isinstance(parts, str) else parts
            if message["role"] not in ("user", "assistant"):
                return f"Unexpected role {message['role']!r}."
            if not parts or any(part["type"] == "text" and not part["text"].strip() for part in parts):
                return "text content blocks must contain non-whitespace text"
            answered = [part["tool_use_id"] for part in parts if part["type"] == "tool_result"]
            leading = [part.get("tool_use_id") for part in parts[: len(answered)]]
            if sorted(answered) != sorted(open_calls) or leading != answered:
                return "Each `tool_use` block must have a `tool_result` block immediately after, and only then."
            used = [part for part in parts if part["type"] == "tool_use"]
            if not all(
                re.fullmatch(r"[\w-]+", part["id"]) and isinstance(part["input"], dict) for part in used
            ):
                return "tool_use.id must match '^[a-zA-Z0-9_-]+$', and its input must be a dictionary"
            open_calls = [part["id"] for part in used]
        return common_problem(request)

    @staticmethod
    def error(reply):
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = kinds.get(reply.status, "api_error" if reply.status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": reply.message}}

    @staticmethod
    def finish(reply):
        usual = "tool_use" if reply.calls else "end_turn"
        return {"length": "max_tokens", "filtered": "refusal", None: usual}[reply.finish]

    @classmethod
    def whole(cls, request, reply, calls):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        content += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.model}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        return {**head, "content": content, "stop_reason": cls.finish(reply), "usage": usage}

    @classmethod
    def events(cls, request, reply, words, calls):
        empty = {
            "content": [],
            "stop_reason": None,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1},
        }
        yield {"type": "message_start", "message": cls.whole(request, reply, []) | empty}
        blocks = [({"type": "text", "text": ""}, "text_delta", "text", words)] if words else []
        for id, name, arguments in calls:
            block = {"type": "tool_use", "id": id, "name": name, "input": {}}
            blocks.append((block, "input_json_delta", "partial_json", halves(as_text(arguments or ""))))
        if reply.reasoning:
            thinking = {"type": "thinking", "thinking": "", "signature": ""}
            blocks.insert(0, (thinking, "thinking_delta", "thinking", halves(reply.reasoning)))
        for index, (block, kind, key, pieces) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for piece in pieces:
                yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
            if key == "thinking":
                signed = {"type": "signature_delta", "signature": "signed"}
                yield {"type": "content_block_delta", "index": index, "delta": signed}
            yield {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": OUTPUT_TOKENS}
        yield {"type": "message_delta", "delta": {"stop_reason": cls.finish(reply)}, "usage": usage}
        yield {"type": "message_stop"}

    @staticmethod
    def frame(event):
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
