"""What an ACP agent may call on us. We offer it neither files nor a terminal."""

from collections import defaultdict
from typing import Any

from acp import schema

from core.agents.external import paragraphs, with_options
from core.agents.external.session import Relay
from core.agents.protocol import Json

LOOKING = ("read", "search", "think")
HARMLESS = (*LOOKING, "fetch")


class Client:
    def __init__(self, relay: Relay, read_only: bool) -> None:
        self.listening = False  # loading a thread replays its history
        self._relay = relay
        self._read_only = read_only
        self._calls: dict[str, Json] = defaultdict(dict)
        self._refused: set[str] = set()

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if not self.listening:
            return
        if isinstance(update, schema.AgentMessageChunk) and isinstance(update.content, schema.TextContentBlock):
            self._relay.say((update.message_id, len(self._calls)), update.content.text)
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            call = self._note(update)
            if call.get("status") in ("completed", "failed") or update.tool_call_id in self._refused:
                self._relay.running.discard(update.tool_call_id)
            elif call.get("status") == "in_progress" and call.get("kind") not in HARMLESS:
                self._relay.running.add(update.tool_call_id)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        call = self._note(tool_call)
        # Never "always": that would approve later calls unseen.
        once = {option.kind: option.option_id for option in options}
        possible = (
            self.listening and "allow_once" in once and (not self._read_only or call.get("kind") in LOOKING)
        )
        self._relay.running.discard(tool_call.tool_call_id)
        if possible and await self._relay.approve(call.get("name") or call.get("kind", "tool"), _shown(call)):
            choice: str | None = once["allow_once"]
            if call.get("kind") not in HARMLESS:
                self._relay.running.add(tool_call.tool_call_id)
        else:
            choice = None if self._relay.closed else once.get("reject_once")
            self._refused.add(tool_call.tool_call_id)
            self._relay.running.discard(tool_call.tool_call_id)
        if choice is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=choice)
        )

    async def create_elicitation(self, message: str, mode: Any, **_: Any) -> Any:
        """Asks for a form's fields one by one, if all are text."""
        form = getattr(mode, "requested_schema", None)
        fields = form.properties if form and self.listening else None
        if not fields or any(field.type != "string" for field in fields.values()):
            return schema.DeclineElicitationResponse(action="decline")
        content: Json = {}
        for name, field in fields.items():
            choices = {one.title: one.const for one in field.one_of or []} | {
                one: one for one in field.enum or []
            }
            asked = paragraphs(message, field.title or (name if len(fields) > 1 else ""), field.description)
            if not (text := await self._relay.inquire(with_options(asked, [*choices]))):
                return schema.CancelElicitationResponse(action="cancel")
            content[name] = choices.get(text, text)
        return schema.AcceptElicitationResponse.model_validate({"action": "accept", "content": content})

    def _note(self, update: schema.ToolCall | schema.ToolCallUpdate) -> Json:
        """All that is known of a call: each update holds only what has changed."""
        self._relay.heard.set()
        self._calls[update.tool_call_id] |= update.model_dump(mode="json", exclude_none=True)
        return self._calls[update.tool_call_id]


def _shown(call: Json) -> Json:
    details = call.get("raw_input") or call.get("content")
    return {"title": call.get("title")} | (details if isinstance(details, dict) else {"input": details})
