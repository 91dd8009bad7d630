"""The form of a registry file: one project, its goals and its bindings."""

from collections import Counter
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from config.base import Id, Section

ANY = "*"

Ids = Annotated[
    tuple[Id, ...],
    BeforeValidator(lambda ids: [ids] if isinstance(ids, str | int) else ids),
    Field(min_length=1),
]


class Goal(Section):
    id: Id
    instructions: str


class Binding(Section):
    channel: str
    chats: Ids = (ANY,)
    senders: Ids = (ANY,)
    agent: str | None = None
    tools: tuple[str, ...] | None = None


class Project(Section):
    project: Id
    goals: tuple[Goal, ...] = ()
    bindings: tuple[Binding, ...] = ()

    @model_validator(mode="after")
    def _goal_ids_differ(self) -> Self:
        for goal_id, count in Counter(goal.id for goal in self.goals).items():
            if count > 1:
                raise ValueError(f"goals: the id {goal_id!r} is used {count} times; give each its own")
        return self
