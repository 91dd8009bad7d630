import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.harness.deployment import Deployment
from tests.harness.servers import Missing, Postgres, Redis

settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")


def absent(reason):
    """A test that needs a missing program skips, except in CI."""
    if os.environ.get("CI"):
        pytest.fail(str(reason))
    pytest.skip(str(reason))


def running(kind):
    try:
        server = kind()
    except Missing as reason:
        absent(reason)
    with server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    """Shared by all tests. To stop or restart one, use `own_postgres`."""
    yield from running(Postgres)


@pytest.fixture
def own_postgres():
    yield from running(Postgres)


@pytest.fixture
def redis():
    yield from running(Redis)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """Runs the test once on each database, with an empty store."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def deploy(request, tmp_path):
    """`deploy(**settings)` writes a replyq.toml, and returns its `Deployment` with nothing started.

    The store is SQLite, unless the test also asks for `database_url`.
    """
    made = []
    folders = (tmp_path / f"app{number}" for number in itertools.count())

    def make(**settings):
        if "database_url" in request.fixturenames:
            settings.setdefault("database_url", request.getfixturevalue("database_url"))
        made.append(Deployment(next(folders), {"worker": {"lease": 2}}))
        made[-1].configure(**settings)
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()
        print(deployment.logs())


@pytest.fixture
def deploy_scaled(postgres, redis, deploy):
    """Like `deploy`, on PostgreSQL and Redis."""
    return lambda **settings: deploy(database_url=postgres.new_database(), broker_url=redis.url, **settings)


@pytest.fixture
def model():
    with FakeModel() as fake:
        yield fake


@pytest.fixture
def telegram():
    with FakeTelegram("webhook") as fake:
        yield fake


@pytest.fixture
def bot(deploy, model, telegram):
    """`bot(channel={...}, **settings)` deploys the fake model behind the fake Telegram, open to everyone."""

    def make(channel=(), deploy=deploy, **settings):
        table = telegram.settings() | {"allow": ["*"], "stream": False} | dict(channel)
        app = deploy(**{"channels": {"tg": table}, "agents": {"assistant": model.settings()}} | settings)
        telegram.webhook_url = f"{app.url}/hooks/tg"
        return app

    return make
