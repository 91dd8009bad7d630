import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from core.store.tallies import BUCKETS
from replyq.console.charts import quantile
from tests.conftest import absent
from tests.fakes.model import Error
from tests.harness.waiting import free_port, until

DOCS = Path(__file__).parents[2] / "docs"


def scrape(app, port=None):
    text = app.api.get(f"http://127.0.0.1:{port or app.port}/metrics").raise_for_status().text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


@pytest.fixture
def promtool():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if not (program := cache / "replyq-tests/prometheus/usr/bin/promtool").exists():
        absent("promtool is not installed; run .ci/install-console")

    def run(*arguments, text=None):
        ran = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr

    return run


def test_each_gateway_reports_the_work_of_all_processes(bot, deploy_scaled, model):
    app = bot(deploy=deploy_scaled, recovery={"delays": [0, 3600]})
    app.start_scaled(workers=2)
    other = app.start("gateway", port=free_port())
    model.rule = lambda request: Error(503) if request.text == "late" else None
    for number in range(6):
        app.send("hello", conversation=str(number))
    app.send("late")
    app.send("behind it")
    expected = {
        "replyq_received_total": 8,
        "replyq_transitions_total answered": 6,
        "replyq_attempt_failures_total": 2,
        "replyq_retries_total preparation": 1,
        "replyq_retries_total quota": 0,
        "replyq_stage_seconds_count answer": 6,
        "replyq_backlog": 2,
        "replyq_requests waiting": 1,
        "replyq_requests queued": 1,
        "replyq_holds unknown_effect": 0,
        "replyq_workers turns": 2,
        "replyq_beat_up": 1,
        "replyq_channel_up tg": 1,
    }
    for port in (app.port, other.port):
        until(lambda port=port: expected.items() <= scrape(app, port).items(), why=lambda: str(scrape(app)))
    app.sql("UPDATE requests SET created_at = created_at - 1000")
    assert 1000 < scrape(app)["replyq_backlog_oldest_age_seconds"] < 1200
    assert app.api.get("/metrics", headers={"Authorization": ""}).status_code == 401


def test_prometheus_accepts_the_metrics_and_the_docs_name_exactly_these(deploy, promtool):
    app = deploy()
    app.start("gateway")
    text = app.api.get("/metrics").text
    promtool("check", "metrics", text=text)
    served = set(re.findall(r"# TYPE (\w+)", text))
    assert set(re.findall(r"\| `(replyq_\w+)`", (DOCS / "monitoring.md").read_text())) == served
    assert set(re.findall(r"(replyq_\w+?)(?:_bucket)?\b", (DOCS / "alerts.yml").read_text())) <= served


def test_the_alert_rules_fire_on_trouble_and_count_two_gateways_once(promtool, tmp_path):
    series = {
        'up{job="replyq",': "1x30",
        'replyq_workers{queue="turns",': "1x9 0x20",
        'replyq_holds{reason="edited",': "1x30",
        "replyq_received_total{": "0+1x30",
        'replyq_transitions_total{state="failed",': "0x19 2x10",
    }
    firing = {"5m": [], "30m": ["ReplyqNoWorker", "ReplyqRequestHeld"]}
    case = {
        "interval": "1m",
        "input_series": [
            {"series": f'{name}instance="{gateway}"}}', "values": values}
            for name, values in series.items()
            for gateway in "ab"
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": at,
                "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names],
            }
            for at, names in firing.items()
        ],
    }
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(DOCS / "alerts.yml")], "tests": [case]}))
    promtool("test", "rules", tmp_path / "cases.yml")


def test_a_charts_quantile_is_interpolated_within_its_bucket():
    counts = [0] * (len(BUCKETS) + 1)
    assert quantile(counts, 0.5) == 0
    counts[BUCKETS.index(10)], counts[-1] = 8, 2
    assert (quantile(counts, 0.4), quantile(counts, 0.95)) == (7.5, BUCKETS[-1])
