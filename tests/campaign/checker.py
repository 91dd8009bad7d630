"""Judges a run from what the platforms, the model and the tool server saw. It never asks replyq."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from tests.campaign.record import ANSWERED, RETRY_AFTER, WRITING

VERDICTS = (
    "lost",
    "repeated writes",
    "forbidden writes",
    "out of order",
    "stuck",
    "unlabelled repeats",
    "budgets exceeded",
    "untrue notices",
    "outdated text used",
)
LABEL = "(possible repeat)"
IDLE = "Nothing is in progress."
ENDINGS = ("I gave up after", "I couldn't answer this", "Dropped.", "The plan was not approved")
MODEL_CAUSES = ("The model isn't", "The model is over", "The model didn't")
HISTORY_TURNS = 20
RETRIES = RESUMES = 3
INTERRUPTIONS = ("kill_worker", "freeze_worker", "restart_postgres", "cut_connections", "fill_disk")
NOTICED_WITHIN = 30  # seconds for which an interruption may still cost an attempt


@dataclass
class Outcome:
    """What the chat shows about one message."""

    parts: list = field(default_factory=list)  # (place in the chat, call, part, of how many, labelled)
    notices: list = field(default_factory=list)

    @property
    def whole(self):
        return bool(self.parts) and len({part[2] for part in self.parts}) == self.parts[0][3]

    def told(self, *phrases):
        return [notice for notice in self.notices if any(phrase in notice.text for phrase in phrases)]


def check(record):
    """For each verdict, a line for each breach."""
    found = {verdict: [] for verdict in VERDICTS}
    if record.unacknowledged:
        found["stuck"].append(f"{record.unacknowledged} events were never acknowledged")
    for where, messages in record.chats.items():
        for verdict, line in Chat(record, messages, record.posts[where]).breaches():
            found[verdict].append(f"{'/'.join(where)}: {line}")
    return found


def is_idle(posts):
    """The bot's last word is that it has nothing left to do."""
    return bool(posts) and IDLE in posts[-1].text


