import asyncio
import json

import pytest
from pydantic import ValidationError

from core.channels.discord import gateway
from core.channels.protocol import Ambiguous, Delete, Edit, Malformed, Press, RateLimited, Rejected, Unverified
from tests.channels.bare import Inbox, eventually, listening, opened
from tests.fakes.discord import BOT_ROLE, MESSAGE_CONTENT, FakeDiscord
from tests.fakes.model import Hang
from tests.fakes.platform import Posted, Said

ANN, BOB = "1", "2"


@pytest.fixture
def discord():
    with FakeDiscord() as fake:
        yield fake


@pytest.fixture
def inbox():
    return Inbox()


async def run(discord, inbox, until, **settings):
    """One life of a receiver, which ends once it has caught up and the condition holds."""
    async with opened(discord.settings() | settings) as channel, listening(channel, inbox) as task:
        await eventually(lambda: task.done() or (until() and inbox.positions.get("owed") == ""))
        if task.done():
            task.result()


async def after_an_outage(discord, inbox):
    """The bot has been online, and has been away for so long that its session is gone."""
    await run(discord, inbox, lambda: True)
    discord.expire_sessions()
    inbox.positions.pop("owed")


async def test_in_a_server_only_what_is_for_the_bot_is_addressed(discord, inbox):
    group = discord.group()
    chatter = discord.say(ANN, "!important news", group)
    discord.say(ANN, "hello", group, mention=True)
    discord.say(ANN, f"<@&{BOT_ROLE}> by its role", group)
    discord.say(ANN, "<@&99> another role", group)
    discord.say(BOB, "I agree", group, quote=chatter)
    discord.say(ANN, "!stop", group)

    await run(discord, inbox, lambda: len(inbox.events) == 6)

    assert [(event.text, event.addressed) for event in inbox.events] == [
        ("!important news", False),
        ("hello", True),
        ("by its role", True),
        ("<@&99> another role", False),
        ("I agree", False),
        ("/stop", True),
    ]
    assert (inbox.events[4].quote, inbox.events[4].sender_name) == ("!important news", "Person 2")


async def test_what_happens_in_a_thread_belongs_to_the_chat_of_its_parent(discord, inbox):
    group = discord.group()
    thread = discord.new_thread(group)
    said = discord.say(ANN, "one", group, thread=thread, mention=True)
    discord.edit(said, "one")
    discord.edit(said, "two")
    discord.delete(said)
    discord.press(BOB, Posted(group, "May I?", thread, buttons={"Yes": "/approve 1"}), "Yes")

    await run(discord, inbox, lambda: discord.responses)

    message, edit, delete, press = inbox.events
    assert (message.chat, message.thread, message.group) == (group, thread, True)
    assert edit == Edit(chat=group, id=said.id, sender=ANN, text="two", version=edit.version)
    assert delete == Delete(chat=group, id=said.id)
    assert press == Press(chat=group, id=press.id, sender=BOB, command="/approve 1")
    assert discord.responses == [{"type": 6}]


async def test_odd_events_do_not_stop_the_stream(discord, inbox):
    good = discord.live(discord.message(Said(discord.direct(ANN), ANN, "", id="5")))
    for name in ("MESSAGE_CREATE", "MESSAGE_UPDATE", "MESSAGE_DELETE", "INTERACTION_CREATE", "THREAD_CREATE"):
        for data in (None, [], {}, {"id": "6", "channel_id": "404"}):
            discord.dispatch(name, data)
    discord.dispatch("MESSAGE_CREATE", good | {"type": 6, "id": "7"})
    discord.dispatch("MESSAGE_CREATE", good | {"content": None, "id": "8"})
    discord.dispatch("MESSAGE_CREATE", good | {"message_snapshots": [{"message": {"content": "/approve"}}]})
    discord.say(ANN, "nul \0 and half \ud83d")

    await run(discord, inbox, lambda: "nul \0 and half \ud83d" in inbox.texts())

    assert set(inbox.texts()) == {"[forwarded] /approve", "nul \0 and half \ud83d"}


