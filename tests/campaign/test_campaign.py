"""Short runs. docs/campaign.md has the commands for the full ones."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.campaign.mutants import MUTANTS
from tests.campaign.run import campaign
from tests.campaign.sweep import DATABASES, TURNS, sweep

# Asking for the servers skips these tests where the programs are missing.
pytestmark = [pytest.mark.usefixtures("postgres", "redis"), pytest.mark.timeout(400)]

FAULTS = (
    "kill_worker",
    "freeze_worker",
    "kill_gateway",
    "kill_redis",
    "restart_postgres",
    "model_cut",
    "platform_drop",
)


def test_a_short_campaign_loses_repeats_and_reorders_nothing(tmp_path):
    report = campaign(tmp_path, seed=1, messages=300, faults=len(FAULTS), only=FAULTS, lease=2)
    assert not report.failed, report
    assert report.figures["writes"]


def test_a_rolling_restart_causes_no_hold_and_no_repeat(tmp_path):
    report = campaign(tmp_path, seed=1, messages=150, faults=5, rolling=True, lease=20)
    assert not report.failed, report


def test_a_kill_at_a_sample_of_commits_and_calls_breaks_no_promise(tmp_path):
    chance = random.Random(1)
    lanes = [(kind, chance.choice(DATABASES)) for kind in TURNS]
    report = sweep(tmp_path, lanes, lambda points: random.Random(len(points)).sample(points[:-2], 1))
    assert not report.failed, report
    assert all(kills.startswith("1 of") for kills in report.figures.values()), report


def test_the_checker_catches_each_copy_with_a_safeguard_taken_out(tmp_path):
    with ThreadPoolExecutor(len(MUTANTS)) as threads:
        caught = {name: threads.submit(mutant.is_caught, tmp_path / name) for name, mutant in MUTANTS.items()}
    assert [name for name, verdict in caught.items() if not verdict.result()] == []
