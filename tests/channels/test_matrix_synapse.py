"""Against a real homeserver."""

import asyncio
import time
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from core.channels.protocol import Delete, Edit, Rejected, TooLarge
from tests.channels.bare import Inbox, eventually, listening, opened, part
from tests.channels.synapse import SERVICE_SECRET, SERVICE_TOKEN, SERVICE_USER, Synapse
from tests.conftest import running
from tests.fakes.model import Hang, Say
from tests.fakes.server import FakeServer
from tests.harness.waiting import until

ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
CIPHERTEXT = {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgA", "session_id": "X3lU"}


@pytest.fixture(scope="module")
def synapse():
    yield from running(Synapse)


@pytest.fixture(scope="module")
def ann(synapse):
    return synapse.user("ann")


@pytest.fixture
def bot(synapse):
    return synapse.user("bot")


@pytest.fixture
def room(ann, bot):
    bot.join(room := ann.room(bot.id))
    return room


@pytest.fixture
async def channel(bot):
    async with opened(bot.settings()) as channel:
        yield channel


async def receive(channel, inbox, last=None):
    """One life of a receiver: until its first sync, or until this text has come."""
    async with listening(channel, inbox) as task:
        await eventually(lambda: task.done() or (last in inbox.texts() if last else inbox.positions))
        if task.done():
            task.result()


async def test_old_history_is_left_alone_and_a_gap_is_read_in_order(ann, room, channel):
    inbox = Inbox()
    ann.say(room, "old")
    await receive(channel, inbox)
    missed = [str(number) for number in range(105)]
    for text in missed:
        ann.say(room, text)

    await receive(channel, inbox, missed[-1])

    assert inbox.texts() == missed


async def test_an_invite_is_accepted_and_only_what_follows_it_is_read(synapse, ann, bot, channel):
    inbox = Inbox()
    await receive(channel, inbox)
    invited, public = ann.room(), ann.room(preset="public_chat")
    for room in (invited, public):
        ann.say(room, "before the bot")
    ann.call("POST", "rooms", invited, "invite", body={"user_id": bot.id})
    ann.say(invited, "are you there?")
    await receive(channel, inbox, "are you there?")
    bot.join(public)
    ann.say(public, "welcome")

    await receive(channel, inbox, "welcome")

    assert inbox.texts() == ["are you there?", "welcome"]


async def test_threads_quotes_edits_files_and_redactions_keep_their_meaning(synapse, ann, bot, room, channel):
    inbox, bob = Inbox(), synapse.user("bob")
    ann.call("POST", "rooms", room, "invite", body={"user_id": bob.id})
    bob.join(room)
    await receive(channel, inbox)
    answer = await channel.send(part(channel, room, "The first", draft=True))
    await channel.edit(answer, part(channel, room, "The first and the last"))
    root = ann.say(room, f"{bot.id}: hello")
    bob.say(room, "nul \0", {"m.relates_to": {"rel_type": "m.thread", "event_id": root}})
    bob.say(room, "why?", {"m.relates_to": {"m.in_reply_to": {"event_id": answer}}})
    new = {
        "m.new_content": {"body": f"{bot.id}: hi"},
        "m.relates_to": {"rel_type": "m.replace", "event_id": root},
    }
    ann.say(room, "* hi", new)
    ann.say(room, "a caption", {"msgtype": "m.file", "filename": "a.txt", "url": ann.upload(b"twelve bytes")})
    ann.redact(room, gone := ann.say(room, "oops"))

    async with listening(channel, inbox):
        await eventually(lambda: Delete(chat=room, id=gone) in inbox.events)

    hello, threaded, reply, edit, file, _ = inbox.events
    assert (hello.text, hello.group, hello.addressed) == ("hello", True, True)
    assert (threaded.text, threaded.thread, threaded.addressed) == ("nul \0", root, False)
    assert (reply.quote, reply.addressed) == ("The first and the last", True)
    assert edit == Edit(chat=room, id=root, sender=ann.id, text="hi", version=edit.version)
    assert (file.text, await channel.download(file.files[0], 12)) == ("a caption", b"twelve bytes")
    with pytest.raises(TooLarge):
        await channel.download(file.files[0], 11)


async def test_a_sent_message_is_found_by_its_key_even_from_a_new_device(ann, bot, room, channel):
    since = time.time()
    reply = part(channel, room, thread=ann.say(room, "root"))
    sent = await channel.send(reply)
    assert await channel.send(reply) == sent

    async with opened(bot.on_new_device().settings()) as later:
        assert await later.find(reply, since) == sent
        assert await later.find(replace(reply, key="key-2"), since) is None
    assert len(ann.sees(room, bot.id)) == 1


async def test_the_largest_parts_are_taken_as_sends_and_edits_and_highlight_nobody(synapse, ann, bot, channel):
    ann.join(room := bot.room(ann.id))  # as its creator, the bot may notify the room
    markdown = f"@room {ann.id} " + '**"中😀"** <&>\n' * 2500
    contents = channel.render(markdown)
    for number, content in enumerate(contents):
        piece = replace(part(channel, room, key=f"key-{number}", repeat=True), content=content)
        await channel.edit(await channel.send(piece), replace(piece, repeat=False))
    await channel.typing(room, "", "", True)

    assert len(contents) > 1
    assert "".join(content["body"] for content in ann.sees(room, bot.id)) == markdown
    state = ann.call("GET", "sync")["rooms"]["join"][room]
    assert state["unread_notifications"]["highlight_count"] == 0
    assert {"type": "m.typing", "content": {"user_ids": [bot.id]}} in state["ephemeral"]["events"]


async def test_a_foreign_room_and_a_wrong_token_are_permanent_errors(ann, bot, channel):
    with pytest.raises(Rejected, match="M_FORBIDDEN"):
        await channel.send(part(channel, ann.room()))
    async with opened(bot.settings() | {"token": "wrong"}) as wrong:
        with pytest.raises(Rejected, match="access token"):
            await wrong.check()


class Relay(FakeServer):
    """Passes calls on to Synapse, and can keep the response to a send."""

    def __init__(self, synapse):
        super().__init__()
        self.target = synapse.url
        self.keeps_responses = False

    def routes(self):
        return [web.route("*", "/{path:.*}", self.forward)]

    async def forward(self, request):
        url, body = URL(self.target + request.raw_path, encoded=True), await request.read()
        async with aiohttp.request(request.method, url, headers=request.headers, data=body) as response:
            answer = web.Response(status=response.status, body=await response.read())
        if self.keeps_responses and "/send/" in request.path:
            await asyncio.Event().wait()
        return answer


def bodies(person, room, sender):
    return [content["body"] for content in person.sees(room, sender)]


def test_a_kill_between_a_send_and_its_record_leaves_exactly_one_reply(synapse, ann, bot, deploy, model):
    with Relay(synapse) as relay:
        table = bot.settings() | {"api_url": relay.url, "allow": [ann.id]}
        app = deploy(channels={"matrix": table}, agents={"assistant": model.settings()})
        app.start()
        relay.keeps_responses = True
        ann.say(room := ann.room(bot.id), "one")
        until(lambda: ann.sees(room, bot.id))
        app.kill_all()

    # On a new device the homeserver has forgotten the transaction id, so only the look-up can help.
    app.configure(channels={"matrix": bot.on_new_device().settings()})
    ann.say(room, "two")
    app.start()

    until(lambda: "re: two" in bodies(ann, room, bot.id))
    assert bodies(ann, room, bot.id) == ["re: one", "re: two"]
    assert len(model.requests) == 2


def test_an_application_service_joins_streams_reads_files_and_declines_encryption(synapse, ann, deploy, model):
    table = {"kind": "matrix", "mode": "webhook", "api_url": synapse.url, "allow": [ann.id]}
    table |= {"token": SERVICE_TOKEN, "webhook_secret": SERVICE_SECRET}
    app = deploy(channels={"matrix": table}, agents={"assistant": model.settings()})
    app.start(port=synapse.service_port)
    writing = Hang()
    model.rule = lambda _: Say("The rent is **due** today, and so is the gas bill.", midway=writing)

    room = ann.room(SERVICE_USER)
    file = {"filename": "a.txt", "url": ann.upload(b"rent is due"), "info": {"mimetype": "text/plain"}}
    ann.say(room, "read this", {"msgtype": "m.file", **file})
    until(lambda: ann.sees(room, SERVICE_USER))
    writing.release()
    until(lambda: bodies(ann, room, SERVICE_USER)[-1].endswith("gas bill."))
    [answer] = ann.sees(room, SERVICE_USER)
    assert "<strong>due</strong>" in answer["formatted_body"]
    assert "rent is due" in model.requests[0].text

    secret = ann.room(SERVICE_USER, initial_state=[ENCRYPTION])
    ann.put(secret, CIPHERTEXT, "m.room.encrypted")
    [notice] = until(lambda: bodies(ann, secret, SERVICE_USER))
    assert "encrypt" in notice
    assert len(model.requests) == 1
