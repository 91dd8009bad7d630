"""For the conformance suite, whose modules each set their own `stage`."""

import pytest


@pytest.fixture
def chat(stage, channel_name):
    yield stage.chat(channel_name)
    print(stage.app.logs())


@pytest.fixture
def group(stage, channel_name):
    yield stage.chat(channel_name, group=True)
    print(stage.app.logs())
