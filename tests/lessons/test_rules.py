"""The evaluator, the reading of events, and the wording of lessons."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from config.errors import ReplyqError
from config.memory import LessonSettings
from core.rules.lessons.evaluator import Evaluator
from core.rules.lessons.incoming import as_written, parse
from core.rules.lessons.relevance import MOST_TOKENS, briefing, tokens
from core.rules.lessons.runs import Report, calls_of, events_of
from core.store.records import Step
from tests.lessons.events import failure, guard, operator, parsed, success

THREE = [success("x", 8), success("y", 9), success("z", 10)]
CASES = {
    "a first failure": ([], "candidate", 0),
    "a repeat within the run": ([failure("a", 2)], "candidate", 0),
    "a second run": ([failure("b", 2)], "verified", 0),
    "a guard": ([guard()], "verified", 0),
    **{
        f"a guard without {part}": ([guard(**{part: value})], "candidate", 0)
        for part, value in {"fail_before": 0, "pass_after": 0, "reproducible": 0, "evidence_refs": []}.items()
    },
    "three successes, the last after a week": (THREE, "expired", 3),
    "three successes within a week": ([success(run, 7) for run in "xyz"], "candidate", 3),
    "a fourth success on the seventh day": (
        [*(success(run, 2) for run in "wxy"), success("z", 8)],
        "expired",
        4,
    ),
    "a success that is repeated a week later": (
        [*(success(run, 2) for run in "xyz"), THREE[0]],
        "candidate",
        3,
    ),
    "a success in the run that failed": ([success("a", 8), *THREE[1:]], "candidate", 2),
    "an ineligible exposure": ([*THREE[:2], success("z", 10, eligible=False)], "candidate", 2),
    "a success with the lesson injected": (
        [*THREE[:2], success("z", 10, lesson_injected=True)],
        "candidate",
        2,
    ),
    "an exposure that failed": ([*THREE[:2], success("z", 10, outcome="failure")], "candidate", 2),
    "successes after verification": ([failure("b"), *THREE], "verified", 0),
    "failures after expiry": ([*THREE, failure("b", 11), guard(day=12)], "expired", 3),
    "failures after rejection": ([operator("reject", 2), failure("b", 3), guard(day=4)], "rejected", 0),
    "probation and one new failure": (
        [failure("b"), operator("probation", 2), failure("c", 3)],
        "probationary",
        0,
    ),
    "probation and two": ([operator("probation", 2), failure("c", 3), failure("d", 3)], "verified", 0),
    "probation restarts the week": ([operator("probation", 7), *THREE], "probationary", 3),
}


def replayed(events, **thresholds):
    return Evaluator(LessonSettings(**thresholds)).replay(parsed(events))


@pytest.mark.parametrize("case", CASES)
def test_the_evaluator_moves_a_lesson_only_on_enough_evidence(case):
    later, status, successes = CASES[case]
    lesson = replayed([failure("a"), *later])
    assert (lesson.status, lesson.unassisted_successes) == (status, successes)


def test_two_runs_verify_a_lesson_only_once_some_failure_has_evidence():
    bare = [failure(run, evidence_refs=[]) for run in "ab"]
    assert replayed(bare).status == "candidate"
    assert replayed([*bare, failure("a")]).status == "verified"


def test_a_transition_names_its_event_its_reason_and_the_evaluator_with_its_thresholds():
    events = [failure(run) for run in "abc"]
    last = replayed(events, failure_runs=3).transitions[-1]
    assert (last["event_id"], last["reason"]) == (events[2]["event_id"], "independent_recurrence")
    assert last["evaluator"] == "v1 runs=3 successes=3 days=7"


EVENTS = [failure("a", rule="税は行ごとに丸める"), guard(), success("x", 8)]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\n\r" + "\r \t\n".join(LINES),
        "\ufeff\r\n" + json.dumps(EVENTS, indent=2).replace("\n", "\r\n"),
        json.dumps({"about": [1], "events": EVENTS}, indent=1),
        json.dumps({"events": EVENTS}),
        "\n".join(json.dumps(as_written(event)) for event in parsed(EVENTS)),
    ],
    ids=["bom and crlf", "blank lines", "an indented array", "an export", "a compact export", "written back"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    assert parse(text.encode()) == parsed(EVENTS)


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (LINES[0][:-9], "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("7", "valid dictionary"),
        (json.dumps(guard(type="guess")), "type: must be failure_observed"),
        (json.dumps(guard(run_id=None)), "run_id"),
        (json.dumps(guard(occurred_at="20260304")), "occurred_at"),
        (json.dumps(guard(occurred_at="03/04/2026")), "occurred_at"),
        (json.dumps(guard(occurred_at="0001-01-01T00:00+05:00")), "occurred_at"),
        (json.dumps(failure("a", rule="a\0b")), "actual_rule: must not hold a NUL"),
        (json.dumps(failure("a", rule="\ud800")), "actual_rule"),
        (json.dumps(operator("reword", 1)), "needs the new text"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_line_is_named(bad, said):
    with pytest.raises(ReplyqError, match=f"^line 3: .*{said}"):
        parse(f"{LINES[0]}\r\n\r\n{bad}\r\n{LINES[1]}".encode())


def test_a_bad_line_is_named_in_an_array_and_in_another_encoding():
    with pytest.raises(ReplyqError, match=r"^line 4: lesson_id"):
        parse(f"[\n{LINES[0]},\n\n{json.dumps(guard(lesson=''))}\n]".encode())
    with pytest.raises(ReplyqError, match=r"^line 2: not UTF-8"):
        parse(f"{LINES[1]}\n{LINES[0]}".encode("shift_jis"))


@given(st.lists(st.tuples(st.text(min_size=1, max_size=8), st.integers(1, 500)), min_size=1, max_size=3))
def test_a_briefing_fits_its_tokens_and_gives_each_lesson_one_line(rules):
    lessons = [replayed([failure("a")]) for _ in rules]
    for lesson, (text, times) in zip(lessons, rules, strict=True):
        lesson.rule = text * times
    told = briefing(lessons)
    assert tokens(told) <= MOST_TOKENS and len(told.splitlines()) == len(lessons) + 1


def step(name, state="done", error=None, failures=0, arguments=()):
    result = {"text": "Ann's card is 4111", **({"error": error} if error else {})} if state == "done" else None
    return Step("r", 0, name, name, "read", "tool", "sender", dict(arguments), state, result, failures)


def test_only_calls_that_went_wrong_are_failures_and_no_value_is_kept():
    steps = [
        step("pay", error="tool_error", arguments={"card": "4111", "Ann's own words": 1}),
        step("look"),
        step("mail", error="denied"),
        step("drop", error="vetoed"),
        step("slow", "unsent", failures=1),
        step("stopped", "unsent"),
    ]
    tools, failed = calls_of(steps, in_doubt=False)
    assert tools == ["pay", "look", "slow"]
    events = list(events_of(Report("1", 0, "r", "shop", tools, failed, []), []))
    assert [event.data["fingerprint"] for event in events] == ["shop|pay|tool_error", "shop|slow|no_result"]
    assert (
        "pay(card)" in events[0].data["actual_rule"] and "4111" not in str(events) and "Ann" not in str(events)
    )
