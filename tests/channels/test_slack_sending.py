import time
from dataclasses import replace

import pytest
from hypothesis import given, settings

from core.channels.protocol import (
    REPEAT_LABEL,
    Ambiguous,
    Button,
    CannotKnow,
    FileRef,
    NotSent,
    Part,
    RateLimited,
    Rejected,
    TooLarge,
)
from core.channels.slack import blocks
from tests.channels.answers import answers, letters
from tests.channels.bare import opened, part
from tests.fakes.platform import File
from tests.fakes.slack import FakeSlack, appearance, invalid


@pytest.fixture
def slack():
    with FakeSlack("webhook") as fake:
        yield fake


@pytest.fixture
async def channel(slack):
    async with opened(slack.settings()) as channel:
        yield channel


def bodies(markdown):
    blank = Part(key="k", chat="D1", thread="", reply_to="", content={}, repeat=True)
    return [blocks.message_body(replace(blank, content=content)) for content in blocks.render(markdown)]


@settings(max_examples=40)
@given(answers(["<!channel>", "<!here|x>", "<@U1>", "\n\n[x](!here)\n\n", "@everyone", "<!subteam^S1>"]))
def test_any_answer_fits_pings_nobody_and_loses_nothing(markdown):
    shown = []
    for body in bodies(markdown):
        assert invalid(body | {"ts": "1.0"}) is None
        assert appearance(body)["pings"] == []
        assert "<!" not in body["text"]
        shown.append(appearance(body)["text"].removesuffix(REPEAT_LABEL))
    assert letters("".join(shown)) == letters(markdown)


@pytest.mark.parametrize(
    "text", ["<!channel>", "<!HERE|x>", "[x](!here)", "[x](<!here>)", "<@U1>", "`<!here>`"]
)
def test_a_mention_stays_text(text):
    [body] = bodies(f"Hello {text}")
    assert appearance(body)["pings"] == []


def test_code_is_left_fit_to_copy():
    code = "```js\n<!DOCTYPE html>\nif (!channel && a < b) run[0](!here, @channel)\n```\n\nUse `a<b && c`."
    assert blocks.render(code) == [{"markdown": code}]


def test_many_headings_are_spread_over_messages():
    messages = bodies("# a\n" * 3000)
    assert {invalid(body) for body in messages} == {None}
    assert len(messages) < 300


async def test_a_message_is_posted_and_edited_with_its_buttons(slack, channel):
    buttons = (Button("Approve", "/approve a1"), Button("Deny", "/deny a1"))
    ts = await channel.send(part(channel, "D1", "May I?", buttons=buttons))
    [posted] = slack.posted("D1")
    assert posted.buttons == {"Approve": "/approve a1", "Deny": "/deny a1"}
    assert posted.raw["unfurl_links"] is posted.raw["unfurl_media"] is False
    await channel.edit(ts, part(channel, "D1", "é" * 5000))
    assert (posted.text, posted.buttons) == ("é" * 5000, {})


@pytest.mark.parametrize("place", ["chat", "thread", "deleted thread"])
async def test_a_send_without_a_response_is_found_by_its_key(slack, channel, place):
    root, since = slack.say("U1", "hi"), time.time()
    lost = part(channel, "D1", key="lost", thread="" if place == "chat" else root.id)
    if place == "deleted thread":
        slack.delete(root)
    for number in range(8):
        if number == 4:
            assert await channel.find(lost, since) is None
            slack.fail("send", "drop")
            with pytest.raises(Ambiguous):
                await channel.send(lost)
        await channel.send(replace(lost, key=f"other-{number}"))
    assert await channel.find(lost, since) == slack.posted("D1")[4].id


async def test_a_look_up_that_slack_refuses_proves_nothing(slack, channel):
    slack.fail("conversations.history", "refuse")
    with pytest.raises(CannotKnow):
        await channel.find(part(channel, "D1"), 0)


async def test_errors_are_sorted_by_what_may_have_happened(slack, channel):
    slack.fail("send", "limit", seconds=30)
    with pytest.raises(RateLimited) as limit:
        await channel.send(part(channel, "D1"))
    assert limit.value.retry_after == 30
    slack.fail("send", "error")
    with pytest.raises(Ambiguous):
        await channel.send(part(channel, "D1"))
    with pytest.raises(Rejected, match="channel_not_found"):
        await channel.send(part(channel, "C404"))
    slack.stop()
    async with opened(slack.settings()) as fresh:
        with pytest.raises(NotSent):
            await fresh.send(part(fresh, "D1"))


@pytest.mark.parametrize("thread", ["", "1.0"])
async def test_typing_can_be_shown_and_ended_twice(slack, channel, thread):
    for on in (True, True, False, False):
        await channel.typing("D1", thread, "2.0", on)
        assert bool(slack.indicators) == on


async def test_a_file_is_fetched_with_the_token_up_to_the_limit(slack, channel):
    slack.say("U1", "", files=[file := File("a.txt", "text/plain", b"x" * 100)])
    ref = FileRef(slack.file_object(file)["url_private"], file.name, file.media_type)
    assert await channel.download(ref, 100) == file.data
    with pytest.raises(TooLarge):
        await channel.download(ref, 99)
    async with opened(slack.settings() | {"token": "xoxb-without-the-scope"}) as blind:
        with pytest.raises(Rejected, match="files:read"):
            await blind.download(ref, 100)


@pytest.mark.parametrize("way", ["", "/files-pri/..", "/files-pri/%2e%2e", "/files-pri/..%2F"])
async def test_a_files_address_cannot_call_the_api(slack, channel, way):
    with pytest.raises(Rejected, match="not kept by Slack"):
        await channel.download(FileRef(f"{slack.url}{way}/api/auth.test", "a.txt", "text/plain"), 1000)


async def test_a_proxys_refusal_does_not_end_a_send(slack):
    async with opened(slack.settings() | {"api_url": slack.url}) as astray:
        with pytest.raises(NotSent, match="check api_url"):
            await astray.send(part(astray, "D1"))


async def test_the_token_goes_to_no_other_origin(channel):
    with FakeSlack() as other:
        other.say("U1", "", files=[file := File("a.txt", "text/plain", b"x")])
        for url in (other.file_object(file)["url_private"], "", "no address"):
            with pytest.raises(Rejected, match="not kept by Slack"):
                await channel.download(FileRef(url, file.name, file.media_type), 100)
        assert other.calls == []
