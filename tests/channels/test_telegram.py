"""The Telegram channel against the fake Bot API, without the engine."""

import asyncio
import itertools
import json
from dataclasses import replace

import pytest
from aiohttp import web
from pydantic import ValidationError

from config.channels.telegram import TelegramSettings
from core.channels import open_channel
from core.channels.protocol import (
    Ambiguous,
    Button,
    FileRef,
    Malformed,
    NotSent,
    Part,
    RateLimited,
    Rejected,
    TooLarge,
    Unverified,
)
from tests.fakes.platform import File
from tests.fakes.telegram import SECRET, TOKEN, FakeTelegram, failure
from tests.harness.waiting import until

SIGNED = {"x-telegram-bot-api-secret-token": SECRET}
PART = Part(key="key-1", chat="7", thread="", reply_to="", content={"text": "hello"})


class Inbox:
    def __init__(self):
        self.events = []
        self.broken = False

    async def commit(self, events, cursors=None):
        if self.broken:
            raise ConnectionError("the store is down")
        self.events += events


@pytest.fixture
def telegram():
    with FakeTelegram() as fake:
        yield fake


@pytest.fixture
async def connect(telegram):
    channels = []

    def make(**changes):
        channels.append(open_channel(TelegramSettings(**telegram.settings() | changes)))
        return channels[-1]

    yield make
    for channel in channels:
        await channel.close()


@pytest.fixture
def channel(connect):
    return connect()


@pytest.fixture
def hooked(connect):
    return connect(mode="webhook", webhook_secret=SECRET)


async def poll_until_acknowledged(channel, telegram):
    inbox = Inbox()
    listening = asyncio.create_task(channel.listen(inbox))
    await asyncio.to_thread(until, lambda: not telegram.unacknowledged or listening.done())
    assert listening.cancel(), listening.exception()
    return inbox.events


def body_of(said):
    return json.dumps(said.events[0]).encode()


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"mode": "webhook"}, "needs a webhook_secret"),
        ({"mode": "webhook", "webhook_secret": "no spaces"}, "letters, digits"),
        ({"webhook_url": "https://example.org/hooks/a"}, 'needs mode = "webhook"'),
        ({"token": "bot123:abc"}, "BotFather"),
    ],
)
def test_wrong_settings_name_the_fix(changes, problem):
    with pytest.raises(ValidationError, match=problem):
        TelegramSettings(**{"kind": "telegram", "token": TOKEN} | changes)


async def test_a_check_names_the_bot_or_blames_the_token(connect):
    assert await connect().check() == "@replyq_bot"
    with pytest.raises(Rejected, match="check the channel's token"):
        await connect(token="123:wrong").check()


@pytest.mark.parametrize("secret", [None, "", "wrong", "é\udc80"])
async def test_a_webhook_needs_the_secret_and_a_polling_channel_takes_none(hooked, channel, secret):
    headers = {} if secret is None else dict.fromkeys(SIGNED, secret)
    for receiver in (hooked, channel):
        with pytest.raises(Unverified):
            await receiver.read_webhook(headers, b'{"update_id": 1}')


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"{}", b"\xff", b"[" * 100_000, b'{"update_id": 1, "message": 3}'], ids=len
)
async def test_a_body_that_is_no_update_is_malformed(hooked, body):
    with pytest.raises(Malformed):
        await hooked.read_webhook(SIGNED, body)


async def test_nul_and_lone_surrogates_are_read_in_both_modes(telegram, channel, hooked):
    said = telegram.say("7", "a\0b\ud800", telegram.group(), mention=True)

    assert (await hooked.read_webhook(SIGNED, body_of(said))).events[0].text == "a\0b\ud800"
    assert [event.text for event in await poll_until_acknowledged(channel, telegram)] == ["a\0b\ud800"]


async def test_only_a_group_message_needs_the_bots_name(telegram, hooked):
    private, public = telegram.say("7", "/stop@replyq_bot"), telegram.say("7", "hi", telegram.group())
    telegram.stop()

    assert (await hooked.read_webhook(SIGNED, body_of(private))).events[0].text == "/stop"
    with pytest.raises(NotSent):
        await hooked.read_webhook(SIGNED, body_of(public))


async def test_listening_registers_the_webhook_if_it_has_a_url(telegram, connect, hooked):
    await hooked.listen(Inbox())
    assert telegram.webhook is None

    await connect(mode="webhook", webhook_secret=SECRET, webhook_url="https://example.org/h").listen(Inbox())
    assert (telegram.webhook["url"], telegram.webhook["secret_token"]) == ("https://example.org/h", SECRET)


async def test_an_update_is_confirmed_only_after_its_commit(telegram, channel):
    telegram.say("7", "keep me")
    broken = Inbox()
    broken.broken = True
    with pytest.raises(ConnectionError):
        await channel.listen(broken)

    assert [event.text for event in await poll_until_acknowledged(channel, telegram)] == ["keep me"]


