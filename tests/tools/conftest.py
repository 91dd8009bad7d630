import pytest

from tests.fakes.telegram import FakeTelegram
from tests.fakes.tool_server import ToolServer


@pytest.fixture
def model(model):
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


@pytest.fixture
def chat():
    """A Telegram that serves everyone, with the people `ann` and `admin`."""
    with FakeTelegram() as chat:
        chat.ann, chat.admin = chat.person(), chat.person()
        chat.channels = {"tg": chat.settings() | {"allow": ["*"], "admins": [chat.admin]}}
        yield chat


@pytest.fixture
def desk(deploy, model, tools):
    """`desk(ops={...}, **settings)` starts replyq with a model agent that has the test tools."""

    def start(ops=None, **settings):
        settings.setdefault("recovery", {"delays": [0.05]})
        agents = {"assistant": model.settings(tools=["ops"])}
        app = deploy(agents=agents, tools={"ops": ops or tools.settings()}, **settings)
        app.server = app.start()
        return app

    return start
