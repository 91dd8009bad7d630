"""An answer arrives whole, readable and once, on every platform."""

import itertools
import re

import pytest

from core.channels.protocol import REPEAT_LABEL
from tests.channels.stage import OUTBOUND, Stage
from tests.fakes.model import Hang, Say
from tests.fakes.platform import File
from tests.harness.waiting import until

on_every_platform = pytest.mark.parametrize("channel_name", OUTBOUND)
# Without drafts and typing, the only call that a fault can meet is the send.
PLAIN = {f"{name}-plain": channel for name, channel in OUTBOUND.items()}
RICH = """Here is **the plan** and [the site](https://example.org/plan).

| item | price |
|------|-------|
| tea  | 3     |

```py
if a < b:
    pay(a & b)
```

The end."""


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    changes = {name: {"stream": False, "typing": False} for name in PLAIN}
    with Stage(tmp_path_factory.mktemp("app"), OUTBOUND | PLAIN, changes, log={"level": "debug"}) as stage:
        yield stage.start()


@pytest.fixture
def plain_chats(stage):
    """One on each platform, for tests that would spend their time waiting if they took turns."""
    yield [stage.chat(name) for name in PLAIN]
    print(stage.app.logs())


def test_typing_shows_and_a_streamed_answer_with_a_table_bold_text_a_link_and_code_ends_readable(stage):
    chats, thinking, writing = [stage.chat(name) for name in OUTBOUND], Hang(), Hang()
    thinking.then = Say(RICH, midway=writing)
    for chat in chats:
        chat.plan("plan", thinking)
        chat.say("plan")
    until(lambda: all(chat.calls("typing") for chat in chats), why=chats.__repr__)
    thinking.release()
    until(lambda: all(chat.calls("send", "preview") for chat in chats), why=chats.__repr__)
    writing.release()

    for chat in chats:
        answer = chat.wait_for("The end.")
        assert chat.posted == [answer]
        assert answer.styles >= {"bold", "link", "code"}, chat
        assert "if a < b:\n    pay(a & b)" in answer.text
        assert re.search(r"item\W+price\W+tea\W+3", answer.text), chat


def test_a_stop_in_the_middle_of_a_stream_leaves_no_stub(stage):
    chats = [stage.chat(name) for name in OUTBOUND]
    for chat in chats:
        chat.plan("write", Say("a draft that is never finished " * 5, midway=Hang()))
        chat.say("write")
    until(lambda: all(chat.calls("send", "preview") for chat in chats), why=chats.__repr__)

    for chat in chats:
        chat.say("/stop")
        chat.ask("next")
        assert chat.texts == ["Stopped.", "re: next"], chat


@pytest.mark.parametrize("channel_name", PLAIN)
def test_without_streaming_an_answer_is_one_send(chat):
    chat.plan("plan", Say(RICH, pause=0.002))
    chat.say("plan")
    chat.wait_for("The end.")

    assert [call.action for call in chat.calls("send", "edit", "preview", "typing")] == ["send"]


@on_every_platform
def test_a_long_answer_is_split_in_order_and_its_code_stays_code(chat):
    lines = [f"    line{number} = '字😀' * {'9' * 60}" for number in range(600)]
    chat.plan("long", "```py\n" + "\n".join(lines) + "\n```")
    chat.say("long")
    chat.ask("next")

    parts = chat.posted[:-1]
    assert len(parts) > 1
    assert all("code" in part.styles for part in parts)
    assert [line for part in parts for line in part.text.splitlines() if "line" in line] == lines


@on_every_platform
def test_the_models_text_pings_nobody(group):
    person = group.person
    group.plan(
        "shout",
        f"@everyone @here @room <!channel> [a](!here) <@{person}> [b](tg://user?id={person}) "
        '<at user_id="all"></at> <at id=all></at> done',
    )
    group.say("shout", mention=True)

    assert group.wait_for("done").pings == []


def test_the_platform_takes_a_send_and_drops_the_connection(plain_chats):
    for chat in plain_chats:
        chat.fail("send", "drop")
        chat.say("one")
        chat.say("two")

    for chat in plain_chats:
        chat.answer_to("two")
        repeats = [] if chat.platform.reconciles else [f"re: one\n\n{REPEAT_LABEL}"]
        assert chat.texts == ["re: one", *repeats, "re: two"], chat
        assert chat.heard == ["one", "two"]


def test_the_platform_answers_500_to_sends_for_a_while(plain_chats):
    for chat in plain_chats:
        chat.fail("send", "error", times=2)
        chat.say("one")
        chat.say("two")

    for chat in plain_chats:
        chat.answer_to("two")
        assert chat.texts == ["re: one", "re: two"], chat
        assert chat.heard == ["one", "two"]


def test_the_platform_tells_one_chat_to_wait(stage):
    seconds = 2
    chats = [stage.chat(name) for name in OUTBOUND]
    faults = [chat.fail("send", "limit", seconds=seconds) for chat in chats]
    for chat in chats:
        chat.say("one")
    until(lambda: all(fault.hits for fault in faults))
    for chat in chats:
        chat.say("two")
    for name in OUTBOUND:
        stage.chat(name).ask("meanwhile")

    for chat in chats:
        chat.answer_to("two")
        calls = chat.calls("send", "edit", "preview")
        refused, following = next(pair for pair in itertools.pairwise(calls) if pair[0].fault)
        assert following.at - refused.at > seconds - 0.05, chat
        assert not [call for call in chat.calls("typing") if 1 < call.at - refused.at < seconds - 0.05], chat
        assert chat.texts == ["re: one", "re: two"], chat


@pytest.mark.parametrize("channel_name", PLAIN)
def test_a_permanent_error_ends_the_part_at_once_and_the_chat_goes_on(chat):
    chat.fail("send", "refuse")
    chat.say("one")
    chat.ask("two")
    chat.wait_for("wouldn't take it")

    assert "re: one" not in chat.texts
    assert len(chat.calls("send")) == 3


def test_no_credential_or_chat_text_reaches_the_log_when_calls_fail(stage, plain_chats):
    for chat in plain_chats:
        chat.fail("send", "drop")
        chat.platform.fail("download", "drop", chat="a.txt", times=2)
        chat.say("private", files=[File("a.txt", "text/plain", b"notes")])

    for chat in plain_chats:
        chat.answer_to("private")
        timeline = str(stage.app.request(chat.wait_for_state("private", "answered")["id"]))
        log = stage.app.processes[0].out + stage.app.processes[0].err
        secrets = [value for key, value in chat.platform.settings().items() if re.search("token|secret", key)]
        assert "send_failed" in log
        assert secrets
        assert not [secret for secret in secrets if secret in log + timeline]
        assert chat.tag not in log


def test_the_platform_refuses_connections_for_a_while(stage, plain_chats):
    turns = [chat.keep_busy() for chat in plain_chats]
    for chat, turn in zip(plain_chats, turns, strict=True):
        chat.platform.stop()
        turn.release()
    for chat in plain_chats:
        request_id = chat.wait_for_state("first", "answered")["id"]
        until(lambda id=request_id: "could not connect" in str(stage.app.request(id)), why=chat.__repr__)
        chat.platform.start()

    for chat in plain_chats:
        chat.answer_to("first")
        assert chat.texts == ["re: first"], chat
        assert chat.heard == ["first"]
