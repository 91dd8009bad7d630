from dataclasses import replace

import orjson
import pytest
from hypothesis import given, settings

from core.channels.feishu import cards
from core.channels.protocol import REPEAT_LABEL, Ambiguous, Button, NotSent, Part, RateLimited, Rejected
from tests.channels.answers import answers, letters
from tests.channels.bare import opened, part
from tests.fakes.feishu import FakeFeishu, appearance, invalid
from tests.fakes.platform import File


@pytest.fixture
def feishu():
    with FakeFeishu("webhook") as fake:
        yield fake


@pytest.fixture
async def channel(feishu):
    async with opened(feishu.settings()) as channel:
        yield channel


@settings(max_examples=40)
@given(answers(['<at user_id="all"></at>', "<at id=all>", "<AT\nid=all>", "<person id=ou_1>"]))
def test_any_answer_fits_pings_nobody_and_loses_nothing(markdown):
    shown = []
    for content in cards.render(markdown):
        labelled = Part(key="k", chat="oc_1", thread="", reply_to="", content=content, repeat=True)
        body = {"content": cards.card(labelled)}
        assert invalid(body, len(orjson.dumps(body))) is None
        assert "<at" not in body["content"].lower()
        shown.append(appearance(body)["text"].removesuffix(REPEAT_LABEL))
    assert letters("".join(shown)) == letters(markdown)


def test_code_is_left_fit_to_copy():
    code = "```rust\nlet a: Vec<u8> = vec![1];\n```\n\nUse `List<String>`, see <https://a.example>."
    assert cards.render(code) == [{"markdown": code}]


async def test_tables_are_drawn_until_there_are_too_many_for_a_card(feishu, channel):
    for count in (3, 4):
        await channel.send(part(channel, "oc_with_ann", "| a |\n|---|\n| b |\n\n" * count, key=f"key-{count}"))
    assert [posted.styles for posted in feishu.posted("oc_with_ann")] == [{"table"}, {"code"}]


async def test_a_second_try_with_the_same_key_posts_nothing_and_the_card_can_be_edited(feishu, channel):
    asking = part(channel, "oc_with_ann", "May I?", buttons=(Button("Approve", "/approve a1"),))
    feishu.fail("send", "drop")
    with pytest.raises(Ambiguous):
        await channel.send(asking)
    message_id = await channel.send(asking)
    [posted] = feishu.posted("oc_with_ann")
    assert list(posted.buttons) == ["Approve"]
    await channel.edit(message_id, part(channel, "oc_with_ann", "Done"))
    assert (posted.text, posted.buttons) == ("Done", {})


async def test_an_answer_to_a_recalled_message_goes_to_its_topic_or_else_its_chat(feishu, channel):
    root = feishu.say("ou_1", "the topic", chat := feishu.group())
    asked = feishu.say("ou_1", "why?", chat, thread=root.id)
    answer = part(channel, chat, thread=root.id, reply_to=asked.id, group=True)
    await channel.send(answer)
    for recalled in (asked, root):
        feishu.delete(recalled)
        await channel.send(replace(answer, key=recalled.id))
    places = [(posted.thread, posted.reply_to) for posted in feishu.posted(chat)]
    assert places == [(root.id, asked.id), (root.id, root.id), ("", "")]


async def test_a_message_that_takes_no_reply_is_answered_in_its_chat(feishu, channel):
    asked = feishu.say("ou_1", "why?", chat := feishu.group())
    feishu.self_destructing.add(asked.id)
    await channel.send(part(channel, chat, reply_to=asked.id, group=True))
    assert [(posted.text, posted.reply_to) for posted in feishu.posted(chat)] == [("Hello", "")]


async def test_errors_are_sorted_by_what_may_have_happened(feishu, channel):
    hello = part(channel, "oc_with_ann")
    feishu.fail("token", "drop")
    with pytest.raises(NotSent, match="no access token"):
        await channel.send(hello)
    feishu.fail("send", "limit", seconds=30)
    with pytest.raises(RateLimited) as limit:
        await channel.send(hello)
    assert (limit.value.retry_after, limit.value.whole_channel) == (30, False)
    feishu.fail("send", "error")
    with pytest.raises(Ambiguous):
        await channel.send(hello)
    with pytest.raises(Rejected, match=r"230002 refused$"):
        await channel.send(part(channel, "oc_404"))


async def test_the_access_token_is_kept_until_feishu_refuses_it(feishu, channel):
    hello = part(channel, "oc_with_ann")
    await channel.check()
    await channel.send(hello)
    feishu.tokens.clear()
    with pytest.raises(NotSent):
        await channel.send(hello)
    await channel.send(hello)
    assert len(feishu.calls_to("", "token")) == 2


async def test_a_download_outlasts_a_rate_limit_and_a_stale_token(feishu, channel):
    said = feishu.say("ou_1", "", files=[file := File("a.txt", "text/plain", b"notes")])
    [message] = (await channel.read_webhook(*feishu.webhook_request(said.events[0], 0))).events
    feishu.fail("download", "limit")
    with pytest.raises(RateLimited):
        await channel.download(message.files[0], 100)
    feishu.tokens.clear()
    with pytest.raises(NotSent, match="access token"):
        await channel.download(message.files[0], 100)
    assert await channel.download(message.files[0], 100) == file.data


async def test_typing_is_one_reaction_that_is_taken_back(feishu, channel):
    said = feishu.say("ou_1", "hi")
    for on in (True, True, False, False):
        await channel.typing(said.chat, "", said.id, on)
        assert bool(feishu.reactions) == on
    assert len(feishu.calls_to(said.chat, "typing")) == 2
