import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.channels.protocol import REPEAT_LABEL
from core.channels.telegram.render import render
from tests.fakes.telegram import shown

MARKS = ["**", "*", "_", "~~", "`", "```\n", "\n", "\n\n", "\r\n", " ", "    ", "> ", "- ", "# ", "|", "|-|\n"]
MARKS += ["[", "]", "](", ")", "![", "<", ">", "\\", "@", "@everyone ", "](tg://user?id=7)", "](https://a.io)"]
markup = st.lists(st.sampled_from([*MARKS, "字", "😀", "字😀" * 400]), max_size=60).map("".join)


def styled(content):
    units = content["text"].encode("utf-16-le")
    return {
        (entity["type"], units[2 * entity["offset"] :][: 2 * entity["length"]].decode("utf-16-le"))
        for entity in content.get("entities", ())
    }


def all_text(markdown):
    return "".join(content["text"] for content in render(markdown))


@given(markup)
def test_any_markdown_gives_messages_that_telegram_takes_and_that_ping_nobody(markdown):
    contents = render(markdown)

    assert contents
    for content in contents:
        assert shown(content | {"text": f"{content['text']}\n\n{REPEAT_LABEL}"})["pings"] == []
        assert all(text for _, text in styled(content))
    written = "".join(str(content) for content in contents)
    assert written.count("😀") + written.count("%F0%9F%98%80") >= markdown.count("😀")


@given(st.lists(st.sampled_from(["{}", "**{}**", "`{}`", "\n\n- {}\n", "\n\n```\n{}\n```\n\n"]), max_size=30))
def test_a_long_answer_keeps_every_word_in_order(shapes):
    markdown = " ".join(shape.format(" ".join([f"w{index}😀"] * 90)) for index, shape in enumerate(shapes))

    assert re.findall(r"w\d+😀", all_text(markdown)) == re.findall(r"w\d+😀", markdown)


def test_entities_are_placed_in_utf16_units():
    (content,) = render("😀 **bold** [site](https://example.org/a) `x`\n\n```py\nif a:\n    b()\n```\n\n> said")

    assert styled(content) == {
        ("bold", "bold"),
        ("text_link", "site"),
        ("code", "x"),
        ("pre", "if a:\n    b()"),
        ("blockquote", "said"),
    }


@pytest.mark.parametrize(
    "text",
    [
        "Use List<String> here",
        "<div>\nhello\n</div>",
        "a || b || c",
        "$HOME/$PATH costs $5",
        "[1]: https://example.org",
        "ann@example.org and https://example.org/@ann",
        "#",
        ">" * 500 + " deep",
        "*" * 1500 + "deep" + "*" * 1500,
    ],
    ids=lambda text: text[:20],
)
def test_text_that_only_looks_like_markup_is_kept(text):
    assert all_text(text) == text


def test_a_link_that_telegram_would_refuse_is_spelled_out():
    assert render("[notes](/home/notes.md), [app](http://localhost:3000)") == [
        {"text": "notes (/home/notes.md), app (http://localhost:3000)"}
    ]


def test_lists_keep_their_numbers_and_their_depth():
    assert all_text("3. one\n   - inner\n4. two") == "3. one\n   • inner\n4. two"


def test_a_name_in_code_is_left_as_it_is():
    assert all_text("`@property` by @guido") == "@property by @\u2060guido"


def test_a_name_in_what_is_not_quite_a_url_is_defused():
    assert all_text("**x**https://a.io/@ann") == "xhttps://a.io/@\u2060ann"


def test_no_message_has_more_entities_than_telegram_draws():
    counts = [len(content["entities"]) for content in render("**a** " * 250)]

    assert max(counts) <= 100
    assert sum(counts) == 250


def test_a_long_code_block_is_code_in_every_message():
    contents = render("```py\n" + "    print('😀')\n" * 600 + "```")

    assert len(contents) > 1
    assert all(styled(content) == {("pre", content["text"])} for content in contents)
    assert "\n".join(content["text"] for content in contents).split("\n") == ["    print('😀')"] * 600
