"""One campaign: traffic under faults, a wait for quiet, and the report."""

import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle, islice

from tests.campaign import checker, figures
from tests.campaign.cluster import Cluster
from tests.campaign.faults import ROLLING, WEIGHTS, Faults, schedule
from tests.campaign.traffic import DOUBLED, Traffic, pause_of
from tests.campaign.world import DESKS, World

SECONDS_PER_FAULT = 1  # at least, so that a short run has traffic under each
MOST_WAITING_FAULTS = 2
PATIENCE = 90  # seconds with no sign of work, after which what is left counts as stuck


@dataclass
class Report:
    breaches: dict[str, list[str]]
    figures: dict[str, object] = field(default_factory=dict)

    @property
    def failed(self):
        return {verdict: lines for verdict, lines in self.breaches.items() if lines}

    def __str__(self):
        counts = {verdict: len(lines) for verdict, lines in self.breaches.items()}
        rows = [f"{name:<44}{value}" for name, value in (counts | self.figures).items()]
        return "\n".join(
            rows + [f"{verdict}: {line}" for verdict, lines in self.failed.items() for line in lines[:20]]
        )


def campaign(folder, seed, messages, faults, *, rolling=False, only=(), desks=(), lease=4, patience=PATIENCE):
    chance = random.Random(seed)
    desks = {name: DESKS[name] for name in desks or DESKS}
    with (
        Cluster(folder, lease) as cluster,
        World(cluster.app, cluster.ports, desks, pauses=pause_of, write_seconds=0.3, doubled=DOUBLED) as world,
    ):
        names = [name for name in only or WEIGHTS if name != "fill_disk" or cluster.disk.mounted]
        plan = list(islice(cycle(ROLLING), faults)) if rolling else schedule(chance, faults, names)
        cluster.start()
        began, injector = time.monotonic(), Faults(cluster, world, rolling)
        memory = drive(Traffic(world, desks, chance, messages, calm=rolling), injector, plan, seed)
        for thread in injector.threads:
            thread.join()
        settle(world, list(world.people), patience, cluster.supervise)
        record = world.seen()
        report = Report(checker.check(record) | {"crashes": cluster.crashes + injector.errors})
        report.figures = {"messages": messages, "seconds": round(time.monotonic() - began)}
        report.figures |= {"faults": f"{len(record.incidents)} {dict(sorted(Counter(plan).items()))}"}
        report.figures |= figures.tolls(record) | figures.takeovers(record, lease)
        if rolling:
            report.breaches["cost of the restarts"] = [
                f"{count} {toll}"
                for toll, count in figures.tolls(record).items()
                if count and toll in figures.UNDUE
            ]
        else:
            report.figures["one worker's MB, at each tenth of the run"] = memory
        return report


def drive(traffic, injector, plan, seed):
    """Sends every message, with the faults evenly between them. Returns the memory of the oldest worker."""
    cluster, began, memory = injector.cluster, time.monotonic(), []
    shortest = (len(plan) + 1) * SECONDS_PER_FAULT
    while (share := traffic.sent / traffic.count) < 1 or len(injector.threads) < len(plan):
        if len(injector.threads) < min(len(plan), int(share * (len(plan) + 1))):
            injector.inject(plan[number := len(injector.threads)], f"{seed}/{number}")
        elif (
            traffic.has_room()
            and injector.waiting <= MOST_WAITING_FAULTS
            and time.monotonic() - began > share * shortest
        ):
            traffic.burst()
        else:
            cluster.supervise()
            time.sleep(0.02)
        if not injector.rolling and traffic.sent * 10 >= (len(memory) + 1) * traffic.count:
            memory.append(round(cluster.elder_megabytes()))
            print(
                f"{traffic.sent} messages, {injector.begun} faults, {time.monotonic() - began:.0f} s",
                file=sys.stderr,
            )
    return memory


def settle(world, chats, patience, meanwhile=lambda: None):
    """Asks each chat for its /status, again and again, until all are idle or the work has stalled."""
    asked, work, deadline = {}, None, 0
    while True:
        meanwhile()
        record = world.seen()
        busy = [where for where in chats if not checker.is_idle(record.posts[where])]
        if not busy and not record.unacknowledged:
            return
        now = time.monotonic()
        if work != (work := sum(len(message.calls) for message in record.messages)):
            deadline = now + patience
        if now > deadline:
            return
        for where in busy:
            answered = len(record.posts[where]) > asked.get(where, (-1, 0))[0]
            if answered and now > asked.get(where, (0, 0))[1] + 0.5:
                asked[where] = len(record.posts[where]), now
                world.ask_status(where)
        time.sleep(0.1)