async def test_polling_passes_odd_updates(telegram, channel):
    odd = [telegram.update(message={"chat": 1}), telegram.update(poll={}), telegram.update(callback_query=[1])]
    telegram.loop.call_soon_threadsafe(telegram.emit, "7", odd)
    telegram.say("7", "after")

    assert [event.text for event in await poll_until_acknowledged(channel, telegram)] == ["after"]


async def test_polling_goes_on_when_update_ids_start_again_lower(telegram, channel, monkeypatch):
    monkeypatch.setattr("core.channels.telegram.channel.POLL_SECONDS", 0.02)
    inbox = Inbox()
    listening = asyncio.create_task(channel.listen(inbox))
    telegram.say("7", "before")
    await asyncio.to_thread(telegram.wait_for_acknowledgements)
    confirming = telegram.poll
    await asyncio.to_thread(until, lambda: telegram.poll is not confirming)

    telegram.update_ids = itertools.count(1)
    telegram.say("7", "a week later")
    await asyncio.to_thread(telegram.wait_for_acknowledgements)
    listening.cancel()

    assert [event.text for event in inbox.events] == ["before", "a week later"]


async def test_a_conflict_says_what_else_receives_the_updates(telegram, connect):
    pollers = [asyncio.create_task(connect().listen(Inbox())) for _ in range(2)]
    (loser,), (winner,) = await asyncio.wait(pollers, return_when=asyncio.FIRST_COMPLETED)
    winner.cancel()
    assert "another program is polling" in str(loser.exception())

    channel, telegram.mode = connect(), "webhook"
    with pytest.raises(Rejected, match="deleteWebhook"):
        await channel.listen(Inbox())


async def test_a_press_is_reported_and_its_spinner_ended_in_both_modes(telegram, channel, hooked):
    await channel.send(replace(PART, buttons=(Button("Approve", "/approve 1"),)))
    telegram.press("7", telegram.posted("7")[0], "Approve")
    webhook = await hooked.read_webhook(SIGNED, json.dumps(telegram.updates[0]).encode())
    (press,) = await poll_until_acknowledged(channel, telegram)

    assert (press.chat, press.sender, press.command) == ("7", "7", "/approve 1")
    assert telegram.answered_presses == [press.id]
    assert webhook.events == [press]
    assert webhook.response == {"method": "answerCallbackQuery", "callback_query_id": press.id}


@pytest.mark.parametrize(
    ("fault", "error"), [("error", NotSent), ("limit", RateLimited), ("refuse", Rejected), ("drop", Ambiguous)]
)
async def test_a_failed_send_is_tried_once_and_sorted(telegram, channel, fault, error):
    telegram.fail("send", fault, seconds=14)
    with pytest.raises(error) as caught:
        await channel.send(PART)

    assert len(telegram.calls) == 1
    assert getattr(caught.value, "retry_after", 14) == 14
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize("status", [200, 502, 504])
async def test_a_proxys_page_leaves_a_send_in_doubt(telegram, channel, status):
    telegram.error_response = lambda fault: web.Response(status=status, text="<html>")
    telegram.fail("send", "error")
    with pytest.raises(Ambiguous):
        await channel.send(PART)


async def test_a_restart_of_the_server_leaves_a_send_in_doubt(telegram, channel):
    telegram.error_response = lambda fault: failure(500, "Internal Server Error: restart")
    telegram.fail("send", "error")
    with pytest.raises(Ambiguous):
        await channel.send(PART)


async def test_an_error_does_not_quote_the_chat(channel):
    link = {"type": "text_link", "offset": 0, "length": 1, "url": "/private/plans"}
    with pytest.raises(Rejected, match=r"entity URL$"):
        await channel.send(replace(PART, content={"text": "a", "entities": [link]}))


async def test_a_reply_follows_a_group_that_became_a_supergroup(telegram, channel):
    telegram.migrations["-5"] = "-1005"
    await channel.send(replace(PART, chat="-5", group=True, reply_to="3"))

    (posted,) = telegram.posted("-1005")
    assert "reply_parameters" not in posted.raw


async def test_an_edit_can_be_repeated(telegram, channel):
    message_id = await channel.send(replace(PART, buttons=(Button("Stop", "/stop"),)))
    for _ in range(2):
        await channel.edit(message_id, replace(PART, content={"text": "done"}))

    assert [(posted.text, posted.buttons) for posted in telegram.posted("7")] == [("done", {})]


async def test_previews_share_a_draft_and_go_only_to_private_chats(telegram, channel):
    for part in (PART, replace(PART, content={"text": "hello you"}), replace(PART, chat="-1", group=True)):
        await channel.preview(part)

    assert [preview.text for preview in telegram.previews] == ["hello", "hello you"]
    assert len({preview.raw["draft_id"] for preview in telegram.previews}) == 1


@pytest.mark.parametrize(("size", "limit"), [(11, 10), (20 * 2**20 + 1, 2**30)])
async def test_a_file_over_our_limit_or_telegrams_is_too_large(telegram, channel, size, limit):
    (file,) = telegram.say("7", "", files=[File("a.txt", "text/plain", bytes(size))]).files
    with pytest.raises(TooLarge):
        await channel.download(FileRef(file.id, file.name, file.media_type), limit)
