"""The loop: a response, then its tool calls, until a response has none."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from config.agents.model import ModelChoice, ModelSettings
from core.agents import Agents
from core.agents.model.api import Api, Model, Progress
from core.agents.model.chain import Chain
from core.agents.model.dialogue import Dialogue, Response, Round
from core.agents.model.endpoint import Endpoint
from core.agents.model.failures import ProviderFailure
from core.agents.protocol import Action, Agent, Brief, Json, Prompt, Turn
from core.errors import Failure
from core.rules.stalls import Stalls, Use

CUT_SHORT = "\n\n_(The answer was cut off at the model's length limit.)_"
CLOSING = (
    "You have reached the limit of tool calls for this request. Tell the person what is done, "
    "what is not, and what you would do next. Do not claim anything that the results do not show."
)


class ModelAgent(Agent):
    def __init__(self, name: str, settings: ModelSettings, agents: Agents) -> None:
        self.name = name
        self.settings = settings
        self.toolbox = agents.toolbox if settings.tools or settings.builtins else None
        self.apis: dict[Endpoint, Api] = {}
        choices = (settings, *settings.fallbacks)
        # A model that hangs must leave time for its fallbacks inside the step's deadline.
        share = agents.settings.worker.step_timeout / len(choices) if settings.fallbacks else None
        self.models = [self.model(choice, share) for choice in choices]
        self.frozen: Json = {
            "models": [_frozen(model) for model in self.models],
            "instructions": settings.instructions,
            "builtins": None if settings.builtins is None else list(settings.builtins),
            "max_rounds": settings.max_rounds,
        }

    def model(self, choice: ModelChoice, timeout: float | None) -> Model:
        endpoint = Endpoint.of(choice)
        if endpoint not in self.apis:
            self.apis[endpoint] = _api(endpoint)
        limits = choice.max_tokens, choice.context_tokens, choice.timeout or timeout
        return Model(self.apis[endpoint], choice.model, *limits, choice.options)

    def freeze(self) -> Json:
        return self.frozen

    def thaw(self, frozen: Json) -> Sequence[Model]:
        """The run's own models, on today's keys."""
        if frozen == self.frozen:
            return self.models
        models = []
        for kept in frozen.get("models") or [{}]:
            alike = [model for model in self.models if model.api.endpoint.digest == kept.get("endpoint")]
            if alike:
                today = next((model for model in alike if model.label == kept["label"]), alike[0])
                models.append(
                    replace(today, **{key: value for key, value in kept.items() if key != "endpoint"})
                )
            elif not models:
                detail = f"agents.{self.name} no longer has the endpoint that this request began with"
                raise Failure("settings_gone", detail, kind="gone")
        return models

    async def run(self, brief: Brief, turn: Turn) -> str:
        chain = Chain(self.thaw(brief.frozen), turn)
        form = f"Answer only with JSON of this schema:\n{json.dumps(brief.schema)}" if brief.schema else ""
        instructions = "\n\n".join(
            filter(None, (brief.frozen["instructions"], brief.context, brief.recovery, form))
        )
        dialogue = Dialogue(instructions, brief.prompt, brief.history, schema=brief.schema)

        if not self.toolbox:
            if "calls" in (response := await _respond(chain, dialogue)):
                raise Failure("settings_gone", f"agents.{self.name} no longer has tools", kind="gone")
            return _answer(response)
        servers = [server for server in self.settings.tools if server in brief.tools]
        tools = await self.toolbox.open(turn, servers, brief.frozen["builtins"], read_only=brief.read_only)
        dialogue = replace(dialogue, tools=tools.offered)
        stalls = Stalls()
        for number in range(1, brief.frozen["max_rounds"] + 1):
            response = await _respond(chain, dialogue)
            if not (calls := response.get("calls")):
                return _answer(response)
            results = await tools.run(f"tool.{number}", calls)
            uses = [
                Use(call["name"], call["arguments"], result["effect"], result["text"], "error" in result)
                for call, result in zip(calls, results, strict=True)
            ]
            if nudge := stalls.after(uses):
                results[-1] = results[-1] | {"text": f"{results[-1]['text']}\n\n[A note from replyq: {nudge}]"}
            done = Round(response, results, await turn.steering(f"steering.{number}"))
            dialogue = replace(dialogue, rounds=[*dialogue.rounds, done])
        closing = replace(dialogue, instructions=f"{instructions}\n\n{CLOSING}".lstrip(), may_call=False)
        return f"{_answer(await _respond(chain, closing))}\n\n{_account(dialogue.rounds)}".lstrip()

    async def check(self) -> str:
        for model in self.models:
            try:
                await model.api.respond(model, Dialogue("", Prompt("Reply with one word.")), Progress())
            except Failure as failure:
                said = (
                    f": {failure.message}" if isinstance(failure, ProviderFailure) and failure.message else ""
                )
                raise Failure(
                    failure.cause, f"{model.label}: {failure.detail}{said}", kind=failure.kind
                ) from None
        return f"{', '.join(model.label for model in self.models)} answered"

    async def close(self) -> None:
        for api in self.apis.values():
            await api.client.close()


def _api(endpoint: Endpoint) -> Api:
    if endpoint.provider == "anthropic":
        from core.agents.model.messages import Messages

        return Messages(endpoint)
    from core.agents.model.chat_completions import ChatCompletions

    return ChatCompletions(endpoint)


def _frozen(model: Model) -> Json:
    kept = {key: getattr(model, key) for key in ("label", "max_tokens", "context_tokens", "options")}
    return kept | {"endpoint": model.api.endpoint.digest}


async def _respond(chain: Chain, dialogue: Dialogue) -> Response:
    name, action = f"model.{len(dialogue.rounds) + 1}", Action(chain.models[0].label, kind="model")
    call = cast(Callable[[], Awaitable[Json]], partial(chain.respond, dialogue))
    return cast(Response, await chain.turn.step(name, action, call, last=lambda result: "calls" not in result))


def _answer(response: Response) -> str:
    return response["text"] + CUT_SHORT if response["finish"] == "length" else response["text"]


def _account(rounds: Sequence[Round]) -> str:
    """Where a turn stands at the round limit: from the record, whatever the model claims."""
    changes = Counter(
        call["name"] + (" (failed)" if "error" in result else "")
        for past in rounds
        for call, result in zip(past.response["calls"], past.results, strict=True)
        if result["effect"] != "read"
    )
    made = ", ".join(f"`{name}` × {count}" for name, count in changes.items()) or "none"
    return (
        f"I stopped at the limit of {len(rounds)} rounds of tool calls, so this may be unfinished. "
        f"Calls that change something: {made}."
    )