async def test_a_restart_resumes_the_session_and_gets_edits_and_new_direct_chats(discord, inbox):
    said = discord.say(ANN, "one")
    await run(discord, inbox, lambda: inbox.events)
    discord.edit(said, "two")
    discord.say(BOB, "a stranger")

    await run(discord, inbox, lambda: "a stranger" in inbox.texts())

    assert set(inbox.texts()) == {"one", "two", "a stranger"}
    assert len(discord.identifies) == 1


async def test_an_event_that_could_not_be_committed_comes_again(discord, inbox):
    await run(discord, inbox, lambda: True)
    inbox.error = OSError("the store is down")
    discord.say(ANN, "keep me", discord.group(), mention=True)
    with pytest.raises(OSError, match="store is down"):
        await run(discord, inbox, lambda: False)

    inbox.error = None
    await run(discord, inbox, lambda: inbox.events)

    assert inbox.texts() == ["keep me"]


async def test_after_a_long_outage_every_chat_is_read_from_history_in_order(discord, inbox):
    discord.say(ANN, "before")
    await run(discord, inbox, lambda: inbox.events)
    await after_an_outage(discord, inbox)
    group, secret = discord.group(), discord.group()
    discord.hidden.add(secret)
    discord.say(ANN, "unseen", secret)
    many = [discord.say(ANN, str(number), group, mention=True).text for number in range(230)]
    discord.say(ANN, "in a thread", group, thread=discord.new_thread(group))
    discord.say(ANN, "half \ud83d")
    discord.say(BOB, "my first")
    discord.fail("history", "limit", seconds=0.05)

    await run(discord, inbox, lambda: True, allow=[BOB])

    assert [event.text for event in inbox.events if event.group and not event.thread] == many
    assert [event.text for event in inbox.events if event.thread] == ["in a thread"]
    assert inbox.texts(discord.direct(ANN)) == ["before", "half \ud83d"]
    assert inbox.texts(discord.direct(BOB)) == ["my first"]


async def test_a_live_message_does_not_overtake_a_missed_one(discord, inbox):
    await after_an_outage(discord, inbox)
    group = discord.group()
    discord.say(ANN, "missed", group)
    discord.say(BOB, "missed")
    survey = discord.fail("channels", "stall")

    async with opened(discord.settings()) as channel, listening(channel, inbox):
        await eventually(lambda: survey.hits)
        discord.say(ANN, "live", group)
        discord.say(BOB, "live")
        survey.end()
        await eventually(
            lambda: inbox.positions.get("owed") == "" and "live" in inbox.texts(discord.direct(BOB))
        )

    assert inbox.texts(group)[:2] == inbox.texts(discord.direct(BOB))[:2] == ["missed", "live"]


async def test_a_catch_up_that_breaks_off_is_finished_after_a_resume(discord, inbox):
    await after_an_outage(discord, inbox)
    discord.say(ANN, "missed", discord.group())
    discord.fail("history", "error")
    with pytest.raises(Ambiguous):
        await run(discord, inbox, lambda: False)

    await run(discord, inbox, lambda: True)

    assert (inbox.texts(), len(discord.identifies)) == (["missed"], 2)


async def test_what_was_written_before_the_first_start_is_left_alone(discord, inbox):
    for chat in (discord.direct(ANN), discord.group()):
        discord.message(Said(chat, ANN, "old", mention=True, id="1000000"))
    discord.say(ANN, "new")

    await run(discord, inbox, lambda: inbox.events, allow=[ANN])

    assert set(inbox.texts()) == {"new"}


async def test_a_closed_or_silent_connection_is_resumed(discord, inbox):
    discord.heartbeat_ms = 100
    async with opened(discord.settings()) as channel, listening(channel, inbox):
        await eventually(lambda: any(discord.beats))
        discord.disconnect()
        await eventually(lambda: discord.resumes)
        discord.answers_heartbeats, discord.heartbeat_ms, resumes = False, 41_250, discord.resumes
        await eventually(lambda: discord.resumes > resumes)
        discord.say(ANN, "still here", discord.group())
        await eventually(lambda: inbox.events)

    assert len(discord.identifies) == 1


