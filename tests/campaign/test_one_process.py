"""Faults that `replyq run` must outlast with no second process to step in."""

import psutil
import pytest

from tests.campaign.cluster import CLOCK_STEPS, let_clock_be_stepped
from tests.fakes.model import Error, Hang
from tests.harness.waiting import until


@pytest.mark.parametrize("step", CLOCK_STEPS, ids=["forward", "back"])
def test_a_retry_comes_on_time_after_the_only_beats_clock_has_stepped_by_an_hour(deploy, model, step):
    app = deploy(agents={"assistant": model.settings()})
    server = app.start(prepare=let_clock_be_stepped)
    app.wait(app.send("before"))
    server.signal(step)
    model.script(Error(429, retry_after=0.1), Error(429, retry_after=0.1))
    assert len(app.wait(app.send("after"), seconds=20)["attempts"]) == 3


def test_while_the_disk_takes_neither_store_nor_log_nothing_is_acknowledged_and_nothing_is_lost(
    bot, model, telegram
):
    app = bot()
    server = psutil.Process(app.start().pid)
    model.script(hang := Hang())
    chat = telegram.say(ann := telegram.person(), "before").chat
    until(lambda: hang.reached)
    telegram.wait_for_acknowledgements()

    server.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    hang.release()
    headers, body = telegram.webhook_request(telegram.say(ann, "during").events[0], 0)
    assert {app.api.post("/hooks/tg", headers=headers, content=body).status_code for _ in range(20)} == {503}
    server.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))

    telegram.wait_for(chat, "re: during")
    assert telegram.texts(chat) == ["re: before", "re: during"]
    assert len(model.requests) == 2
