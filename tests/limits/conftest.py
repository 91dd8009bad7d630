import contextlib
from types import SimpleNamespace

import pytest

from tests.fakes.discord import FakeDiscord
from tests.fakes.feishu import FakeFeishu
from tests.fakes.matrix import FakeMatrix
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.harness.deployment import Deployment
from tests.limits.capped import cap


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    """One capped `replyq run` with all five platforms, on PostgreSQL, which refuses more than SQLite does."""
    with contextlib.ExitStack() as stack:
        kinds = (FakeTelegram, FakeSlack, FakeDiscord, FakeFeishu, FakeMatrix)
        platforms = {kind.kind: stack.enter_context(kind("webhook")) for kind in kinds}
        model = stack.enter_context(FakeModel())
        settings = {
            "database_url": postgres.new_database(),
            "agents": {"assistant": model.settings()},
            "limits": {"messages_per_minute": 100_000},
            "channels": {
                kind: platform.settings() | {"allow": ["*"], "stream": False}
                for kind, platform in platforms.items()
            },
        }
        app = Deployment(tmp_path_factory.mktemp("site"), settings)
        stack.callback(app.close)
        server = app.start(prepare=cap)
        for kind, platform in platforms.items():
            platform.webhook_url = f"{app.url}/hooks/{kind}"
        yield SimpleNamespace(app=app, server=server, model=model, platforms=platforms)
