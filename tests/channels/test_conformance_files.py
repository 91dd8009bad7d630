"""Attachments reach the agent, or the person is told why not."""

import base64
import math

import pytest

from tests.channels.stage import OUTBOUND, Stage, channels_that
from tests.fakes.platform import File
from tests.harness.waiting import until

on_every_platform = pytest.mark.parametrize("channel_name", OUTBOUND)
LIMIT = 10_000
PDF = b"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 200 50] /Contents 4 0 R
/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>>> endobj
4 0 obj <</Length 38>> stream
BT /F 12 Tf 9 9 Td (rent is due) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
startxref
1
%%EOF
"""


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("app"), OUTBOUND, limits={"file_bytes": LIMIT}) as stage:
        yield stage.start()


def photo(name):
    return File(f"{name}.jpg", "image/jpeg", b"\xff\xd8\xff\xe0" + name.encode())


def pictures(request):
    return [base64.b64decode(image["image_url"]["url"].partition(",")[2]) for image in request.images]


@on_every_platform
@pytest.mark.parametrize(
    ("name", "media_type", "data"),
    [("a.txt", "text/plain", b"rent is due"), ("a.pdf", "application/pdf", PDF)],
    ids=["text", "pdf"],
)
def test_a_documents_text_reaches_the_agent(chat, name, media_type, data):
    chat.ask("read this", files=[File(name, media_type, data)])

    (heard,) = chat.heard
    assert "rent is due" in heard


@on_every_platform
def test_a_photo_that_downloads_slowly_then_a_question(chat):
    file = photo(chat.tag)
    slow = chat.platform.fail("download", "stall", chat=file.name)
    chat.say("look", files=[file])
    until(lambda: slow.hits)
    chat.say("what is it")
    chat.wait_for_state("what is it", "queued")
    slow.end()
    chat.answer_to("what is it")

    first, second = chat.requests
    assert pictures(first) == [file.data]
    assert "what is it" in second.text


@pytest.mark.parametrize("in_group", [False, True], ids=["direct", "group"])
def test_three_photos_in_one_album_with_one_caption(stage, in_group):
    chats = [stage.chat(name, group=in_group) for name in channels_that("has_albums")]
    files = [photo(name) for name in "abc"]
    for chat in chats:
        chat.say("compare", files=[photo(name) for name in "abc"], mention=in_group)

    for chat in chats:
        chat.answer_to("compare")
        chat.ask("next", mention=in_group)
        assert pictures(chat.requests[0]) == [file.data for file in files], chat
        assert len(chat.requests) == len(chat.posted) == 2, chat


def test_one_file_always_fails_to_download_and_a_text_follows(stage):
    chats = stage.chats()
    for chat in chats:
        chat.fault = chat.platform.fail("download", "error", chat=f"{chat.tag}.jpg", times=math.inf)
        chat.say("look", files=[photo(chat.tag)])
        chat.say("next")

    for chat in chats:
        chat.answer_to("next")
        assert chat.wait_for_state("look", "failed")["reason"] == "budget_spent"
        assert chat.fault.hits in (4, 5)  # a message that finds it waiting brings one more try
        assert chat.heard == ["next"]
        assert len(chat.posted) == 3, chat  # the first failure, the end, and the answer


@on_every_platform
@pytest.mark.parametrize(
    ("name", "media_type", "data"),
    [("big.txt", "text/plain", b"a" * (LIMIT + 1)), ("a.zip", "application/zip", b"PK\x03\x04\0\xff")],
    ids=["too large", "unknown kind"],
)
def test_a_file_that_cannot_be_read_is_named_to_the_person(chat, name, media_type, data):
    chat.say("read this", files=[File(name, media_type, data)])
    chat.ask("next")

    assert any(name in text for text in chat.texts if not text.startswith("re: ")), chat
