"""A kill at every point of a turn: one message for each, then a restart, and the checker."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tests.campaign import checker, tripwire
from tests.campaign.cluster import is_alive
from tests.campaign.record import Incident
from tests.campaign.run import PATIENCE, Report, settle
from tests.campaign.world import DESKS, World
from tests.harness.deployment import Deployment
from tests.harness.servers import Postgres
from tests.harness.waiting import until

TURNS = {"plain": "chat", "long": "chat", "tool": "tools", "approval": "approvals", "planner": "plans"}
DATABASES = ("sqlite", "postgresql")
TRIES = 3  # a wake-up that comes twice adds a commit, so now and then a turn has a point more or less


def sweep(folder, lanes=None, choose=list):
    """Each lane is a kind of turn and a database; by default all. `choose` picks among a turn's points."""
    lanes = lanes or list(itertools.product(TURNS, DATABASES))
    with Postgres() as postgres, ThreadPoolExecutor(len(lanes)) as threads:
        running = {}
        for kind, database in lanes:
            store = {"database_url": postgres.new_database()} if database == "postgresql" else {}
            app = Deployment(folder / f"{kind}-{database}", store | {"worker": {"lease": 1}})
            running[f"{kind} on {database}"] = threads.submit(Lane(app, kind).run, choose)
        report = Report({verdict: [] for verdict in checker.VERDICTS})
        for name, lane in running.items():
            kills, points, breaches = lane.result()
            report.figures[f"kills, {name}"] = f"{kills} of {points} points"
            for verdict, lines in breaches.items():
                report.breaches[verdict] += [f"{name}: {line}" for line in lines]
        return report


class Lane:
    def __init__(self, app, kind):
        self.app, self.kind, self.desk = app, kind, TURNS[kind]
        self.armed, self.passed = app.folder / tripwire.ARMED, app.folder / tripwire.PASSED

    def run(self, choose):
        """Returns the numbers of kills and of points, and the breaches."""
        desks = {self.desk: replace(DESKS[self.desk], mode="webhook")}
        with World(self.app, [self.app.port], desks, clicks=1) as self.world:
            self.world.callback(self.app.close)
            self.app.configure(channels={self.desk: {"typing": False}})  # it comes by the clock
            self.server = self.app.start(prepare=tripwire.install)
            points = [point for point in self.turn(None) if "getMe" not in point]
            kills = sum(any(point in self.turn(point) for _ in range(TRIES)) for point in choose(points))
            return kills, len(points), checker.check(self.world.seen())

    def turn(self, fatal):
        """Plays one turn in a new chat, through its kill and the restart. Returns the points that it passed."""
        where = self.world.new_chat(self.desk)
        self.passed.write_text("")
        self.armed.with_suffix(".next").write_text(json.dumps([where[1], fatal]))
        self.armed.with_suffix(".next").replace(self.armed)
        message = self.world.say(where, self.kind)
        until(lambda: not is_alive(self.server) or self.is_over(message), PATIENCE, self.app.logs)
        self.armed.unlink()
        if fatal in (passed := self.passed.read_text().splitlines()):
            until(lambda: not is_alive(self.server))
            self.world.record.incidents.append(Incident("kill_worker", now := time.time(), now))
            self.server = self.app.start(prepare=tripwire.install)
        settle(self.world, [where], PATIENCE)
        return passed

    def is_over(self, message):
        """The last send has been recorded. This says when to go on, and is no part of any verdict."""
        sent = "select 1 from conversations where chat = :chat and turns > 0 and unsent = 0"
        if not self.app.sql(sent, chat=message.said.chat):
            return False
        time.sleep(0.1)  # for the point just after that commit
        return True
