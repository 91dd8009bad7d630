"""The recovery rule alone: each row of its tables, and what no history can make it do."""

from collections import Counter
from dataclasses import dataclass, field, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.rules.recovery import WORKER_DIED, Facts, Halt, Retry, decide
from core.store.records import Entry, Step

SIZES = {"quota": 3, "preparation": 3, "continuation": 1, "resume": 3}


def step(effect, kind, state):
    return Step("r", 0, "s", "label", effect, kind, "sender", {}, state)


RESPONSE = step("read", "model", "done")
WRITTEN = step("write", "tool", "done")
IN_DOUBT = step("write", "tool", "begun")


@dataclass
class History:
    journal: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    now: float = 0

    def add(self, entry_kind, **data):
        self.journal.append(Entry("r", len(self.journal) + 1, self.now, entry_kind, data))
        return self

    def fail(self, kind="transient", cause="boom", **more):
        return self.add("failure", kind=kind, cause=cause, **more)

    def facts(self, **more):
        return Facts(
            journal=self.journal,
            journal_length=len(self.journal),
            steps=self.steps,
            delays=(60, 120, 240),
            **more,
        )


def begun(*steps):
    return History(steps=list(steps)).add("received").add("running", budget="first")


def test_the_first_row_that_matches_wins():
    history = begun(IN_DOUBT).fail("permanent")
    facts = replace(
        history.facts(stop="deleted", edited=True, scope_changed=True, resubmitted=True), journal_length=9
    )
    for expected, mended in [
        (Halt("held", "unknown_effect"), {"steps": []}),
        (Halt("stopped", "deleted"), {"stop": None}),
        (Halt("held", "incomplete_proof"), {"journal_length": 3}),
        (Halt("held", "edited"), {"edited": False}),
        (Halt("held", "scope_changed"), {"scope_changed": False}),
        (Halt("superseded", "resubmitted"), {"resubmitted": False}),
        (Halt("failed", "boom"), {}),
    ]:
        assert decide(facts) == expected
        facts = replace(facts, **mended)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        (begun().fail(), Retry(60, "preparation", "boom")),
        (begun(step("read", "model", "unsent")).fail("continuation"), Retry(60, "preparation", "boom")),
        (begun(RESPONSE).fail("quota"), Retry(60, "quota", "boom")),
        (begun().fail("quota", retry_after=7), Retry(7, "quota", "boom")),
        (begun(RESPONSE, WRITTEN).fail(), Retry(60, "resume", "boom")),
        (begun(step("idempotent", "tool", "begun")).fail(), Retry(60, "resume", "boom")),
        (begun().fail(cause=WORKER_DIED), Retry(0, "resume", WORKER_DIED)),
        (begun(step("write", "handover", "ended")).fail("continuation"), Retry(60, "continuation", "boom")),
        (begun(step("write", "handover", "begun")).fail(), Halt("held", "unknown_effect")),
        (begun().fail("gone"), Halt("held", "scope_changed")),
        (begun().add("surprise").fail(), Halt("held", "incomplete_proof")),
        (begun().add("answered").add("running").fail(), Halt("held", "incomplete_proof")),
    ],
)
def test_each_failure_gets_its_budget(history, expected):
    assert decide(history.facts()) == expected


def test_a_request_that_has_written_goes_on_in_place_of_its_copy():
    assert isinstance(decide(begun(WRITTEN).fail().facts(resubmitted=True)), Retry)


failures = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["transient", "quota", "continuation", "permanent"]),
        "cause": st.sampled_from(["boom", WORKER_DIED]),
        "retry_after": st.none() | st.floats(-5, 1e9),
    }
)
progress = st.lists(st.sampled_from([RESPONSE, WRITTEN, IN_DOUBT, step("write", "tool", "unsent")]), max_size=1)


@given(st.lists(st.tuples(progress, failures, st.booleans()), max_size=40))
def test_no_history_exceeds_a_budget_refills_one_or_retries_without_proof(rounds):
    history, automatic, early_due = begun(), Counter(), None
    for steps, failure, person_hurries in rounds:
        history.steps += steps
        decision = decide(history.fail(**failure).facts())
        if isinstance(decision, Halt):
            history.steps = [replace(one, state="settled") if one is IN_DOUBT else one for one in history.steps]
            history.add(decision.state).add("queued").add("running", budget="manual")  # a person goes on
            early_due = None
            continue
        assert IN_DOUBT not in history.steps
        assert failure["kind"] != "permanent"
        assert decision.budget != "preparation" or not {RESPONSE.state, "settled"} & {
            s.state for s in history.steps
        }
        if early_due is not None and failure["retry_after"] is None:
            assert decision.at == early_due
        history.add("waiting", due_at=decision.at)
        assert decide(history.facts()) == decision  # at the due time, after a restart, on a doubled wake-up
        if person_hurries:
            history.add("running", budget="manual", early=True)
            early_due = decision.at
        else:
            history.now, early_due = decision.at, None
            history.add("running", budget=decision.budget)
            automatic[decision.budget] += 1
            assert automatic[decision.budget] <= SIZES[decision.budget]


@given(st.data())
def test_a_journal_with_any_entry_missing_proves_nothing(data):
    history = begun().fail().add("waiting", due_at=60).add("running", budget="preparation").fail()
    facts = history.facts()
    del history.journal[data.draw(st.integers(0, len(history.journal) - 1))]
    assert decide(facts) == Halt("held", "incomplete_proof")
