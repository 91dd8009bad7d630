import json
import time

import pytest
from pydantic import ValidationError

from core.channels import lookups
from core.channels.protocol import Delete, Edit, Malformed, NotSent, Press, Rejected, Unverified
from core.channels.slack import history
from core.errors import StoreDown
from tests.channels.bare import SETTINGS, Inbox, eventually, listening, opened, part
from tests.fakes.platform import File
from tests.fakes.slack import APP, BOT, FakeSlack, signed

TS = "1700000000.000100"


@pytest.fixture
def slack():
    with FakeSlack("socket") as fake:
        yield fake


@pytest.fixture
async def channel(slack):
    async with opened(slack.settings()) as channel:
        yield channel


@pytest.fixture
async def hooked(slack):
    async with opened(slack.settings() | {"mode": "webhook", "signing_secret": "signing-secret"}) as channel:
        yield channel


@pytest.fixture
def read(slack, hooked):
    """What a message event with these fields means."""

    async def events(chat="D1", *, authorized=True, **fields):
        payload = slack.callback(chat, {"type": "message", "ts": TS, "user": "U1", **fields})
        payload["event"].pop("channel_type", None)
        body = json.dumps(payload | ({} if authorized else {"authorizations": []})).encode()
        return (await hooked.read_webhook(signed(body), body)).events

    return events


@pytest.mark.parametrize(("mode", "missing"), [("socket", "app_token"), ("webhook", "signing_secret")])
def test_a_mode_without_its_secret_is_a_mistake_in_the_settings(mode, missing):
    with pytest.raises(ValidationError, match=missing):
        SETTINGS.validate_python({"kind": "slack", "token": "xoxb-1", "mode": mode})


async def test_a_challenge_is_echoed_only_under_a_fresh_and_right_signature(hooked, channel):
    body = b'{"type": "url_verification", "challenge": "abc"}'
    assert (await hooked.read_webhook(signed(body), body)).response == {"challenge": "abc"}
    wrong = [signed(body, secret="other"), signed(body + b" "), signed(body, age=400), signed(body, age=-400)]
    for headers in [{}, {"x-slack-signature": "é", "x-slack-request-timestamp": "nan"}, *wrong]:
        with pytest.raises(Unverified):
            await hooked.read_webhook(headers, body)
    with pytest.raises(Unverified):
        await channel.read_webhook(signed(body), body)


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"\xff", b"payload=", b'{"type": "event_callback", "event": 1}', b"[" * 100_000],
    ids=lambda body: repr(body[:20]),
)
async def test_a_signed_body_that_is_no_event_is_malformed(hooked, body):
    with pytest.raises(Malformed):
        await hooked.read_webhook(signed(body), body)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("a &lt;b&gt; &amp;lt; c", "a <b> &lt; c"),
        ("<https://a.example/?x=1&amp;y=2|the page>", "[the page](https://a.example/?x=1&y=2)"),
        ("<http://a.example|a.example> <mailto:a@b.example|a@b.example>", "a.example a@b.example"),
        ("<@U2> in <#C1|ops>, <!here> <!subteam^S1|@devs>", "@U2 in #ops, @here @devs"),
        (f"<@{BOT}>: hello", "hello"),
        ("!stop", "/stop"),
        ("`!retry 12`", "/retry 12"),
        ("!approve ab12", "/approve ab12"),
        (f"<@{BOT}> stop", "/stop"),
        (f"<@{BOT}> deny 4f2a", "/deny 4f2a"),
        (f"<@{BOT}> !status", "/status"),
        (f"<@{BOT}> help me", "help me"),
        (f"<@{BOT}> new ideas for 2 days", "new ideas for 2 days"),
        ("stop", "stop"),
        ("!important", "!important"),
        ("a\x00b\ud83d", "a\x00b\ud83d"),
    ],
    ids=ascii,
)
async def test_markup_becomes_text_or_a_command(read, markup, text):
    assert [message.text for message in await read(text=markup)] == [text]


async def test_a_mention_means_the_same_as_message_and_as_app_mention(read, monkeypatch):
    monkeypatch.setattr(lookups, "GLANCE_SECONDS", 30)
    [message] = await read("C1", text=f"<@{BOT}> hi")
    assert await read("C1", text=f"<@{BOT}> hi", type="app_mention") == [message]
    assert (message.group, message.addressed, message.thread) == (True, True, TS)
    assert message.sender_name == "Person U1"


async def test_a_mention_does_not_wait_for_its_senders_name(slack, read, monkeypatch):
    monkeypatch.setattr(lookups, "PATIENCE_SECONDS", 3600)
    slack.fail("users.info", "stall")
    [message] = await read("C1", text=f"<@{BOT}> hi")
    assert (message.text, message.sender_name) == ("hi", "")


