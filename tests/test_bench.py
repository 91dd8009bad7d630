"""The benchmark still runs. Its figures are no part of the tests."""

from xml.etree import ElementTree

import pytest
import uvloop

from bench.chart import draw
from bench.results import Results
from bench.rig import Rig
from bench.workloads.versus import RATE, throughput
from tests.conftest import absent
from tests.harness.servers import Missing


@pytest.fixture
def rig():
    with Rig(scale=0.02) as rig:
        yield rig


def test_a_tiny_run_gets_every_reply_and_can_be_charted(rig, tmp_path):
    try:
        figures = uvloop.run(throughput(rig, "replyq"))
    except Missing as reason:
        absent(reason)
    assert figures[RATE] > 0
    results = Results(rig.scale)
    results.add("throughput", "replyq", figures)
    results.save(tmp_path / "results.json")
    chart = ElementTree.fromstring(draw(Results.load(tmp_path / "results.json")))
    assert {"Throughput", "replyq"} <= set(chart.itertext())
