"""Long and awkward Markdown, as a model might write it."""

from hypothesis import strategies as st

FRAGMENTS = [
    *("word ", "**bold** ", "`a < b` ", "中文。", "😀", "é", "&", "<b>", '"', "\\", "\n", "\n\n"),
    *("\n## Title\n", "\n- item", "\n> quote", "\n\n---\n\n", "\n```\n", "\n```\n    indented\n```\n"),
    *("\n\n| a | b |\n|---|---|\n| c | d |\n\n", "[page](https://a.example) ", "![cat](https://a.example) "),
]


def answers(mentions):
    run = st.tuples(st.sampled_from(FRAGMENTS + mentions), st.sampled_from([1, 1, 1, 3, 60, 1500]))
    return st.lists(run, max_size=8).map(lambda runs: "".join(text * times for text, times in runs))


def letters(text):
    """What must survive, whatever becomes of the markup."""
    return [character for character in text if character.isalpha() or character == "😀"]
