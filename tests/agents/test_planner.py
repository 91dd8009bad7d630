"""The planner end to end, counting the model's calls in each stage. TEST_ALL_AGENTS=1 runs all on Codex too."""

import json
import re
import signal
from collections import Counter

import pytest

from core.agents import planner
from core.rules import plans
from tests.agents.kinds import EVERYTHING, Codex
from tests.agents.office import Office
from tests.fakes.model import Error, Hang
from tests.harness.waiting import listening, until

STAGES = ("plan", "convert", "complete", "replan", "reconvert", "execute")
ONCE = dict.fromkeys(STAGES, 1)
OPENINGS = {
    planner.PLAN: "plan",
    planner.CONVERT: "convert",
    planner.COMPLETE[:15]: "complete",
    planner.EXECUTE: "execute",
}
DOWN = Error(503, retry_after=0.1)  # without a wait, a model agent would try once more inside the attempt


def stage_of(request):
    """A continuation belongs to the stage whose task came last."""
    for text in reversed(request.said):
        for opening, stage in OPENINGS.items():
            if opening in text:
                return f"re{stage}" if "Paris" in text and stage in ("plan", "convert") else stage
    raise AssertionError(request.said)


def usual_reply(stage, tag):
    plan = {"goal": f"Book a trip {tag}", "steps": ["Find a train", "Buy it"], "done_when": "", "questions": []}
    whole = plan | {"done_when": "A ticket is bought"}
    return {
        "plan": f"First find a train {tag}.",
        "convert": json.dumps(plan),
        "complete": json.dumps(whole | {"questions": ["Where to?"]}),
        "replan": f"Find a train to Paris {tag}.",
        "reconvert": json.dumps(whole | {"goal": f"Book a trip to Paris {tag}"}),
        "execute": "Booked seat 12.",
    }[stage]


class Trip:
    """One request that needs every stage. `faults` gives the replies that come before a stage's usual one."""

    def __init__(self, office, **faults):
        self.chat = office.chat(f"{office.parts}-team")
        self.faults = faults
        self.answered = set()
        office.trips[self.chat.tag] = self
        self.chat.say("book a trip")

    def reply(self, request):
        stage = stage_of(request)
        return self.faults[stage].pop(0) if self.faults.get(stage) else usual_reply(stage, self.chat.tag)

    def attend(self):
        """Answers the question and approves the plan, if they have come."""
        for asked, answer in (("Where to?", "Paris"), ("/approve", "/approve")):
            if asked not in self.answered and any(asked in text for text in self.chat.texts):
                self.answered.add(asked)
                self.chat.say(answer)

    @property
    def calls(self):
        return Counter(map(stage_of, self.chat.requests))

    @property
    def booked(self):
        return any("Booked seat 12." in text and "Result" in text for text in self.chat.texts)


def attend(trips, done):
    until(lambda: [trip.attend() for trip in trips] and done(), 45, lambda: str([trip.chat for trip in trips]))


def finish(*trips):
    attend(trips, lambda: all(trip.booked for trip in trips))


def up_to(stage):
    return dict.fromkeys(STAGES[: STAGES.index(stage) + 1], 1)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Office(tmp_path_factory.mktemp("planner")) as office:
        office.trips = {}
        office.model.rule = lambda got: office.trips[re.search(r"x\d+x", "".join(got.said))[0]].reply(got)
        office.codex = Codex(office.model, office.folder, office)
        parts = {"model": office.model.settings(), "codex": office.codex.settings(processes=8, effort="low")}
        teams = {f"{name}-team": {"kind": "planner", "planner": name, "executor": name} for name in parts}
        yield office.start(parts | teams)


@pytest.fixture(params=["model", "codex"] if EVERYTHING else ["model"])
def office(running, request):
    running.parts = request.param
    yield running
    print(running.app.logs())


on_codex = pytest.mark.parametrize("office", ["codex"], indirect=True)


def test_each_stage_runs_once_and_the_chat_sees_the_plan_and_the_result_but_no_json(office):
    finish(trip := Trip(office))
    assert trip.calls == ONCE
    closing = trip.chat.reaches("answered")["reply"]
    assert all(part in closing for part in ("trip to Paris", "1. Find a train", "Booked seat 12."))
    assert not any("{" in text or "First find" in text for text in trip.chat.texts)


def test_a_failure_in_any_stage_repeats_that_stage_alone(office):
    trips = {stage: Trip(office, **{stage: [DOWN]}) for stage in STAGES}
    finish(*trips.values())
    for stage, trip in trips.items():
        assert trip.calls == ONCE | {stage: 2}


@on_codex
@pytest.mark.parametrize("fault", [DOWN, "Sure, I'll go ahead!"], ids=["outage", "prose"])
def test_a_failed_stage_gets_a_short_continuation_and_the_schema_on_its_thread(office, fault):
    trip = Trip(office, convert=[fault, usual_reply("reconvert", "")])
    trip.chat.wait_for("/approve")
    assert trip.calls == {"plan": 1, "convert": 2}
    again = trip.chat.requests[-1]
    assert "First find a train" not in again.text
    assert "".join(again.said).count(planner.CONVERT) == 1
    assert again.body["text"]["format"]["schema"] == plans.SCHEMA


