"""What people say reaches the agent with its meaning, on every platform and in every mode."""

import pytest

from tests.channels.stage import EVERY_MODE, OUTBOUND, Stage, channels_that
from tests.fakes.model import call
from tests.harness.waiting import until

in_every_mode = pytest.mark.parametrize("channel_name", EVERY_MODE)
on_every_platform = pytest.mark.parametrize("channel_name", OUTBOUND)
WITH_BOTS = {f"{name}-bots": channel for name, channel in OUTBOUND.items()}
BOT_TURNS = 2


@pytest.fixture(scope="module")
def stage(tmp_path_factory, tools):
    with Stage(
        tmp_path_factory.mktemp("app"),
        EVERY_MODE | WITH_BOTS,
        {name: {"allow_bots": True} for name in WITH_BOTS},
        tools={"ops": tools.settings()},
        agents={"assistant": {"tools": ["ops"]}},
        limits={"bot_turns": BOT_TURNS},
    ) as stage:
        yield stage.start()


@in_every_mode
def test_a_burst_is_answered_in_order_and_the_bots_own_echo_is_not(chat):
    for text in ("one", "two <&>", "three 字😀"):
        chat.say(text)
    chat.ask("four")

    assert chat.heard == ["one", "two <&>", "three 字😀", "four"]
    assert chat.texts == [f"re: {text}" for text in chat.heard]


@in_every_mode
def test_a_message_that_is_delivered_again_gets_no_second_turn(chat):
    said = chat.say("once")
    chat.answer_to("once")
    chat.platform.redeliver(said)
    chat.ask("later")

    assert chat.heard == ["once", "later"]


@in_every_mode
def test_nul_and_a_lone_surrogate_do_not_wedge_a_chat(chat):
    chat.say("a\0b\ud800c")
    chat.ask("next")

    assert len(chat.heard) == 2


@in_every_mode
def test_in_a_group_only_a_mention_is_answered_and_the_agent_sees_who_spoke(group):
    other = group.platform.person()
    group.say("small talk")
    group.ask("question", mention=True, sender=other)

    (heard,) = group.heard
    assert heard.endswith("question")
    assert f"Person {other}" in heard or other in heard
    assert len(group.posted) == 1


@on_every_platform
def test_a_reply_to_the_bot_needs_no_mention(group):
    answer = group.ask("question", mention=True)
    group.ask("and then", quote=answer)

    assert len(group.heard) == 2


@on_every_platform
def test_a_thread_that_the_bot_is_in_needs_no_mention(group):
    ours, theirs = (group.platform.new_thread(group.id) for _ in range(2))
    group.ask("question", mention=True, thread=ours)
    group.say("small talk", thread=theirs)
    group.ask("follow-up", thread=ours, sender=group.platform.person())

    assert [posted.thread for posted in group.posted] == [ours, ours]


@pytest.mark.parametrize("channel_name", channels_that("has_quotes"))
def test_the_agent_sees_what_a_reply_quotes(group):
    original = group.say("the meeting is at noon", sender=group.platform.person())
    group.ask("when is it", mention=True, quote=original)

    (heard,) = group.heard
    assert "the meeting is at noon" in heard


@on_every_platform
def test_messages_interleave_in_two_threads(group):
    threads = {name: group.platform.new_thread(group.id) for name in "AB"}
    slow = group.keep_busy("A1", mention=True, thread=threads["A"])
    for text in ("B1", "A2", "B2"):
        group.say(text, mention=True, thread=threads[text[0]])
    group.answer_to("B2")
    slow.release()
    group.answer_to("A2")

    assert [(text[-2:], posted.thread) for text, posted in zip(group.texts, group.posted, strict=True)] == [
        (text, threads[text[0]]) for text in ("B1", "B2", "A1", "A2")
    ]
    assert "B1" not in "".join(group.requests[-1].said)


@pytest.mark.parametrize("channel_name", channels_that("reports_edits", EVERY_MODE))
def test_a_queued_message_is_edited(chat):
    turn = chat.keep_busy()
    chat.platform.edit(chat.say("wrong"), chat.words("right"))
    chat.wait_for_state("right", "queued")
    turn.release()
    chat.ask("last")

    assert chat.heard == ["first", "right", "last"]


@pytest.mark.parametrize("channel_name", channels_that("reports_deletes", EVERY_MODE))
def test_a_queued_message_is_deleted(chat):
    turn = chat.keep_busy()
    said = chat.say("never mind")
    chat.wait_for_state("never mind", "queued")
    chat.platform.delete(said)
    assert chat.wait_for_state("never mind", "stopped")["reason"] == "deleted"
    turn.release()
    chat.ask("last")

    assert chat.heard == ["first", "last"]


@pytest.mark.parametrize("channel_name", channels_that("reports_edits"))
def test_a_link_preview_fires_a_change_event_with_the_same_text(chat):
    turn = chat.keep_busy("see https://example.org/a", then=call("lookup", key="a"))
    chat.platform.edit(turn.said, turn.said.text)
    chat.say("next")
    chat.wait_for_state("next", "queued")
    turn.release()
    chat.answer_to("next")

    assert chat.texts == ["re: see https://example.org/a", "re: next"]


@on_every_platform
def test_a_typed_command_stops_a_turn_in_a_group(group):
    thread = group.platform.new_thread(group.id)
    group.keep_busy(mention=True, thread=thread)
    group.say("/stop", mention=True, thread=thread)

    assert group.wait_for_state("first", "stopped")["reason"] == "stopped"
    until(lambda: group.requests[0].hung_up)


@in_every_mode
def test_an_approval_by_button_or_by_its_typed_command_runs_the_tool_once(chat, tools):
    chat.plan("bill", call("send_invoice", to=chat.tag), None)
    chat.say("bill")
    question = chat.wait_for("send_invoice")
    if chat.platform.has_buttons:
        chat.platform.press(chat.person, question, "Approve")
    else:
        chat.say("/approve")
    chat.wait_for("re: bill")

    assert [call["arguments"] for call in tools.calls()].count({"to": chat.tag}) == 1


@on_every_platform
def test_another_bot_is_ignored(group):
    thread = group.platform.new_thread(group.id)
    group.say("beep", sender=group.platform.person(), bot=True, mention=True, thread=thread)
    group.ask("human", mention=True, thread=thread)

    assert len(group.heard) == len(group.posted) == 1


@pytest.mark.parametrize("channel_name", WITH_BOTS)
def test_an_allowed_bot_that_answers_every_reply_is_cut_off(group):
    bot = {"sender": group.platform.person(), "bot": True, "mention": True}
    for number in range(BOT_TURNS):
        group.ask(f"beep {number}", **bot)
    group.say("beep again", **bot)
    group.ask("human", mention=True)

    assert len(group.heard) == len(group.posted) == BOT_TURNS + 1
    assert group.words("beep again") not in str(group.stage.app.requests(limit=5))