async def test_a_remote_file_is_not_fetched_whatever_its_address(slack, hooked, read):
    slack.say("U2", "", slack.group(), files=[private := File("pay.csv", "text/csv", b"x")])
    [message] = await read(files=[slack.file_object(private) | {"mode": "external", "is_external": True}])
    with pytest.raises(Rejected, match="not kept by Slack"):
        await hooked.download(message.files[0], 100)


async def test_a_channel_message_is_for_the_bot_only_as_a_mention_a_reply_or_a_command(read):
    cases = [{"text": "<@U2> hi"}, {"text": "!help"}, {"thread_ts": "1.0", "parent_user_id": BOT}]
    assert [(await read("C1", **case))[0].addressed for case in cases] == [False, True, True]


async def test_a_bot_called_into_a_thread_sees_its_first_message(slack, read):
    root = slack.say("U2", "The build is red & late", chat := slack.group())
    [message] = await read(chat, text=f"<@{BOT}> why?", thread_ts=root.id)
    assert (message.quote, message.thread) == ("The build is red & late", root.id)


@pytest.mark.parametrize("trouble", ["refuse", "error", "stall"])
async def test_messages_are_accepted_while_auth_test_is_unavailable(slack, read, trouble):
    slack.fail("auth.test", trouble, times=100)
    [direct] = await read(text="hi", authorized=False)
    [mention] = await read("C1", text=f"<@{BOT}> hi", type="app_mention", authorized=False)
    assert [(each.text, each.addressed) for each in (direct, mention)] == [("hi", True)] * 2
    assert await read(text="echo", user=BOT, bot_id="B1", app_id=APP, authorized=False) == []


async def test_echoes_and_slacks_own_notes_are_not_reported_but_other_bots_are(read):
    assert await read(text="echo", user=BOT) == []
    assert await read(text="echo", user=BOT, authorized=False) == []
    assert await read("C1", subtype="channel_join", text="joined") == []
    [message] = await read("C1", subtype="bot_message", user=None, bot_id="B2", text="beep")
    assert (message.from_bot, message.sender) == (True, "B2")


async def test_only_a_persons_own_change_is_an_edit(read):
    original = {"ts": TS, "user": "U1", "text": f"<@{BOT}> newer"}
    edited = original | {"edited": {"ts": "1700000009.000000"}}
    edit = Edit(chat="C1", id=TS, sender="U1", text="newer", version=1700000009)
    assert await read("C1", subtype="message_changed", message=edited) == [edit]
    assert await read("C1", type="app_mention", **edited) == [edit]
    assert await read("C1", subtype="message_changed", message=original) == []
    assert await read("C1", subtype="message_changed", message=edited | {"user": BOT}) == []


async def test_a_deleted_message_is_reported_even_if_its_thread_lives_on(read):
    gone = [Delete(chat="D1", id=TS)]
    assert await read(subtype="message_deleted", deleted_ts=TS, ts="1700000001.000000") == gone
    assert await read(subtype="message_changed", message={"subtype": "tombstone", "ts": TS}) == gone


async def test_a_press_comes_as_a_form(slack, hooked):
    action = {"value": "/approve a1", "action_ts": TS}
    press = {"type": "block_actions", "user": {"id": "U1"}, "channel": {"id": "D1"}, "actions": [action]}
    call = await hooked.read_webhook(*slack.webhook_request(press, 0))
    assert call.events == [Press(chat="D1", id=TS, sender="U1", command="/approve a1")]


async def test_an_envelope_is_acknowledged_only_after_its_commit(slack, channel):
    inbox = Inbox()
    inbox.open.clear()
    async with listening(channel, inbox) as listener:
        slack.say("U1", "hi")
        await eventually(lambda: inbox.commits)
        inbox.error = StoreDown()
        inbox.open.set()
        with pytest.raises(StoreDown):
            await listener
    assert slack.unacknowledged == 1
    inbox.error = None
    async with listening(channel, inbox):
        await eventually(lambda: not slack.unacknowledged)
    assert set(inbox.texts()) == {"hi"}


async def test_a_slow_look_up_keeps_a_chats_order_and_a_bad_event_blocks_nothing(slack, channel, monkeypatch):
    monkeypatch.setattr(lookups, "GLANCE_SECONDS", 30)
    inbox, chat = Inbox(), slack.group()
    slow = slack.fail("users.info", "stall")
    async with listening(channel, inbox):
        slack.say("U1", "first", chat, mention=True)
        await eventually(lambda: slow.hits)
        slack.loop.call_soon_threadsafe(
            slack.emit, chat, [slack.callback(chat, {"type": "message", "user": 5})]
        )
        slack.say("U2", "second", chat)
        slack.say("U3", "elsewhere")
        await eventually(lambda: inbox.texts("D3"))
        slow.end()
        await eventually(lambda: not slack.unacknowledged)
    assert inbox.texts(chat) == ["first", "first", "second"]