def test_a_kill_in_any_stage_or_at_any_question_repeats_no_finished_stage(office):
    hangs = {stage: Hang() for stage in STAGES}
    trips = {stage: Trip(office, **{stage: [hang]}) for stage, hang in hangs.items()}
    asking, approving = Trip(office), Trip(office)
    attend(trips.values(), lambda: all(hang.reached for hang in hangs.values()))
    for trip in (asking, approving):
        trip.chat.wait_for("Where to?")
    approving.attend()
    approving.chat.wait_for("/approve")
    office.app.wait_for_sends()

    office.restart()
    finish(*trips.values(), asking, approving)
    assert {stage: trip.calls for stage, trip in trips.items()} == {one: ONCE | {one: 2} for one in STAGES}
    assert asking.calls == approving.calls == ONCE
    assert sum("Where to?" in text for text in asking.chat.texts) == 1
    assert sum("/approve" in text for text in approving.chat.texts) == 1


def test_a_shutdown_at_any_stage_boundary_keeps_the_result_that_has_just_arrived(office):
    hangs = {stage: Hang() for stage in STAGES}
    trips = {stage: Trip(office, **{stage: [hang]}) for stage, hang in hangs.items()}
    attend(trips.values(), lambda: all(hang.reached for hang in hangs.values()))
    office.server.signal(signal.SIGTERM)
    until(lambda: not listening(office.app.port))
    for stage, hang in hangs.items():
        hang.then = usual_reply(stage, trips[stage].chat.tag)
        hang.release()
    office.server.wait()

    office.restart()
    finish(*trips.values())
    assert [trip.calls for trip in trips.values()] == [ONCE] * len(STAGES)


def test_a_stop_in_any_stage_starts_no_later_one(office):
    hangs = {stage: Hang() for stage in STAGES}
    trips = {stage: Trip(office, **{stage: [hang]}) for stage, hang in hangs.items()}
    attend(trips.values(), lambda: all(hang.reached for hang in hangs.values()))
    for stage, trip in trips.items():
        trip.chat.say("/stop")
        assert not trip.chat.reaches("stopped")["reply"]
        assert trip.calls == up_to(stage)


def test_there_is_one_continuation_for_all_stages_and_answers_and_then_a_retry_is_one_call(office):
    trip = Trip(office, convert=[DOWN], reconvert=[DOWN, DOWN])
    attend([trip], lambda: trip.calls["reconvert"])
    assert trip.chat.reaches("failed")["reason"] == "budget_spent"
    assert trip.calls == up_to("reconvert") | {"convert": 2}

    trip.chat.say("/retry")
    until(lambda: trip.calls["reconvert"] == 2)
    request = trip.chat.reaches("failed")
    assert trip.calls == up_to("reconvert") | {"convert": 2, "reconvert": 2}
    assert [attempt["budget"] for attempt in request["attempts"]].count("continuation") == 1

    trip.chat.say("/retry")
    finish(trip)
    assert trip.calls == ONCE | {"convert": 2, "reconvert": 3}


def test_prose_in_place_of_a_plan_is_asked_for_again_and_never_starts_execution(office):
    trip = Trip(office, convert=["Sure, I'll go ahead!", "Here is the plan: find a train."])
    assert trip.chat.reaches("failed")["reason"] == "budget_spent"
    assert trip.calls == {"plan": 1, "convert": 2}
    assert not any("/approve" in text for text in trip.chat.texts)


def test_permission_and_schema_errors_end_the_run(office):
    errors = (Error(403), Error(400, code="invalid_json_schema"), '{"goal": "Go", "steps": "all of them"}')
    for trip in [Trip(office, convert=[error] * 2) for error in errors]:
        assert len(trip.chat.reaches("failed")["attempts"]) == 1
        assert set(trip.calls) == {"plan", "convert"}


def test_a_denied_plan_is_not_executed(office):
    trip = Trip(office, convert=[usual_reply("reconvert", "")])
    trip.chat.wait_for("/approve")
    trip.chat.say("/deny")
    assert trip.chat.reaches("answered")["reply"] == planner.DENIED
    assert trip.calls == {"plan": 1, "convert": 1}


def test_a_run_whose_executor_is_no_longer_what_it_was_is_held(deploy, model):
    model.script("Take a train.", usual_reply("reconvert", ""))
    team = {"kind": "planner", "planner": "thinker", "executor": "doer"}
    app = deploy(agents={"thinker": model.settings(), "doer": {"kind": "echo"}, "team": team})
    server = app.start()
    request = app.send("book a trip", agent="team")
    app.wait(request, "asking")
    server.kill()
    app.configure(agents={"doer": model.settings()})
    app.start()
    app.api.post(f"/v1/requests/{request}/approve", json={}).raise_for_status()
    assert app.wait(request, "held")["reason"] == "scope_changed"
    assert len(model.requests) == 2


@on_codex
def test_a_run_whose_thread_is_gone_is_held_and_starts_no_other(office):
    trip = Trip(office)
    trip.chat.wait_for("Where to?")
    office.codex.lose_threads()
    trip.attend()
    assert trip.chat.reaches("held")["reason"] == "scope_changed"
    assert trip.calls == up_to("complete")
