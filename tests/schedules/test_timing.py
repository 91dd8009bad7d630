"""When schedules are due."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from config.schedules import Timing
from core.rules.schedules import after_firing, next_firing


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("cron", "after", "due"),
    [
        ("0 9 * * *", "2027-03-27T09:00+01:00", "2027-03-28T09:00+02:00"),
        ("30 2 * * *", "2027-03-27T12:00+01:00", "2027-03-28T03:00+02:00"),
        ("30 2 * * *", "2027-10-30T12:00+02:00", "2027-10-31T02:30+02:00"),
        ("30 2 * * *", "2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"),
        ("30 2 * * *", "2027-10-31T02:10+01:00", "2027-11-01T02:30+01:00"),
        ("30 * * * *", "2027-10-31T02:30+02:00", "2027-10-31T02:30+01:00"),
    ],
)
def test_daylight_saving_neither_skips_nor_doubles_a_firing(cron, after, due):
    assert next_firing(cron, "Europe/Berlin", moment(after)) == moment(due)


@given(
    st.sampled_from(["0 0 * * *", "*/20 * * * *", "15 1,2,3 * * *", "0 * * * *"]),
    st.sampled_from([("America/Santiago", "2027-04-04T03:00Z"), ("Australia/Lord_Howe", "2027-10-02T15:30Z")]),
    st.floats(-7200, 7200),
)
def test_the_next_firing_is_always_ahead_and_within_its_period(cron, change, offset):
    zone, now = change[0], moment(change[1]) + offset
    assert now < next_firing(cron, zone, now) <= now + 25 * 3600


def test_a_time_without_an_offset_is_in_the_time_zone():
    assert Timing(at="2027-07-01T09:00", timezone="Asia/Seoul").once_at == moment("2027-07-01T00:00Z")
    assert Timing(at="2027-07-01T09:00Z", timezone="Asia/Seoul").once_at == moment("2027-07-01T09:00Z")


def test_a_firing_that_met_a_limit_is_tried_again():
    assert after_firing(None, "UTC", 0, crowded_out=False) is None
    assert [after_firing(cron, "UTC", 0, crowded_out=True) for cron in (None, "* * * * *")] == [300, 60]


@pytest.mark.parametrize(
    ("timing", "said"),
    [
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "0 0 30 2 *"}, "Bad day-of-month"),
        ({"cron": "daily"}, "Wrong number of fields"),
        ({"cron": "* * * * *", "timezone": "Europe"}, "time zone"),
        ({"cron": "* * * * *", "timezone": "../Berlin"}, "time zone"),
        ({"cron": "* * * * *", "at": "2027-07-01T09:00"}, "either cron"),
        ({}, "either cron"),
        ({"at": "9999-12-31T23:00"}, "between the years"),
    ],
)
def test_a_bad_timing_is_explained(timing, said):
    with pytest.raises(ValidationError, match=said):
        Timing(**timing)
