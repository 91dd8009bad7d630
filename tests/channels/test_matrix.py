"""Rendering, and the faults that only a fake homeserver can have."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from core.channels.matrix import render
from core.channels.protocol import FileRef, Malformed, RateLimited, Rejected, Unverified
from tests.channels.answers import answers, letters
from tests.channels.bare import Inbox, eventually, listening, opened, part
from tests.fakes.matrix import BOT, FakeMatrix

ANN = "@person1:fake"


@pytest.fixture
def matrix():
    with FakeMatrix() as fake:
        yield fake


@pytest.fixture(scope="module")
def pushing():
    with FakeMatrix("webhook") as fake:
        yield fake


async def read(fake, content, room=None):
    event = fake.event(room or fake.group(), ANN, "m.room.message", content)
    headers, body = fake.webhook_request(event, 0)
    async with opened(fake.settings()) as channel:
        return (await channel.read_webhook({"authorization": headers["Authorization"]}, body)).events


@settings(max_examples=20)
@given(answers(["@room ", "\x01" * 20, "😀" * 20]))
def test_any_answer_fits_in_events_even_as_an_edit_and_loses_nothing(pushing, markdown):
    room, contents = pushing.group(), render.render(markdown)

    async def post():
        for content in contents:
            message = render.message(content, repeat=True)
            pushing.send(room, render.replacement(pushing.send(room, message), message))

    pushing.call(post())
    assert letters("".join(content["body"] for content in contents)) == letters(markdown)
    assert not any(posted.pings for posted in pushing.posted(room))


def test_html_and_images_in_an_answer_stay_text():
    [content] = render.render(
        "<b>x</b> ![cat](https://a.example/c) [y](javascript:go)\n\n[1]: https://b.example"
    )

    assert content["formatted_body"] == (
        '<p>&lt;b&gt;x&lt;/b&gt; !<a href="https://a.example/c">cat</a> [y](javascript:go)</p>\n'
        "<p>[1]: https://b.example</p>"
    )
    assert render.render("Plain & simple") == [{"body": "Plain & simple"}]


@pytest.mark.parametrize(
    ("content", "text", "addressed"),
    [
        ({"body": "Replyq: !stop", "m.mentions": {"user_ids": [BOT]}}, "/stop", True),
        ({"body": f"{BOT} hello"}, "hello", True),
        ({"body": f"[Replyq](https://matrix.to/#/{BOT}): hello"}, "hello", True),
        (
            {
                "body": "hi R&D",
                "formatted_body": 'hi <a href="https://matrix.to/#/%40replyq%3Afake">R&amp;D</a>',
            },
            "hi",
            True,
        ),
        ({"body": f"{BOT}.example hello"}, f"{BOT}.example hello", False),
        ({"body": "Replyq is slow", "m.mentions": {"room": True}}, "Replyq is slow", False),
        ({"body": f"> <{BOT}> said\n\nso", "m.relates_to": {"m.in_reply_to": {"event_id": "$x"}}}, "so", False),
    ],
)
async def test_a_mention_is_recognised_in_each_form_that_clients_write(pushing, content, text, addressed):
    [message] = await read(pushing, {"msgtype": "m.text"} | content)

    assert (message.text, message.addressed) == (text, addressed)


KEYS = ["body", "msgtype", "url", "info", "size", "m.relates_to", "m.in_reply_to", "event_id", "rel_type"]
KEYS += ["m.new_content", "m.mentions", "user_ids", "formatted_body", "filename"]
contents = st.recursive(
    st.sampled_from([None, 1, [], "", "x", "$\ud800", "m.file", "m.replace", "m.thread", BOT]),
    lambda values: st.dictionaries(st.sampled_from(KEYS), values),
)


@settings(max_examples=60)
@given(content=contents)
async def test_whatever_a_sender_puts_in_an_event_gives_text_or_nothing(pushing, content):
    for event in await read(pushing, content):
        assert all(isinstance(value, str) for value in (event.id, event.text, getattr(event, "thread", "")))


async def test_a_quote_that_makes_the_homeserver_fail_does_not_hold_up_its_message(pushing):
    pushing.fail("event", "error", chat=(room := pushing.group()))

    [message] = await read(pushing, {"body": "hi", "m.relates_to": {"m.in_reply_to": {"event_id": "$x"}}}, room)

    assert (message.text, message.quote) == ("hi", "")


async def test_a_push_needs_the_secret_and_a_transaction(pushing):
    headers, body = pushing.webhook_request({}, 0)
    async with opened(pushing.settings()) as channel:
        for wrong in ({}, {"authorization": "Bearer é"}):
            with pytest.raises(Unverified):
                await channel.read_webhook(wrong, body)
        with pytest.raises(Malformed):
            await channel.read_webhook({"authorization": headers["Authorization"]}, b"[]")
    with pytest.raises(ValidationError, match="needs webhook_secret"):
        opened(pushing.settings() | {"webhook_secret": None})


async def test_a_join_that_hangs_delays_no_other_room_and_is_tried_again_after_a_restart(matrix):
    inbox, join = Inbox(), matrix.fail("join", "stall")
    room = matrix.invite(ANN)
    matrix.say(ANN, "are you there?")
    async with opened(matrix.settings()) as channel, listening(channel, inbox):
        await eventually(lambda: join.hits)
        matrix.say(matrix.person(), "another room")
        await eventually(lambda: inbox.events)

    matrix.fail("join", "limit", seconds=0.05)
    async with opened(matrix.settings()) as channel, listening(channel, inbox):
        await eventually(lambda: inbox.texts(room))

    assert inbox.texts() == ["another room", "are you there?"]


async def test_invites_can_be_left_unanswered(matrix):
    inbox, room = Inbox(), matrix.invite(ANN)
    async with opened(matrix.settings() | {"accept_invites": False}) as channel, listening(channel, inbox):
        await eventually(lambda: not matrix.unacknowledged)

    assert not matrix.calls_to(room) and list(inbox.positions) == [f"since:{BOT}"]


async def test_the_token_stays_where_it_was_until_the_events_are_committed(matrix):
    inbox = Inbox()
    inbox.error = OSError("the store is down")
    matrix.say(ANN, "nul \0 and half \ud83d")
    async with opened(matrix.settings()) as channel:
        with pytest.raises(OSError, match="store is down"):
            await channel.listen(inbox)
        inbox.error = None
        async with listening(channel, inbox):
            await eventually(lambda: inbox.events)

    assert inbox.texts() == ["nul \0 and half \ud83d"]


async def test_a_rate_limit_holds_for_every_room(matrix):
    matrix.fail("send", "limit", seconds=2.5)
    async with opened(matrix.settings()) as channel:
        with pytest.raises(RateLimited) as limit:
            await channel.send(part(channel, matrix.group()))

    assert (limit.value.retry_after, limit.value.whole_channel) == (2.5, True)


async def test_an_attachment_can_only_name_media_on_the_homeserver(matrix):
    async with opened(matrix.settings()) as channel:
        for ref in (f"{matrix.url}/file", "mxc://../x", "mxc://fake/../../sync", "mxc://fake/x?y"):
            with pytest.raises(Rejected, match="mxc://"):
                await channel.download(FileRef(ref, "file", "text/plain"), 100)


async def test_in_an_encrypted_group_each_person_is_told_once(matrix):
    inbox, room = Inbox(), matrix.group()
    for sender in (ANN, ANN, "@one:fake"):
        matrix.happen(room, sender, "m.room.encrypted", {"ciphertext": "AwgA"})
    async with opened(matrix.settings()) as channel, listening(channel, inbox):
        await eventually(lambda: inbox.events)

    assert [event.addressed for event in inbox.events] == [True, False, True]
    assert {event.unreadable for event in inbox.events} == {"encrypted"}
