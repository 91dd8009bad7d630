"""What a run cost, from the same outside record as its verdicts."""

from collections import Counter
from itertools import pairwise

from tests.campaign.checker import ENDINGS, LABEL
from tests.campaign.faults import OUTAGES

UNDUE = ("holds for a write in doubt", "labelled repeats", "model calls made again")  # in a rolling restart


def tolls(record):
    posts = [posted for posts in record.posts.values() for posted in posts]
    told = [posted.text for posted in posts if LABEL not in posted.text]
    again = (
        Counter((call.version, call.stage) for call in message.calls if not call.failed)
        for message in record.messages
    )
    return {
        "writes": sum(len(message.writes) for message in record.messages),
        "edited": sum(message.version for message in record.messages),
        "deleted": sum(message.said.deleted for message in record.messages),
        "refused by the model on every try": sum(message.kind == "refused" for message in record.messages),
        "given up, with a notice": sum(any(ending in text for ending in ENDINGS[:2]) for text in told),
        "holds for a write in doubt": sum("may have run" in text for text in told),
        "labelled repeats": len(posts) - len(told),
        "model calls made again": sum(counts.total() - len(counts) for counts in again),
    }


def takeovers(record, lease):
    """From a worker's SIGKILL, which the model sees as calls that break off, to each call being made again."""
    cuts = [
        (call.hung_up_at, following.at)
        for message in record.messages
        for call, following in pairwise(message.calls)
        if call.hung_up_at and not (call.failed or message.version)
    ]
    outages = [incident for incident in record.incidents if incident.fault in OUTAGES]
    alone, overlapped = [], []
    for kill in (incident.began for incident in record.incidents if incident.fault == "kill_worker"):
        if moved := max((again for cut, again in cuts if kill <= cut < kill + 0.5), default=None):
            outage = any(one.began < moved and kill < one.ended + lease for one in outages)
            (overlapped if outage else alone).append(moved - kill)
    return {
        "seconds from a kill until its turns moved": _spread(alone),
        "the same, around a store or broker outage": _spread(overlapped),
    }


def _spread(seconds):
    if not seconds:
        return "not seen"
    return (
        f"longest {max(seconds):.1f}, median {sorted(seconds)[len(seconds) // 2]:.1f}, of {len(seconds)} kills"
    )
