import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from core.channels.markdown import split, tables_as_code, utf16_length

SIZES = [len, utf16_length, lambda piece: len(piece.encode()), lambda piece: len(piece.replace("<", "&lt;"))]

prose = st.text("ab <.\n😀字", max_size=300).map(lambda text: f"p{text}\n")
code = st.text("XY <\n😀", max_size=400).map(lambda text: f"```py\nX{text}\n```\n")
documents = st.lists(prose | code, max_size=6).map("".join)
noise = st.lists(
    st.sampled_from(["```", "~~~", "`", "\n", "\r\n", " ", "    ", "word", "😀", "|", "-"]), max_size=200
)


@given(documents, st.integers(60, 300), st.sampled_from(SIZES))
def test_pieces_fit_and_keep_code_in_code_and_prose_out_of_it(document, limit, size):
    pieces = split(document, limit, size)

    assert all(size(piece) <= limit for piece in pieces)
    assert re.sub(r"```(py)?|\n", "", "".join(pieces)) == re.sub(r"```(py)?|\n", "", document)
    for piece in pieces:
        assert piece.count("```") % 2 == 0
        for token in MarkdownIt().parse(piece):
            assert not set(token.content) & set("pab" if token.type == "fence" else "XY")


@given(st.lists(prose).map("".join), st.integers(4, 100), st.sampled_from(SIZES))
def test_text_without_code_joins_up_exactly(text, limit, size):
    assert "".join(split(text, limit, size)) == text


@given(noise.map("".join), st.integers(8, 120), st.sampled_from(SIZES))
def test_any_text_is_split_within_the_limit_and_loses_no_character(text, limit, size):
    pieces = split(text, limit, size)

    assert all(size(piece) <= limit for piece in pieces)
    remaining = iter("".join(pieces))
    assert all(character in remaining for character in text)


def test_a_cut_prefers_a_paragraph_to_a_line_and_a_line_to_a_word():
    assert split("one two three\n\nfour\nfive six", 24) == ["one two three\n\n", "four\nfive six"]
    assert split("one two three\nfour five six", 24) == ["one two three\n", "four five six"]


def test_a_code_block_is_reopened_with_its_language_and_indentation():
    first, second = split("```py\n" + "if a:\n    b()\n" * 5 + "```", 52)

    assert first == "```py\n" + "if a:\n    b()\n" * 3 + "```"
    assert second == "```py\n" + "if a:\n    b()\n" * 2 + "```"


@pytest.mark.parametrize("unit", ["a", "😀", "word ", "\n", "```\n", "```\ncode\n", "`"])
def test_the_measuring_grows_with_the_text_and_no_faster(unit):
    measured = []
    text = unit * 50_000
    split(text, 2000, lambda piece: measured.append(len(piece)) or utf16_length(piece))
    assert sum(measured) < 12 * len(text)


def test_utf16_length_counts_surrogates():
    assert [utf16_length(text) for text in ("abc", "字", "😀", "\ud800")] == [3, 1, 2, 1]


def test_a_table_becomes_aligned_code():
    table = "| name | n |\n|:--|--:|\n| **tea** | 1 |\n| 字 | a\\|b | extra |"

    assert tables_as_code(f"Before\n\n{table}\n\nAfter").splitlines() == [
        *("Before", "", "```"),
        "name | n",
        "-----+-----+------",
        "tea  | 1",
        "字   | a|b | extra",
        *("```", "", "After"),
    ]


@pytest.mark.parametrize("text", ["a | b", "```\n| a |\n|---|\n| b |\n```", "    | a |\n    |---|\r\n"])
def test_what_only_looks_like_a_table_is_left_alone(text):
    assert tables_as_code(text) == text
