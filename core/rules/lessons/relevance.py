"""The words by which a lesson is found, how matches rank, and how lessons are put to an agent."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import chain

from core.rules.lessons.evaluator import Lesson

MOST_LESSONS = 3
MOST_TOKENS = 500
LONGEST_QUERY = 2000
HEADING = "Lessons from earlier runs in this project:"

# Thai, kana, Han and Hangul put no space between words, or between a word and its particles.
_UNSPACED = "\u0e01-\u0e4e\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_PIECE = re.compile(rf"[{_UNSPACED}]{{1,40}}|[^\W_{_UNSPACED}]{{1,40}}")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDING = re.compile(r"(?<=[a-z]{3})(ing|ed|es|e|(?<!s)s)$")
_FILLERS = frozenset({
    "a", "an", "and", "are", "as", "at", "be", "by", "can", "do", "for", "from", "how", "i", "if", "in", "is",
    "it", "its", "me", "my", "not", "of", "on", "or", "s", "t", "that", "the", "this", "to", "was", "we",
    "what", "with", "you",
})  # fmt: skip


def _terms(project: str, text: str) -> list[str]:
    pieces = _PIECE.findall(unicodedata.normalize("NFKC", text))
    return list(dict.fromkeys(chain.from_iterable(_terms_in(project, piece) for piece in pieces)))


@lru_cache(maxsize=30_000)
def _terms_in(project: str, piece: str) -> tuple[str, ...]:
    """Unspaced scripts give each pair of neighbouring characters, so that no dictionary is needed."""
    if _IS_UNSPACED.match(piece):
        words = [piece[start : start + 2] for start in range(max(len(piece) - 1, 1))]
    else:
        forms = dict.fromkeys(form.casefold() for form in (piece, *_HUMP.split(piece)))
        words = [_ENDING.sub("", form) for form in forms if form not in _FILLERS]
    return tuple(term(project, word) for word in words)


def term(project: str, word: str = "") -> str:
    """A word of one project, in a form that no search syntax can misread. Each lesson also has the word ""."""
    return "t" + blake2b(f"{project}\0{word}".encode(errors="replace"), digest_size=7).hexdigest()


def terms_of(lesson: Lesson) -> list[str]:
    subject = lesson.fingerprint.removeprefix(f"{lesson.project}|")
    return _terms(lesson.project, f"{lesson.rule} {subject} {lesson.tool or ''}")


def query_terms(project: str, text: str) -> list[str]:
    """A long message tends to say what it wants at its start or its end."""
    if len(text) > LONGEST_QUERY:
        text = f"{text[: LONGEST_QUERY // 2]} {text[-LONGEST_QUERY // 2 :]}"
    return _terms(project, text)


def best(matches: Mapping[int, Sequence[str]], spread: Mapping[str, int], lessons: int) -> list[int]:
    """Rare terms weigh more; ties go to the shorter lesson, then the newer.

    `matches` holds terms by lesson number. `spread` says how many of the `lessons` have each of the query's.
    """
    weights = {name: math.log(1 + lessons / count) for name, count in spread.items()}

    def rank(number: int) -> tuple[float, int, int]:
        terms = matches[number]
        return -math.fsum(weights[name] for name in weights.keys() & terms), len(terms), -number

    return sorted(matches, key=rank)[:MOST_LESSONS]


def tokens(text: str) -> float:
    """An estimate that suits no one model: four ASCII characters, or one other, to a token."""
    plain = len(text.encode("ascii", "ignore"))
    return plain / 4 + len(text) - plain


def briefing(lessons: Sequence[Lesson]) -> str:
    """One line each. The shortest are served first, and the longer share what is left."""
    lines = [f"- {' '.join(lesson.rule.split())}" for lesson in lessons]
    left = MOST_TOKENS - tokens(HEADING)
    for served, place in enumerate(sorted(range(len(lines)), key=lambda place: tokens(lines[place]))):
        lines[place] = _within(lines[place], left / (len(lines) - served) - 1)
        left -= tokens(lines[place]) + 1
    return "\n".join([HEADING, *lines]) if lines else ""


def _within(line: str, limit: float) -> str:
    while (size := tokens(line)) > limit:
        line = line[: int(len(line) * limit / size) - 2] + "…"
    return line
