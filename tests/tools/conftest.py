import pytest

from tests.fakes.model import FakeModel
from tests.fakes.tool_server import ToolServer


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model
    assert [request.refused for request in model.requests if request.refused] == []


@pytest.fixture
def stdio_tools(tmp_path):
    return ToolServer(tmp_path / "tools")


@pytest.fixture(scope="session")
def http_server(tmp_path_factory):
    with ToolServer(tmp_path_factory.mktemp("tools")).over_http() as server:
        yield server


@pytest.fixture
def tools(http_server):
    """One server for all tests, since starting one takes longer than most of them."""
    yield http_server
    http_server.reset()
