import asyncio

import pytest

from core.channels import lookups
from core.channels.protocol import Ambiguous, NotSent, Rejected


class Directory:
    """Each call waits for the next thing that the test tells it, and returns or raises that."""

    def __init__(self):
        self.told = asyncio.Queue()
        self.calls = 0

    async def name(self, person):
        self.calls += 1
        if isinstance(outcome := await self.told.get(), Exception):
            raise outcome
        return outcome


@pytest.fixture
def directory():
    return Directory()


@pytest.fixture
async def known(monkeypatch):
    monkeypatch.setattr(lookups, "PATIENCE_SECONDS", 3600)
    yield (known := lookups.Lookups())
    known.close()


async def test_a_nicety_is_not_waited_for_but_is_there_for_the_next_message(known, directory):
    assert await known.glance(directory.name, "U1") is None
    directory.told.put_nowait("Ann")
    assert await known.get(directory.name, "U1") == await known.glance(directory.name, "U1") == "Ann"
    assert directory.calls == 1


async def test_an_old_nicety_serves_while_its_renewal_is_slow_or_fails(known, directory, monkeypatch):
    directory.told.put_nowait("Ann")
    await known.get(directory.name, "U1")
    monkeypatch.setattr(lookups, "GLANCE_SECONDS", 3600)
    with monkeypatch.context() as aged:
        aged.setattr(lookups, "KEEP_SECONDS", -1)
        assert await known.glance(directory.name, "U1") == "Ann"
    directory.told.put_nowait(Ambiguous("down"))
    with pytest.raises(NotSent, match="down"):
        await known.require(directory.name, "U1")
    assert await known.glance(directory.name, "U1") == "Ann"


@pytest.mark.parametrize("error", [Rejected("no scope"), KeyError("user")], ids=repr)
async def test_a_refusal_or_an_odd_response_is_no_reason_to_hold_a_message(known, directory, error):
    directory.told.put_nowait(error)
    assert await known.require(directory.name, "U1") is None