@pytest.mark.parametrize(
    ("frame", "resumes", "identifies"),
    [({"op": 7, "d": None}, 1, 1), ({"op": 9, "d": True}, 1, 1), ({"op": 9, "d": False}, 0, 2)],
    ids=["reconnect", "invalid but resumable", "invalid"],
)
async def test_a_connection_is_renewed_as_discord_asks(discord, inbox, monkeypatch, frame, resumes, identifies):
    monkeypatch.setattr(gateway, "IDENTIFY_GAP", 0)
    async with opened(discord.settings()) as channel, listening(channel, inbox):
        await eventually(lambda: inbox.positions.get("owed") == "")
        discord.tell(frame)
        await eventually(lambda: discord.resumes + len(discord.identifies) == 2)
        discord.say(ANN, "still here", discord.group())
        await eventually(lambda: inbox.events)

    assert (discord.resumes, len(discord.identifies)) == (resumes, identifies)


async def test_the_message_content_intent_is_asked_for_only_if_it_is_switched_on(discord, inbox):
    discord.reads_content = False
    group = discord.group()
    discord.say(ANN, "blank to the bot", group)
    discord.say(ANN, "hello", group, mention=True)

    await run(discord, inbox, lambda: inbox.events)

    assert inbox.texts() == ["hello"]
    assert not discord.identifies[0]["intents"] & MESSAGE_CONTENT
    async with opened(discord.settings()) as channel:
        assert "Message Content is off" in await channel.check()


async def test_a_fatal_close_is_explained_and_costs_one_identify(discord, inbox):
    discord.closes_with = 4011
    async with opened(discord.settings()) as channel:
        for _ in range(3):
            with pytest.raises(Rejected, match="too many servers"):
                await channel.listen(inbox)

    assert discord.identifies_left == 999


async def test_the_last_identifies_of_the_day_are_never_spent(discord, inbox):
    discord.identifies_left = gateway.IDENTIFY_RESERVE

    with pytest.raises(RateLimited):
        await run(discord, inbox, lambda: False)

    assert not discord.identifies


async def test_a_press_is_acknowledged_only_once_it_is_committed(discord, inbox):
    inbox.open.clear()
    discord.press(ANN, Posted(discord.direct(ANN), "May I?", buttons={"Yes": "/approve"}), "Yes")
    async with opened(discord.settings()) as channel, listening(channel, inbox):
        await eventually(lambda: inbox.commits)
        await asyncio.gather(channel.check(), channel.check())
        assert not discord.responses
        inbox.open.set()
        await eventually(lambda: discord.responses)


async def test_a_posted_interaction_needs_a_fresh_signature_over_its_body():
    with FakeDiscord("webhook") as discord:
        [press] = discord.press_events(ANN, Posted(discord.direct(ANN), "May I?"), "/deny")
        headers, body = discord.webhook_request(press, 0)
        async with opened(discord.settings()) as channel:
            webhook = await channel.read_webhook(headers, body)
            assert ([event.command for event in webhook.events], webhook.response) == (["/deny"], {"type": 6})
            ping = await channel.read_webhook(*discord.webhook_request(("", {"type": 1}), 0))
            assert (ping.events, ping.response) == ([], {"type": 1})
            for forged in (
                (headers, json.dumps(press[1] | {"id": "9"}).encode()),
                (headers | {"x-signature-ed25519": "é"}, body),
                ({}, body),
                discord.webhook_request(press, 0, age=600),
            ):
                with pytest.raises(Unverified):
                    await channel.read_webhook(*forged)
            with pytest.raises(Malformed):
                await channel.read_webhook(*discord.webhook_request(("", [3]), 0))


def test_webhook_mode_needs_the_public_key(discord):
    with pytest.raises(ValidationError, match="needs public_key"):
        opened(discord.settings() | {"mode": "webhook"})


def test_in_webhook_mode_messages_come_by_the_gateway_and_presses_by_http(deploy, model):
    with FakeDiscord("webhook") as discord:
        table = discord.settings() | {"allow": [ANN]}
        app = deploy(channels={"discord": table}, agents={"assistant": model.settings()})
        discord.webhook_url = f"{app.url}/hooks/discord"
        model.rule = lambda _: Hang()
        app.start()
        said = discord.say(ANN, "think hard")
        stop = f"/stop {app.wait_for_any('running')['id']}"

        discord.press(ANN, Posted(said.chat, "Working", buttons={"Stop": stop}), "Stop")

        assert app.wait_for_any("stopped")["text"] == "think hard"
