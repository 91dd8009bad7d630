import time
from dataclasses import replace

import pytest
from hypothesis import given, settings

from core.channels.discord.render import render
from core.channels.protocol import Button, CannotKnow, FileRef, NotSent, RateLimited, Rejected, TooLarge
from tests.channels.answers import answers, letters
from tests.channels.bare import opened, part
from tests.fakes.discord import FakeDiscord
from tests.fakes.platform import File

ANN = "1"


@pytest.fixture(scope="module")
def discord():
    with FakeDiscord() as fake:
        yield fake


@pytest.fixture
async def channel(discord):
    discord.nonces.clear()
    async with opened(discord.settings()) as channel:
        yield channel


@settings(max_examples=40, database=None)
@given(markdown=answers(["@everyone ", "<@&5> ", "<@1> ", "\n\n    code\n", "\n~~~\n"]))
async def test_any_answer_is_taken_whole_and_pings_nobody(discord, markdown):
    chat = discord.group()
    async with opened(discord.settings()) as channel:
        for number, content in enumerate(channel.render(markdown)):
            fields = {"key": f"{chat}-{number}", "repeat": True, "draft": True}
            piece = replace(part(channel, chat, **fields), content=content)
            await channel.edit(await channel.send(piece), replace(piece, repeat=False, draft=False))

    assert letters("".join(discord.texts(chat))) == letters(markdown)
    assert not any(posted.pings for posted in discord.posted(chat))


def test_a_code_block_is_closed_and_reopened_at_each_cut():
    pieces = [content["text"].strip() for content in render("```py\n" + "    print(1)\n" * 400 + "```")]

    assert len(pieces) == 3
    assert all(piece.startswith("```py\n    print") and piece.endswith("\n```") for piece in pieces)


def test_what_discord_does_not_draw_becomes_a_code_block():
    assert render("| a | b |\n|-|-|\n| c | d |") == [{"text": "```\na | b\n--+--\nc | d\n```"}]
    assert render("Run:\n\n    if a:\n        b()\n\nor\n~~~sh\nc\n~~~\n- d\n    - e") == [
        {"text": "Run:\n\n```\nif a:\n    b()\n```\n\nor\n```sh\nc\n```\n- d\n    - e"}
    ]


async def test_a_second_send_with_the_same_key_posts_nothing(discord, channel):
    chat = discord.group()

    assert await channel.send(part(channel, chat)) == await channel.send(part(channel, chat))
    assert discord.texts(chat) == ["Hello"]


async def test_buttons_come_in_rows_and_an_edit_takes_them_away(discord, channel):
    chat = discord.group()
    buttons = tuple(Button(f"No. {number}", f"/approve {number}") for number in range(7))

    sent = await channel.send(part(channel, chat, buttons=buttons))
    assert list(discord.posted(chat)[0].buttons.values()) == [button.command for button in buttons]
    await channel.edit(sent, part(channel, chat))
    assert not discord.posted(chat)[0].buttons


async def test_a_reply_to_a_deleted_message_is_still_posted(discord, channel):
    said = discord.say(ANN, "oops", discord.group())
    discord.delete(said)

    await channel.send(part(channel, said.chat, reply_to=said.id))

    assert discord.texts(said.chat) == ["Hello"]


async def test_a_message_is_found_in_history_after_its_nonce_has_expired(discord, channel):
    chat, since = discord.group(), time.time()
    first, second, third = (discord.say(ANN, "Hello", chat).id for _ in range(3))
    for _ in range(120):
        discord.say(ANN, "chatter", chat)
    sent = await channel.send(part(channel, chat, reply_to=first))
    stub = await channel.send(part(channel, chat, "Once upon", key="key-2", reply_to=second, draft=True))

    assert await channel.find(part(channel, chat, reply_to=first), since) == sent
    assert await channel.find(part(channel, chat, "The end", reply_to=second), since) == stub
    assert await channel.find(part(channel, chat, "Other words", reply_to=first), since) is None
    assert await channel.find(part(channel, chat, reply_to=third), since) is None
    with pytest.raises(CannotKnow):
        await channel.find(part(channel, chat, reply_to=first), time.time() + 1)


async def test_without_history_an_answer_is_no_reply_and_a_look_up_proves_nothing(discord, channel):
    said = discord.say(ANN, "hi", discord.group())
    discord.no_history.add(said.chat)
    answer, since = part(channel, said.chat, reply_to=said.id), time.time()

    await channel.send(answer)

    assert [(posted.text, posted.reply_to) for posted in discord.posted(said.chat)] == [("Hello", "")]
    with pytest.raises(CannotKnow):
        await channel.find(answer, since)


async def test_limits_and_refusals_are_told_apart(discord, channel):
    chat = discord.group()
    discord.fail("send", "limit", chat=chat, seconds=1.5)
    with pytest.raises(RateLimited) as limit:
        await channel.send(part(channel, chat))
    assert (limit.value.retry_after, limit.value.whole_channel) == (1.5, False)

    with pytest.raises(Rejected, match=r"Unknown Channel \(code 10003\)"):
        await channel.send(part(channel, "404"))
    for change, error, hint in (
        ({"token": "x"}, Rejected, "token"),
        ({"api_url": discord.url}, NotSent, "api_url"),
    ):
        async with opened(discord.settings() | change) as wrong:
            with pytest.raises(error, match=hint):
                await wrong.check()


async def test_an_attachment_is_fetched_by_a_fresh_url_and_only_from_discord(discord, channel, monkeypatch):
    file = File("notes.txt", "text/plain", b"twelve bytes")
    said = discord.say(ANN, "", files=[file])
    ref = FileRef(f"{said.chat}/{said.id}/{file.id}", file.name, file.media_type)
    discord.signature += 1

    assert await channel.download(ref, 12) == file.data
    with pytest.raises(TooLarge):
        await channel.download(ref, 11)
    with FakeDiscord() as elsewhere, pytest.raises(Rejected, match="hosts"):
        monkeypatch.setattr(discord, "files_url", elsewhere.url)
        await channel.download(ref, 12)
