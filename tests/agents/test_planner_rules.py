import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.rules.plans import SCHEMA, InvalidPlan, NoAnswer, Plan, parse

WHOLE = {"goal": "Go", "steps": ["Walk"], "done_when": "There", "questions": []}
lines = st.text(max_size=8)
plans = st.builds(Plan, goal=lines, steps=st.lists(lines, max_size=3), done_when=lines)


@pytest.mark.parametrize("frame", ["{}", "\n {} \n", "```json\n{}\n```", "Here:\r\n```\r\n{}\r\n```\r\nDone."])
def test_a_plan_is_read_bare_or_from_a_code_block(frame):
    assert parse(frame.format(json.dumps(WHOLE))) == Plan(**WHOLE)


@pytest.mark.parametrize("answer", ["", "1. Walk", '{"goal": "Go", "ste', "[" * 100_000])
def test_what_is_not_json_is_no_answer(answer):
    with pytest.raises(NoAnswer):
        parse(answer)


@pytest.mark.parametrize("answer", [[], {"steps": "private"}, {"goal": 7}, {"steps": ["private"] * 51}])
def test_a_plan_that_breaks_the_schema_is_refused_without_being_quoted(answer):
    with pytest.raises(InvalidPlan, match="schema") as error:
        parse(json.dumps(answer))
    assert "private" not in str(error.value)


def test_blank_parts_are_missing():
    assert parse('{"goal": " ", "steps": [""]}').missing == ["goal", "steps", "done_when"]


def test_a_completion_that_leaves_a_gap_is_no_answer():
    with pytest.raises(NoAnswer, match="done_when"):
        Plan(goal="Go").completed_by(Plan(steps=["Walk"]))


@given(plans)
def test_completion_fills_the_gaps_and_rewrites_nothing(plan):
    completed = plan.completed_by(Plan(**WHOLE)).model_dump()
    assert completed == plan.model_dump() | {part: WHOLE[part] for part in plan.missing}


@given(plans)
def test_the_written_schema_and_the_model_agree(plan):
    jsonschema.validate(plan.model_dump(), SCHEMA)
    assert parse(plan.model_dump_json()) == plan