async def test_a_renewed_socket_leaves_no_gap_and_a_lost_one_ends_the_listening(slack, channel):
    inbox = Inbox()
    async with listening(channel, inbox) as listener:
        old = (await eventually(lambda: slack.sockets))[0]
        slack.ask_to_reconnect()
        await eventually(lambda: len(slack.sockets) == 2)
        slack.loop.call_soon_threadsafe(slack.spawn, old.close())
        await eventually(lambda: len(slack.sockets) == 1)
        slack.say("U1", "hi")
        await eventually(inbox.texts)
        slack.stop()
        with pytest.raises(NotSent):
            await listener


async def test_a_wrong_app_token_is_named_by_the_check(slack):
    async with opened(slack.settings() | {"app_token": "xapp-wrong"}) as channel:
        with pytest.raises(Rejected, match=r"apps\.connections\.open: invalid_auth"):
            await channel.check()


def last_heard(seconds_ago):
    inbox = Inbox()
    inbox.positions[history.CURSOR] = str(int(time.time() - seconds_ago))
    return inbox


def long_ago(slack, chat, seconds, text):
    message = {"type": "message", "ts": f"{time.time() - seconds:.6f}", "user": "U1", "text": text}
    return slack.remember(chat, message)["ts"]


async def test_what_was_missed_is_read_from_history_in_order_and_ahead_of_live_messages(slack, channel):
    slack.replays = False
    inbox, group = last_heard(60), slack.group()
    old_thread = long_ago(slack, group, 86400, f"<@{BOT}> answered long ago")
    missed = [f"missed {number}" for number in range(8)]
    for text in missed:
        slack.say("U1", text)
        slack.say("U2", text, group, thread=old_thread)
    await channel.send(part(channel, "D1", "the bot's own"))
    slack.fail("conversations.history", "limit", seconds=0)
    slow = slack.fail("conversations.list", "stall")
    async with listening(channel, inbox):
        await eventually(lambda: slow.hits)
        slack.say("U1", "live")
        await eventually(lambda: "live" in inbox.texts())
        assert inbox.texts()[:9] == [*missed, "live"]
        slow.end()
        assert await eventually(lambda: inbox.texts(group)) == missed
    assert {event.thread for event in inbox.events} == {"", old_thread}


async def test_what_was_said_in_a_thread_before_the_bot_was_called_is_not_offered_again(slack, hooked):
    inbox, thread = last_heard(60), slack.new_thread(chat := slack.group())
    slack.replays = False
    for text in ("among people", "called", "later"):
        slack.say("U1", text, chat, thread=thread, mention=text == "called")
    async with listening(hooked, inbox):
        assert await eventually(inbox.texts) == ["called", "later"]


async def test_an_odd_message_in_history_does_not_stop_the_catch_up(slack, hooked):
    inbox = last_heard(60)
    slack.history["D1"][long_ago(slack, "D1", 30, "odd")]["files"] = [None]
    long_ago(slack, "D1", 20, "missed")
    async with listening(hooked, inbox):
        assert await eventually(inbox.texts) == ["missed"]


async def test_the_cursor_moves_only_once_history_has_been_read(slack, hooked, monkeypatch):
    monkeypatch.setattr(history, "STAMP_SECONDS", 0.01)
    monkeypatch.setattr(history, "RETRY_SECONDS", 0.01)
    inbox = last_heard(3600)
    before = dict(inbox.positions)
    long_ago(slack, "D1", 1800, "missed")
    long_ago(slack, closed := slack.group(), 1800, "unreadable")
    slack.fail("conversations.history", "refuse", chat=closed)
    outage = slack.fail("conversations.history", "error", chat="D1", times=10**6)
    async with listening(hooked, inbox):
        await eventually(lambda: outage.hits > 3)
        assert inbox.positions == before
        outage.end()
        await eventually(lambda: inbox.positions != before)
    assert inbox.texts() == ["missed"]
    assert int(inbox.positions[history.CURSOR]) < time.time() - 60


async def test_history_from_before_the_first_start_is_left_alone(slack, channel):
    slack.replays = False
    inbox = Inbox()
    long_ago(slack, "D1", 30, "before")
    async with listening(channel, inbox):
        await eventually(lambda: slack.sockets)
    await eventually(lambda: not slack.sockets)
    slack.say("U1", "between")
    async with listening(channel, inbox):
        assert await eventually(inbox.texts) == ["between"]
