"""Each verdict of the checker, on a small record that is sound but for one thing."""

import pytest

from tests.campaign.checker import IDLE, LABEL, check
from tests.campaign.record import ModelCall, Record
from tests.fakes.platform import Posted, Said

WHERE = ("desk", "chat")
A, B = "answer m0v0c0p1of1 over", "answer m1v0c1p1of1 over"
GAVE_UP = "The model isn't available. I gave up after 4 attempts."


def verdicts(*texts, kind="plain", change=lambda first, second: None):
    """Two messages, each with one model call. Every text that is no answer is a notice about the second."""
    record = Record()
    for number, of_kind in enumerate(("plain", kind)):
        message = record.add(*WHERE, of_kind, said=Said("chat", "ann", "", id=str(number)))
        message.calls.append(ModelCall(number, 10 + number, 0, "answer", (0,) * number))
    record.posts[WHERE] = [Posted("chat", text, reply_to="1") for text in texts]
    change(*record.messages)
    return {verdict for verdict, lines in check(record).items() if lines}


def failing(times):
    def change(first, second):
        second.calls = [ModelCall(1, 11 + turn, 0, "answer", (0,), failed=True) for turn in range(times)]

    return change


def writing(*times):
    return lambda first, second: second.writes.extend(times)


def test_answers_labelled_repeats_and_true_notices_pass():
    assert not verdicts(A, B, IDLE)
    assert not verdicts(A, f"{A}\n{LABEL}", B, IDLE)
    assert not verdicts(A, B, IDLE, kind="tool", change=writing(11))
    assert not verdicts(A, GAVE_UP, IDLE, kind="refused", change=failing(4))


@pytest.mark.parametrize(
    ("verdict", "texts", "details"),
    [
        ("lost", (A, IDLE), {}),
        ("lost", (A, "answer m1v0c1p1of2 over", IDLE), {}),
        ("lost", (A, B, IDLE), {"kind": "tool"}),
        ("repeated writes", (A, B, IDLE), {"kind": "tool", "change": writing(11, 12)}),
        ("forbidden writes", (A, B, IDLE), {"kind": "approval", "change": writing(11)}),
        ("out of order", (B, A, IDLE), {}),
        ("out of order", (A, "answer m1v0c1p2of2 over", "answer m1v0c1p1of2 over", IDLE), {}),
        ("out of order", (A, B, IDLE), {"change": lambda _, second: setattr(second.calls[0], "history", ())}),
        ("stuck", (A, B, "Messages in line: 1."), {}),
        ("unlabelled repeats", (A, A, B, IDLE), {}),
        ("unlabelled repeats", (A, B, f"answer m1v0c2p1of1 over\n{LABEL}", IDLE), {}),
        ("budgets exceeded", (A, GAVE_UP, IDLE), {"kind": "refused", "change": failing(5)}),
        ("untrue notices", (A, GAVE_UP, IDLE), {}),
        ("untrue notices", (A, "Dropped. Already done: send_invoice.", IDLE), {"kind": "tool"}),
        (
            "outdated text used",
            (A, B, IDLE),
            {"change": lambda _, second: vars(second).update(version=1, changed_at=9)},
        ),
    ],
)
def test_each_breach_gets_its_verdict_and_no_other(verdict, texts, details):
    assert verdicts(*texts, **details) == {verdict}
