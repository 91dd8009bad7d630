"""Events as an import takes them, on the days of March 2026."""

import itertools
import json

from core.rules.lessons.incoming import parse

numbers = itertools.count()


def event(kind, lesson, run, day, **more):
    names = {"event_id": f"e{next(numbers)}", "type": kind, "lesson_id": lesson, "run_id": run}
    return names | {"occurred_at": f"2026-03-{day:02}"} | more


def failure(run, day=1, lesson="tax", rule="Tax is rounded per line", project="shop", **more):
    facts = {"fingerprint": f"{project}|{lesson}", "actual_rule": rule, "evidence_refs": [f"ci/{run}"]}
    return event("failure_observed", lesson, run, day, **facts | more)


def success(run, day, lesson="tax", **more):
    facts = {"eligible": True, "outcome": "success", "lesson_injected": False}
    return event("exposure", lesson, run, day, **facts | more)


def guard(run="guard", day=2, lesson="tax", **more):
    facts = {"fail_before": True, "pass_after": True, "reproducible": True, "evidence_refs": ["test_tax"]}
    return event("guard_evidence", lesson, run, day, **facts | more)


def operator(action, day, lesson="tax", **more):
    return event("operator_action", lesson, "operator", day, action=action, **more)


def verified(lesson, rule, project="shop", **more):
    return [failure(run, 1, lesson, rule, project, **more) for run in ("a", "b")]


def parsed(events):
    return parse(json.dumps(events).encode())
