"""The retention rule."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from config.memory import RetentionSettings
from core.rules.retention import Record, decide, standing_of
from core.rules.states import ENDED, MOVES

DEFAULTS = RetentionSettings()


@pytest.mark.parametrize(
    ("record", "verdict"),
    [
        (Record("memory", 900, 10**7), "keep memory_store_separate"),
        (Record("active", 900, 10**7, high_risk=True), "keep active_runtime_protected"),
        (Record("blocked", 900, 10**7, high_risk=True, disposed=True), "keep blocked_runtime_protected"),
        (Record("completed", 900, 10**7, high_risk=True), "keep high_risk_requires_disposition"),
        (Record("completed", 900, 10**7, high_risk=True, disposed=True), "prune completed_low_risk_ttl"),
        (Record("completed", 2, 5, high_risk=True, disposed=True), "keep completed_within_candidate_limits"),
        (Record("completed", 30.001, 5), "prune completed_low_risk_ttl"),
        (Record("completed", 30, 100_000), "keep completed_within_candidate_limits"),
        (Record("completed", 1, 100_001), "prune completed_size_limit"),
        (Record("completed", 0.99, 10**7), "keep completed_within_candidate_limits"),
    ],
)
def test_the_first_row_that_fits_decides(record, verdict):
    assert " ".join(decide(record, DEFAULTS)) == verdict


@given(st.sampled_from(list(MOVES)), st.floats(0, 90), st.integers(0, 10**6), st.tuples(*[st.booleans()] * 4))
def test_nothing_open_unsent_or_undisposed_is_ever_pruned(state, age, size, flags):
    unsent, undelivered, risky, disposed = flags
    standing = standing_of(state, age, DEFAULTS, unsent=unsent, undelivered=undelivered)
    if decide(Record(standing, age, size, risky, disposed), DEFAULTS).action == "prune":
        assert state in ENDED and not unsent and (disposed or not risky)
        assert age > 30 or not (state == "failed" or undelivered)


def test_a_runtime_record_does_not_outlive_its_transcript():
    assert decide(Record("completed", 8), RetentionSettings(transcript_days=7)).action == "prune"
