import json
import sys

import pytest
from pydantic import ValidationError

from core.channels import lookups
from core.channels.protocol import Delete, Malformed, NotSent, Rejected, Unverified
from core.errors import Failure, StoreDown
from tests.channels.bare import SETTINGS, Inbox, eventually, listening, opened, part
from tests.fakes.feishu import BOT, VERIFICATION_TOKEN, FakeFeishu, encrypted, signed

CHALLENGE = {"type": "url_verification", "challenge": "abc", "token": VERIFICATION_TOKEN}


@pytest.fixture
def feishu():
    with FakeFeishu("webhook") as fake:
        yield fake


@pytest.fixture
async def channel(feishu):
    async with opened(feishu.settings()) as channel:
        yield channel


@pytest.fixture
async def connected(feishu):
    feishu.mode = "socket"
    async with opened(feishu.settings()) as channel:
        yield channel


@pytest.fixture
def read(feishu, channel):
    async def meaning(said, **changes):
        said.events[0]["event"]["message"] |= changes
        [message] = (await channel.read_webhook(*feishu.webhook_request(said.events[0], 0))).events
        return message

    return meaning


def test_a_webhook_that_cannot_be_verified_is_a_mistake_in_the_settings():
    with pytest.raises(ValidationError, match="encrypt_key or verification_token"):
        SETTINGS.validate_python({"kind": "feishu", "app_id": "cli_1", "app_secret": "s", "mode": "webhook"})


async def test_a_missing_sdk_names_the_extra(connected, monkeypatch):
    monkeypatch.delitem(sys.modules, "core.channels.feishu.long_connection", raising=False)
    monkeypatch.setitem(sys.modules, "lark_channel.ws.pb", None)
    with pytest.raises(Failure, match=r"\[feishu\]"):
        await connected.check()


async def test_wrong_credentials_fail_the_check(feishu, channel):
    assert await channel.check() == "replyq"
    async with opened(feishu.settings() | {"app_secret": "wrong"}) as wrong:
        with pytest.raises(Rejected, match="10014"):
            await wrong.check()


async def test_only_the_challenge_may_come_unsigned(feishu, channel):
    assert (await channel.read_webhook({}, encrypted(CHALLENGE))).response == {"challenge": "abc"}
    event = feishu.say("ou_1", "hi").events[0]
    errors = set()
    for body in (encrypted(event), encrypted(CHALLENGE, "other"), json.dumps(CHALLENGE).encode(), b"[]"):
        with pytest.raises(Unverified) as error:
            await channel.read_webhook({}, body)
        errors.add(str(error.value))
    assert len(errors) == 1


async def test_an_event_needs_a_right_signature_from_within_the_redelivery_schedule(feishu, channel):
    body = encrypted(feishu.say("ou_1", "hi").events[0])
    for headers in (signed(body), signed(body, age=7.1 * 3600), signed(body, timestamp="Mon Jan 2 15:04")):
        assert len((await channel.read_webhook(headers, body)).events) == 1
    for headers in (signed(body, key="other"), signed(body + b" "), signed(body, age=9 * 3600)):
        with pytest.raises(Unverified):
            await channel.read_webhook(headers, body)


async def test_without_encryption_the_token_decides(feishu):
    event = feishu.say("ou_1", "hi").events[0]
    async with opened(feishu.settings() | {"encrypt_key": None}) as channel:
        assert (await channel.read_webhook({}, json.dumps(CHALLENGE).encode())).response
        assert (await channel.read_webhook({}, json.dumps(event).encode())).events
        for token in ("wrong", "", None, 5, "\ud800"):
            with pytest.raises(Unverified):
                await channel.read_webhook({}, json.dumps(event | {"header": {"token": token}}).encode())
        with pytest.raises(Unverified, match="no encrypt_key"):
            await channel.read_webhook({}, encrypted(event))
        with pytest.raises(Malformed):
            await channel.read_webhook({}, b"[" * 100_000)


async def test_an_event_of_the_old_version_says_what_to_change(channel):
    body = encrypted({"token": VERIFICATION_TOKEN, "event": {"type": "message", "text": "hi"}})
    with pytest.raises(Malformed, match=r"im\.message\.receive_v1"):
        await channel.read_webhook(signed(body), body)


async def test_mentions_become_names_and_the_bots_own_is_left_out(feishu, read, monkeypatch):
    monkeypatch.setattr(lookups, "GLANCE_SECONDS", 30)
    people = {"@_user_1": (BOT, "replyq"), "@_user_10": ("ou_2", "Tom")}
    mentions = [{"key": key, "id": {"open_id": who}, "name": name} for key, (who, name) in people.items()]
    said = feishu.say("ou_1", "@_user_1 tell @_user_10 and @_all \x00\ud83d", feishu.group())
    message = await read(said, mentions=mentions)
    assert (message.text, message.addressed) == ("tell @Tom and @all \x00\ud83d", True)
    assert message.sender_name == "Person ou_1"
    assert not (await read(said, mentions=mentions[1:])).addressed


