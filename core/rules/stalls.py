"""Notices a tool loop that is going nowhere, and words the nudge that the model gets."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from core.rules.steps import Effect

READ_ROUNDS = 15
REPEATS = 3
FAILURES, OF_LAST = 5, 8

NUDGES = {
    "reading": f"you have only read for {READ_ROUNDS} rounds. Act on what you know, or answer.",
    "repeating": f"you made the same call {REPEATS} times and got the same result. Try another way, or answer.",
    "failing": "most of your recent calls failed. Change your approach, or tell the person what is in the way.",
}


@dataclass(frozen=True, slots=True)
class Use:
    """One finished call."""

    tool: str
    arguments: str
    effect: Effect
    result: str
    failed: bool


class Stalls:
    """Follows one turn's rounds. The same rounds always give the same nudges, each kind at most once."""

    def __init__(self) -> None:
        self.read_rounds = 0
        self.uses: Counter[Use] = Counter()
        self.failures: deque[bool] = deque(maxlen=OF_LAST)
        self.nudged: set[str] = set()

    def after(self, uses: Sequence[Use]) -> str:
        """The nudge that this round has earned, if any."""
        self.read_rounds = self.read_rounds + 1 if all(use.effect == "read" for use in uses) else 0
        self.uses.update(uses)
        self.failures.extend(use.failed for use in uses)
        stalled = {
            "reading": self.read_rounds >= READ_ROUNDS,
            "repeating": any(self.uses[use] >= REPEATS for use in uses),
            "failing": sum(self.failures) >= FAILURES,
        }
        new = [kind for kind, found in stalled.items() if found and kind not in self.nudged]
        self.nudged.update(new)
        return " Also, ".join(NUDGES[kind] for kind in new)
