"""A plan: its schema, whether an answer is one, what it lacks, and how it reads."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator

MAX_STEPS = 50
MAX_QUESTIONS = 10

Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]

# Written out, since providers' strict modes take no defaults and want every property required.
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "goal": {"type": "string", "description": "What the person wants, in one sentence."},
        "steps": {"type": "array", "items": {"type": "string"}, "description": "What to do, in order."},
        "done_when": {"type": "string", "description": "How to check that the goal is met."},
        "questions": {
            "type": "array",
            "items": {"type": "string"},
            "description": "What only the person can answer, and must before work starts. Usually empty.",
        },
    },
    "required": ["goal", "steps", "done_when", "questions"],
    "additionalProperties": False,
}


class NoAnswer(ValueError):
    """The answer is not what was asked for, as when it is prose or cut short. Asking again may help."""


class InvalidPlan(ValueError):
    """Says where a plan breaks the schema, without quoting it."""


class Plan(BaseModel):
    """Parts may be missing; a plan with none missing and no questions can be approved."""

    model_config = ConfigDict(frozen=True)

    goal: Line = ""
    steps: Annotated[list[Line], Field(max_length=MAX_STEPS)] = []
    done_when: Line = ""
    questions: Annotated[list[Line], Field(max_length=MAX_QUESTIONS)] = []

    @field_validator("steps", "questions")
    @classmethod
    def _without_blanks(cls, lines: list[str]) -> list[str]:
        return [line for line in lines if line]

    @property
    def missing(self) -> list[str]:
        return [part for part in ("goal", "steps", "done_when") if not getattr(self, part)]

    def completed_by(self, other: "Plan") -> "Plan":
        """Takes only the missing parts, and any questions, so that completion rewrites nothing."""
        parts = {part: getattr(other, part) for part in self.missing}
        plan = self.model_copy(update=parts | {"questions": other.questions})
        if plan.missing and not plan.questions:
            raise NoAnswer(f"the plan still lacks {', '.join(plan.missing)}")
        return plan

    @property
    def readable(self) -> str:
        steps = "\n".join(f"{number}. {step}" for number, step in enumerate(self.steps, 1))
        return f"**Plan:** {self.goal}\n\n{steps}\n\n**Done when:** {self.done_when}"


def parse(answer: str) -> Plan:
    """The plan in an answer that is one JSON object, bare or in a code block."""
    around = re.split(r"^```\w*", answer, maxsplit=2, flags=re.MULTILINE)
    try:
        return Plan.model_validate_json(around[1] if len(around) == 3 else answer)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "json_invalid":
            raise NoAnswer("the answer is not JSON") from None
        where = ".".join(map(str, problem["loc"])) or "the answer"
        raise InvalidPlan(f"{where} does not fit the plan's schema ({problem['type']})") from None
