"""What becomes of a message that arrives during a turn. The engine decides, so one platform shows it."""

import pytest

from tests.channels.stage import Stage
from tests.fakes.model import call
from tests.fakes.telegram import FakeTelegram
from tests.harness.waiting import until

MODES = ("queue", "collect", "steer", "interrupt")


def when(*modes):
    return pytest.mark.parametrize("channel_name", modes)


@pytest.fixture(scope="module")
def stage(tmp_path_factory, tools):
    with Stage(
        tmp_path_factory.mktemp("app"),
        dict.fromkeys(MODES, (FakeTelegram, "webhook")),
        {mode: {"busy": mode} for mode in MODES},
        tools={"ops": tools.settings(approve="never")},
        agents={"assistant": {"tools": ["ops"]}},
    ) as stage:
        yield stage.start()


def arrive(chat, *texts, **details):
    for text in texts:
        chat.say(text, **details)
    chat.platform.wait_for_acknowledgements()


@when("queue")
def test_queue_gives_each_message_its_own_turn(chat):
    turn = chat.keep_busy()
    arrive(chat, "second", "third")
    turn.release()
    chat.answer_to("third")

    assert chat.texts == ["re: first", "re: second", "re: third"]


@when("collect")
def test_collect_makes_one_turn_of_the_backlog(chat):
    turn = chat.keep_busy()
    arrive(chat, "second", "third")
    turn.release()
    chat.answer_to("third")

    assert [heard.split() for heard in chat.heard] == [["first"], ["second", "third"]]
    assert len(chat.posted) == 2


@when("steer")
def test_steer_joins_the_running_turn_at_its_next_step(chat):
    turn = chat.keep_busy(then=call("lookup", key="a"))
    arrive(chat, "second")
    turn.release()
    chat.answer_to("second")
    chat.ask("last")

    steered = chat.requests[1]
    assert (steered.said, steered.results) == ([chat.words("first"), chat.words("second")], ["value of a"])
    assert chat.texts == ["re: second", "re: last"]


@when("steer")
def test_steer_answers_a_message_that_came_too_late_for_a_step(chat):
    turn = chat.keep_busy()
    arrive(chat, "second")
    turn.release()
    chat.answer_to("second")

    assert chat.heard == ["first", "second"]


@when("interrupt")
def test_interrupt_ends_the_turn_and_the_next_one_sees_both_messages(chat):
    chat.keep_busy()
    chat.plan("first", "Both are done.")
    chat.say("second")
    chat.wait_for("Both are done.")

    until(lambda: chat.requests[0].hung_up)
    assert " ".join(chat.requests[1].said).split() == ["first", chat.tag, "second", chat.tag]


@when("interrupt")
def test_interrupt_lets_a_write_finish(chat, tools):
    tools.block("write")
    chat.plan("first", call("write", path="note", text="kept"), None)
    chat.say("first")
    until(lambda: tools.calls("write"))
    arrive(chat, "second")
    tools.release("write")
    chat.answer_to("second")

    assert len(tools.calls("write")) == 1
    assert (tools.folder / "files" / "note").read_text() == "kept"
    assert not chat.stage.app.requests(state="held")


@when("collect", "steer", "interrupt")
def test_another_senders_message_always_gets_its_own_turn(group):
    turn = group.keep_busy(then=call("lookup", key="a"), mention=True)
    arrive(group, "second", sender=group.platform.person(), mention=True)
    arrive(group, "third", sender=group.platform.person(), mention=True)
    turn.release()
    group.answer_to("third")

    assert [text.split()[-1] for text in group.texts] == ["first", "second", "third"]
