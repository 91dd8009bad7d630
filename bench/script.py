"""What is asked and answered. Both follow from a chat and a turn, so that any history can be checked."""

HISTORY_TURNS = 20

QUESTIONS = (
    "Where is my order? It was due on Tuesday.",
    "Can you move my appointment to next week?",
    "What does the second line of this invoice mean?",
    "Thanks, that worked. How do I undo it if I need to?",
    "Please sum up what we agreed so far.",
)
ADVICE = "I have looked it up, and all is in order. " * 4 + "Tell me if you need more."


def said(chat: int, turn: int) -> str:
    return f"{chat}/{turn} {QUESTIONS[(chat + turn) % len(QUESTIONS)]}"


def answered(chat: int, turn: int) -> str:
    return f"{chat}/{turn} {ADVICE}"


def place_of(text: str) -> tuple[int, int]:
    """The chat and the turn of a question or an answer."""
    chat, _, turn = text.partition(" ")[0].partition("/")
    return int(chat), int(turn)
