"""Gets one response from an agent's models: a second try, smaller requests, then each fallback."""

from collections.abc import Sequence

from core.agents.model.api import Model, Progress
from core.agents.model.dialogue import BYTES_PER_TOKEN, Dialogue, Response
from core.agents.protocol import Turn
from core.errors import Failure
from core.tools.table import provider_safe

ANSWER_TOKENS = 4096  # room left for the answer when `max_tokens` is not set


class Chain:
    """The models of one run."""

    def __init__(self, models: Sequence[Model], turn: Turn) -> None:
        self.models = models
        self.turn = turn
        self.shrunk: dict[str, int] = {}  # after an overflow, later rounds keep to the smaller size
        self.progress = Progress()

    async def respond(self, dialogue: Dialogue) -> Response:
        failures: list[Failure] = []
        for model in self.models:
            if failures:
                self.turn.note(f"{failures[-1].detail}; falling back to {model.label}")
            try:
                response = await self.persist(model, dialogue, second_try=not failures)
            except Failure as failure:
                failure.detail = f"{model.label}: {failure.detail}"
                failure.args = (failure.detail,)
                if self.progress.text or failure.cause == "filtered":
                    raise
                failures.append(failure)
            else:
                return _usable(response, dialogue)
        if len(failures) > 1:
            self.turn.note(failures[-1].detail)
        # If any of the models may come back, the request is worth a retry.
        raise next((failure for failure in failures if failure.kind != "permanent"), failures[0])

    async def persist(self, model: Model, whole: Dialogue, *, second_try: bool) -> Response:
        if model.label in self.shrunk:
            dialogue = whole.fitted(self.shrunk[model.label], spare_latest=False)
        else:
            room = min(model.max_tokens or ANSWER_TOKENS, model.context_tokens // 2)
            dialogue = whole.fitted((model.context_tokens - room) * BYTES_PER_TOKEN, spare_latest=True)
        while True:
            try:
                return await self.call(model, dialogue)
            except Failure as failure:
                if self.progress.text:
                    raise
                if failure.cause == "model_unavailable" and second_try and not failure.retry_after:
                    second_try, then = False, "trying once more"
                elif failure.cause == "model_refused" and whole.plain() != whole:
                    whole, dialogue, then = whole.plain(), dialogue.plain(), "trying a plainer request"
                elif failure.cause == "context_too_long" and (smaller := _halved(whole, dialogue.size())):
                    self.shrunk[model.label] = dialogue.size() // 2
                    dialogue, then = smaller, "the context is too long, trying a smaller request"
                else:
                    raise
                self.turn.note(f"{model.label}: {failure.detail}; {then}")

    async def call(self, model: Model, dialogue: Dialogue) -> Response:
        progress = self.progress = Progress(self.turn.show if self.turn.streaming else None)
        try:
            return await model.api.respond(model, dialogue, progress)
        finally:
            if progress.input_tokens or progress.output_tokens:
                self.turn.count_usage(model.label, progress.input_tokens, progress.output_tokens)


def _halved(whole: Dialogue, size: int) -> Dialogue | None:
    smaller = whole.fitted(size // 2, spare_latest=False)
    return smaller if smaller.size() < size else None


def _usable(response: Response, dialogue: Dialogue) -> Response:
    """Raises for a response that must not be recorded, so that a person's retry asks the model again."""
    if not (dialogue.tools and dialogue.may_call):
        response.pop("calls", None)
    model, calls = response["model"], response.get("calls", [])
    if response["finish"] == "filtered":
        raise Failure("filtered", f"{model}: the provider withheld the answer", kind="permanent")
    if not (calls or response["text"].strip()) and dialogue.may_call:
        why = (
            "used up max_tokens before it answered"
            if response["finish"] == "length"
            else "gave an empty answer"
        )
        raise Failure("empty_answer", f"{model} {why}", kind="permanent")
    response["text"] = _encodable(response["text"])
    taken = {call["id"] for past in dialogue.rounds for call in past.response["calls"]} | {""}
    for call in calls:
        if call["id"] in taken:  # some local servers give no ids, or always the same
            call["id"] = f"call_{len(taken)}_{len(dialogue.rounds)}"
        taken.add(call["id"])
        call["name"], call["arguments"] = provider_safe(call["name"]), _encodable(call["arguments"])
    if calls and response["finish"] == "length":
        calls[-1]["arguments"] = ""  # they may be cut, and still look whole
    return response


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, and a stream can split one."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
