"""Killed processes lose and repeat nothing. To save restarts, each test plays all platforms at once."""

import base64

import pytest

from core.channels.protocol import REPEAT_LABEL
from tests.channels.stage import EVERY_MODE, OUTBOUND, Stage
from tests.fakes.model import Hang, Say
from tests.fakes.platform import File
from tests.harness.waiting import free_port, until

SHORT_LEASE = {"lease": 2}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("app"), EVERY_MODE, worker=SHORT_LEASE) as stage:
        yield stage.start()


@pytest.fixture
def stage(running):
    yield running
    print(running.app.logs())


def test_messages_arrive_while_everything_is_down(stage):
    chats = stage.chats()
    for chat in chats:
        chat.ask("before")
        chat.wait_for_state("before", "answered")
    stage.app.wait_for_sends()
    stage.app.kill_all()
    for chat in chats:
        chat.say("one")
        chat.say("two")
    stage.app.start()

    for chat in chats:
        chat.answer_to("two")
        assert chat.heard == ["before", "one", "two"], chat


def test_a_restart_while_an_attachment_downloads(stage):
    chats, data = stage.chats(), b"\xff\xd8\xff\xe0photo"
    stalls = [chat.platform.fail("download", "stall", chat="a.jpg") for chat in chats]
    for chat in chats:
        chat.say("look", files=[File("a.jpg", "image/jpeg", data)])
    until(lambda: all(stall.hits for stall in stalls))
    stage.restart()

    for chat in chats:
        chat.answer_to("look")
        ((image,),) = (request.images for request in chat.requests)
        assert image["image_url"]["url"].endswith(base64.b64encode(data).decode())


def test_a_crash_in_the_middle_of_a_stream_leaves_one_finished_message(stage):
    chats = stage.chats()
    for chat in chats:
        chat.plan("write", Say("a draft that is never finished " * 5, midway=Hang()), "The whole answer.")
        chat.say("write")
    until(lambda: all(chat.calls("send", "preview") for chat in chats), why=chats.__repr__)
    stage.restart()

    for chat in chats:
        chat.ask("next")
        assert chat.texts == ["The whole answer.", "re: next"], chat


def test_a_crash_between_a_send_and_its_record_leaves_one_reply_or_a_labelled_second(stage):
    chats = stage.chats()
    sends = [chat.fail("send", "hang") for chat in chats]
    for chat in chats:
        chat.say("one")
    until(lambda: all(send.hits for send in sends))
    stage.restart()

    for chat in chats:
        chat.ask("two")
        repeats = [] if chat.platform.reconciles else [f"re: one\n\n{REPEAT_LABEL}"]
        assert chat.texts == ["re: one", *repeats, "re: two"], chat


def test_a_second_gateway_takes_over_receiving(tmp_path, postgres, redis):
    scaled = {"database_url": postgres.new_database(), "broker_url": redis.url}
    with Stage(tmp_path, OUTBOUND, worker=SHORT_LEASE, **scaled) as stage:
        stage.app.start_scaled()
        receiver = stage.app.processes[-1]
        stage.greet()
        standby = stage.app.start("gateway", port=free_port())
        chats = stage.chats()
        for chat in chats:
            chat.ask("before")
        assert "another program is polling" not in stage.app.logs()

        receiver.kill()
        for chat in chats:
            chat.say("during")

        for chat in chats:
            chat.answer_to("during")
            assert chat.texts == ["re: before", "re: during"], chat
        assert standby.code is None