async def test_a_post_gives_its_text_and_all_its_files(feishu, read):
    lines = [
        [{"tag": "text", "text": "See "}, {"tag": "a", "text": "this", "href": "https://a.example"}],
        [{"tag": "code_block", "language": "PYTHON", "text": "print(1)\n"}],
        [{"tag": "img", "image_key": "img_1"}, {"tag": "img", "image_key": "../img_2"}],
    ]
    post = {"title": "Report", "content": lines, "files": [{"file_key": "file_1", "file_name": "a.pdf"}]}
    message = await read(feishu.say("ou_1", ""), message_type="post", content=json.dumps(post))
    assert message.text == "Report\nSee [this](https://a.example)\n```python\nprint(1)\n```"
    assert [(file.ref.partition("/resources/")[2], file.media_type) for file in message.files] == [
        ("img_1?type=image", "image/jpeg"),
        ("..%2Fimg_2?type=image", "image/jpeg"),
        ("file_1?type=file", "application/pdf"),
    ]


async def test_a_message_of_another_kind_says_that_it_cannot_be_read(feishu, read):
    for kind, content in (("sticker", '{"file_key": "f"}'), ("merge_forward", "Merged and Forwarded Message")):
        message = await read(feishu.say("ou_1", ""), message_type=kind, content=content)
        assert message.text == f"[a {kind} message, which cannot be read]"


async def test_a_reply_to_the_bot_is_for_the_bot_and_quotes_its_card(feishu, channel, read):
    await channel.send(part(channel, chat := feishu.group(), "It is **42**."))
    message = await read(feishu.say("ou_1", "why?", chat, quote=feishu.posted(chat)[0]))
    assert (message.addressed, message.quote, message.thread) == (True, "It is **42**.", "")


async def test_a_reply_is_read_even_if_its_parent_cannot_be(feishu, channel, read):
    await channel.send(part(channel, chat := feishu.group()))
    [parent] = feishu.posted(chat)
    parent.raw["content"] = "{cut off"
    message = await read(feishu.say("ou_1", "why?", chat, quote=parent))
    assert (message.text, message.addressed, message.quote) == ("why?", True, "")


async def test_the_bots_own_id_is_fetched_once_and_before_the_first_mention(feishu, channel, read, monkeypatch):
    monkeypatch.setattr(lookups, "KEEP_SECONDS", -1)
    monkeypatch.setattr(lookups, "PATIENCE_SECONDS", 30)
    await channel.listen(Inbox())
    feishu.fail("identity", "error")
    assert (await read(feishu.say("ou_1", "hi", feishu.group(), mention=True))).addressed


async def test_a_topic_is_known_by_its_first_message(feishu, read):
    first = feishu.say("ou_1", "the topic", chat := feishu.group())
    assert (await read(first, thread_id="omt_1")).thread == first.id
    called = await read(feishu.say("ou_2", "why?", chat, thread=first.id, mention=True))
    later = await read(feishu.say("ou_2", "and?", chat, thread=first.id))
    assert [(each.thread, each.quote) for each in (called, later)] == [(first.id, "the topic"), (first.id, "")]


async def test_a_group_message_comes_again_until_the_bot_knows_who_it_is(feishu, connected, monkeypatch):
    monkeypatch.setattr(lookups, "KEEP_FAILURE_SECONDS", 0)
    inbox, outage = Inbox(), feishu.fail("identity", "error", times=10**6)
    async with listening(connected, inbox):
        feishu.say("ou_1", "in a group", feishu.group(), mention=True)
        feishu.say("ou_1", "direct")
        await eventually(lambda: outage.hits > 1 and inbox.events)
        assert inbox.texts() == ["direct"]
        outage.end()
        await eventually(lambda: not feishu.unacknowledged)
    assert inbox.texts() == ["direct", "in a group"]


async def test_an_event_in_several_frames_is_acknowledged_only_after_its_commit(feishu, connected):
    inbox = Inbox()
    inbox.error = StoreDown()
    said = feishu.say("ou_1", "长" * 1000)
    with pytest.raises(StoreDown):
        await connected.listen(inbox)
    assert feishu.unacknowledged == 1
    inbox.error = None
    async with listening(connected, inbox):
        feishu.delete(said)
        await eventually(lambda: not feishu.unacknowledged)
    assert (inbox.events[0].text, inbox.events[1:]) == (said.text, [Delete(chat=said.chat, id=said.id)])


async def test_a_socket_that_answers_no_ping_is_given_up(feishu, connected):
    feishu.ping_interval, feishu.pongs = 0.02, False
    with pytest.raises(NotSent, match="lost"):
        await connected.listen(Inbox())