class Chat:
    def __init__(self, record, messages, posts):
        self.record, self.messages, self.posts = record, messages, posts
        self.outcomes = defaultdict(Outcome)  # under None, notices that name no message
        self.stubs = []
        by_id = {message.said.id: message for message in messages}
        for place, posted in enumerate(posts):
            marks = [[*map(int, mark)] for mark in ANSWERED.findall(posted.text)]
            for number, _, call, part, parts in marks:
                self.outcomes[record.messages[number]].parts.append(
                    (place, call, part, parts, LABEL in posted.text)
                )
            if not marks and posted.text.startswith(("answer", "half")):
                self.stubs.append(posted)
            elif not marks:
                self.outcomes[by_id.get(posted.reply_to) or record.named_in(posted.text)].notices.append(posted)

    def breaches(self):
        if not is_idle(self.posts):
            yield "stuck", f"the last word is {self.posts[-1].text[:200] if self.posts else None!r}"
        for stub in self.stubs:
            yield "lost", f"half an answer was left standing: {stub.text[:40]!r}"
        yield from self.losses()
        yield from self.order()
        for message in self.messages:
            for rule in (self.writes, self.repeats, self.budgets, self.notices):
                for verdict, line in rule(message, self.outcomes[message]):
                    yield verdict, f"{message.text} {line}"

    def losses(self):
        """Where notices name no message, each ending accounts for one."""
        unexplained = [
            message.text
            for message in self.messages
            if not (
                self.outcomes[message].whole or self.outcomes[message].told(*ENDINGS) or message.said.deleted
            )
        ]
        endings = sum(LABEL not in notice.text for notice in self.outcomes[None].told(*ENDINGS))
        for text in unexplained[endings:]:
            yield "lost", f"{text} has no whole answer and no notice (nor have {len(unexplained) - 1} others)"

    def may_be_passed(self, message):
        """Later messages pass one that waits for a person. Where notices name no message, an edit may have."""
        asked = any(notice.buttons for notice in self.outcomes[message].notices)
        unnamed = any(notice.buttons for notice in self.outcomes[None].notices)
        return asked or bool(message.version and unnamed)

    def order(self):
        before = None  # the latest message that nothing may pass
        for message in self.messages:
            if not (parts := self.outcomes[message].parts):
                continue
            firsts = list(dict.fromkeys(part[2] for part in parts))
            if firsts != sorted(firsts):
                yield "out of order", f"{message.text} came in the parts {firsts}"
            if before:
                yield from self.follows(message, before)
            if not self.may_be_passed(message):
                before = message

    def follows(self, message, before):
        first_places = {part[2]: part[0] for part in reversed(self.outcomes[before].parts)}
        if self.outcomes[message].parts[0][0] <= max(first_places.values()):
            yield "out of order", f"{message.text} was answered before {before.text}"
        history = self.answering_call(message).history
        crowded = len(history) == HISTORY_TURNS and self.may_be_passed(self.record.messages[history[0]])
        if before.number not in history and not (crowded or self.may_be_passed(message)):
            yield "out of order", f"{message.text} was answered without {before.text} in sight"
        in_line = message.changed_at and message.changed_at < self.answering_call(before).at
        if in_line and (message.said.deleted or self.answering_call(message).version < message.version):
            yield "outdated text used", f"{message.text} was changed while it was still in line"

    def answering_call(self, message):
        return next(call for call in message.calls if call.number == self.outcomes[message].parts[0][1])

    def writes(self, message, outcome):
        if len(message.writes) > 1:
            yield "repeated writes", f"ran its write {len(message.writes)} times"
        if message.kind in WRITING and outcome.parts and not (message.writes or message.denied):
            yield "lost", "was answered as done, but its write never ran"
        if not message.writes:
            return
        approved = any(label == "Approve" and at < message.writes[0] for label, at in message.presses)
        if message.kind in ("approval", "planner") and not approved:
            yield "forbidden writes", "ran its write unapproved"
        if message.said.deleted and message.changed_at and message.changed_at < message.calls[0].at:
            yield "forbidden writes", "ran its write after it was deleted"

    def repeats(self, message, outcome):
        if len({part[1] for part in outcome.parts}) > 1:
            yield "unlabelled repeats", "got two different answers"
        copies = Counter(part[2] for part in outcome.parts if not part[4])
        copies.update(str(notice.buttons) for notice in outcome.notices if notice.buttons and _bare(notice))
        copies.update("an ending" for notice in outcome.told(*ENDINGS) if _bare(notice))
        copies.update("a retry" for notice in outcome.told("I'll try again") if _bare(notice))
        for what, count in copies.items():
            if count > 1:
                yield (
                    "unlabelled repeats",
                    f"got {what if isinstance(what, str) else f'part {what}'} {count} times",
                )

    def budgets(self, message, outcome):
        """A Retry-After rules out every extra try, so each call for a refused message is one attempt."""
        calls = message.calls
        if not calls:
            return
        interruptions = sum(
            incident.fault in INTERRUPTIONS
            and incident.began < calls[-1].at
            and calls[0].at < incident.ended + NOTICED_WITHIN
            for incident in self.record.incidents
        )
        resumes = min(RESUMES, interruptions)
        if message.kind == "refused" and not message.version:
            if len(calls) > 1 + RETRIES + resumes:
                yield "budgets exceeded", f"got {len(calls)} attempts"
            if sum(later.at - earlier.at < RETRY_AFTER for earlier, later in pairwise(calls)) > resumes:
                yield "budgets exceeded", "was tried again inside a Retry-After"
        answered = Counter((call.version, call.stage) for call in calls if not (call.failed or call.hung_up_at))
        if max(answered.values(), default=0) > 1 + resumes:
            yield "budgets exceeded", f"had a finished step run again: {dict(answered)}"

    def notices(self, message, outcome):
        if outcome.told(*ENDINGS) and outcome.parts:
            yield "untrue notices", "was both given up and answered"
        if outcome.told(*MODEL_CAUSES) and not any(call.failed or call.hung_up_at for call in message.calls):
            yield "untrue notices", "blamed a model that had not failed"
        if outcome.told("Already done") and not message.writes:
            yield "untrue notices", "was told of a write that never ran"
        if message.writes and any("Already done" not in notice.text for notice in outcome.told(*ENDINGS[:2])):
            yield "untrue notices", "was given up with no word of its write"
        if outcome.told("may have run") and message.kind not in WRITING:
            yield "untrue notices", "was told of a write that it never asked for"
        if outcome.told("You edited") and not message.version:
            yield "untrue notices", "was told of an edit that never was"


def _bare(notice):
    return LABEL not in notice.text
