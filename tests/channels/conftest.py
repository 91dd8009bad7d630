"""For the conformance suite, whose modules each set their own `stage`."""

import pytest

from tests.fakes.tool_server import ToolServer


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    with ToolServer(tmp_path_factory.mktemp("tools")).over_http() as server:
        yield server


@pytest.fixture
def chat(stage, channel_name):
    yield stage.chat(channel_name)
    print(stage.app.logs())


@pytest.fixture
def group(stage, channel_name):
    yield stage.chat(channel_name, group=True)
    print(stage.app.logs())
