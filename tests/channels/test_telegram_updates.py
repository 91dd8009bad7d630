import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.channels.protocol import FileRef, Malformed
from core.channels.telegram.updates import Bot, events

BOT = Bot("123", "Helper_Bot")
ANN = {"id": 7, "is_bot": False, "first_name": "Ann", "last_name": "Lee"}
GROUP = {"id": -100, "type": "supergroup"}


def read(kind="message", update_id=1, **fields):
    message = {"message_id": 5, "from": ANN, "chat": {"id": 7, "type": "private"}, "date": 1, **fields}
    return next(iter(events({"update_id": update_id, kind: message}, BOT)), None)


def entity(kind, offset, length, **more):
    return {"type": kind, "offset": offset, "length": length, **more}


@pytest.mark.parametrize(
    ("text", "entities", "expected", "addressed"),
    [
        ("😀 @helper_bot hi", [entity("mention", 3, 11)], "😀 hi", True),
        ("Helper hi", [entity("text_mention", 0, 6, user={"id": 123})], "hi", True),
        ("@helper_bot /stop", [entity("mention", 0, 11)], "/stop", True),
        ("@helper_bot2 hi", [entity("mention", 0, 12)], "@helper_bot2 hi", False),
        ("@helper_bot hi", [entity("code", 0, 11)], "@helper_bot hi", False),
        ("/approve@helper_bot 3", [], "/approve 3", True),
        ("/stop", [], "/stop", True),
        ("/roll", [], "/roll", False),
        ("see this", [entity("text_link", 4, 4, url="https://a.io")], "see this (https://a.io)", False),
    ],
)
def test_what_is_meant_for_the_bot_in_a_group(text, entities, expected, addressed):
    message = read(chat=GROUP, text=text, entities=entities)

    assert (message.text, message.addressed, message.group) == (expected, addressed, True)


def test_a_command_for_another_bot_is_no_message():
    assert read(chat=GROUP, text="/stop@other_bot") is None


def test_the_start_button_asks_for_help():
    assert read(text="/start campaign-7").text == "/help"


def test_a_forwarded_command_is_not_obeyed():
    assert read(text="/approve", forward_origin={"type": "hidden_user"}).text == "[forwarded] /approve"


def test_only_a_topic_is_a_thread():
    assert read(chat=GROUP, text="a", message_thread_id=3).thread == ""
    assert read(chat=GROUP, text="a", message_thread_id=3, is_topic_message=True).thread == "3"


def test_writing_in_a_topic_that_the_bot_opened_is_no_reply_to_it():
    opening = {"from": {"id": 123}, "forum_topic_created": {"name": "Plans"}}

    assert not read(chat=GROUP, text="a", reply_to_message=opening).addressed


def test_a_reply_brings_the_chosen_words_and_the_file_that_it_is_about():
    original = {"from": ANN, "caption": "one two", "document": {"file_id": "f", "file_name": "a.txt"}}
    message = read(text="what?", reply_to_message=original, quote={"text": "two"})

    assert (message.quote, [file.name for file in message.files]) == ("two", ["a.txt"])
    assert read(text="/stop", reply_to_message=original).files == ()


def test_an_anonymous_admin_is_the_group_and_no_bot():
    stand_in = {"from": {"id": 1087968824, "is_bot": True}}
    message = read(chat=GROUP, text="a", sender_chat=GROUP | {"title": "Team"}, **stand_in)

    assert (message.sender, message.sender_name, message.from_bot) == ("-100", "Team", False)


@pytest.mark.parametrize(
    ("content", "text", "files"),
    [
        ({"voice": {"file_id": "v", "file_size": 9}}, "", (FileRef("v", "voice", "audio/ogg", 9),)),
        ({"sticker": {"file_id": "s", "emoji": "👍"}}, "[sticker: 👍]", ()),
        ({"location": {"latitude": 0, "longitude": 2.5}}, "[location: 0, 2.5]", ()),
        ({"story": {"id": 1}}, "[story: cannot be read]", ()),
        ({"rich_message": {"blocks": [{"type": "paragraph", "text": ["a ", {"text": "b"}]}]}}, "a b", ()),
    ],
)
def test_content_that_is_not_text_still_reaches_the_engine(content, text, files):
    message = read(**content)

    assert (message.text, message.files) == (text, files)


def test_service_messages_and_other_kinds_of_update_are_no_events():
    assert read(new_chat_members=[ANN]) is None
    assert read("channel_post", text="news") is None
    assert read("edited_message", location={"latitude": 1, "longitude": 2}, edit_date=2) is None


def test_two_edits_in_one_second_keep_their_order():
    first, second = (read("edited_message", number, text="a", edit_date=1_800_000_000) for number in (41, 42))

    assert first.version < second.version


FIELDS = "message_id from chat text caption entities photo document sticker reply_to_message quote rich_message"
PARTS = "id type offset length url file_id file_size width height blocks text first_name"
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "mention", "\ud800", "/a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(PARTS.split()), inner),
    max_leaves=6,
)


@given(st.sampled_from(["message", "edited_message"]), st.sampled_from(FIELDS.split()), values)
def test_an_odd_shape_is_malformed_or_gives_a_sound_event(kind, field, value):
    try:
        event = read(kind, **{"chat": GROUP, "text": "hello", field: value})
    except Malformed:
        return
    assert event is None or all(
        isinstance(text, str) for text in (event.chat, event.id, event.sender, event.text)
    )
