"""A kill at every point of a turn: one message for each, then a restart, and the checker."""

import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tests.campaign import checker, tripwire
from tests.campaign.cluster import is_alive
from tests.campaign.record import ANSWERED, Incident
from tests.campaign.run import PATIENCE, Report, settle
from tests.campaign.world import DESKS, World
from tests.harness.deployment import Deployment
from tests.harness.servers import Postgres
from tests.harness.waiting import until

TURNS = {"plain": "chat", "long": "chat", "tool": "tools", "approval": "approvals", "planner": "plans"}
DATABASES = ("sqlite", "postgresql")


def sweep(folder, lanes=None):
    """`lanes` maps (kind of turn, database) to the numbers of its points. By default, all of each."""
    lanes = lanes or {lane: itertools.count(1) for lane in itertools.product(TURNS, DATABASES)}
    with Postgres() as postgres, ThreadPoolExecutor(len(lanes)) as threads:
        running = {}
        for (kind, database), points in lanes.items():
            store = {"database_url": postgres.new_database()} if database == "postgresql" else {}
            app = Deployment(folder / f"{kind}-{database}", store | {"worker": {"lease": 1}})
            running[f"{kind} on {database}"] = threads.submit(kill_at_each, app, kind, points)
        report = Report({verdict: [] for verdict in checker.VERDICTS})
        for name, lane in running.items():
            kills, breaches = lane.result()
            report.figures[f"kills, {name}"] = f"{len(kills)} {dict(Counter(kills))}"
            for verdict, lines in breaches.items():
                report.breaches[verdict] += [f"{name}: {line}" for line in lines]
        return report


def kill_at_each(app, kind, points):
    """Returns what each kill came before or after, and the breaches. Ends at a point past the turn's last."""
    desk, kills = TURNS[kind], []
    armed, tripped = app.folder / tripwire.ARMED, app.folder / tripwire.TRIPPED
    with World(app, [app.port], {desk: replace(DESKS[desk], mode="webhook")}) as world:
        world.callback(app.close)
        app.configure(channels={desk: {"typing": False}})  # it comes by the clock, and would shift the points
        server = app.start(prepare=tripwire.install)
        for number in points:
            armed.with_suffix(".next").write_text(str(number))
            armed.with_suffix(".next").replace(armed)
            world.say(where := world.new_chat(desk), kind)
            until(lambda: not is_alive(server) or is_over(world, where), PATIENCE, app.logs)  # noqa: B023
            if is_alive(server):
                time.sleep(1)  # for the commit that records the last send
            armed.unlink()
            if killed := tripped.exists():
                kills.append(tripped.read_text())
                world.record.incidents.append(Incident("kill_worker", now := time.time(), now))
                tripped.unlink()
                until(lambda: not is_alive(server))  # noqa: B023
                server = app.start(prepare=tripwire.install)
            settle(world, [where], PATIENCE)
            if not killed:
                break
        return kills, checker.check(world.seen())


def is_over(world, where):
    marks = [mark for text in world.platforms[where[0]].texts(where[1]) for mark in ANSWERED.findall(text)]
    return any(part == parts for *_, part, parts in marks)
