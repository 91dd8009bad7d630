"""The terms in which a turn's steps are recorded."""

from typing import Literal, Protocol

# read: free to repeat. write: never repeated without proof. idempotent: a write declared safe to repeat.
Effect = Literal["read", "write", "idempotent"]
Approvers = Literal["sender", "admins"]
StepKind = Literal["model", "tool", "handover", "stage", "question", "other"]

# begun: its intent is committed. unsent: it failed and had no effect. ended: it was seen to end in an error.
# settled: a person said that it happened.
StepState = Literal["begun", "unsent", "ended", "done", "settled"]


class StepFacts(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def effect(self) -> Effect: ...
    @property
    def kind(self) -> StepKind: ...
    @property
    def state(self) -> StepState: ...


def is_unknown(step: StepFacts) -> bool:
    """It may have changed the world, and may not be repeated."""
    return step.state == "begun" and step.effect == "write"


def may_have_written(step: StepFacts) -> bool:
    return step.effect != "read" and step.state != "unsent"


def began_work(step: StepFacts) -> bool:
    """A model responded, or an agent or a tool was handed something."""
    return step.kind in ("model", "tool", "handover") and step.state != "unsent"
