# SPDX-License-Identifier: Apache-2.0
"""One run: it lets everyone act in turn, and checks what can only be seen meanwhile."""
import collections
import contextlib
import itertools
import random
import time

from lab.api import UNREACHABLE
from lab.fleet import NodeView
from lab.host import snapshot
from lab.support import wait_for

from . import backup, claims, leaks, packages, workloads
from .faults import Faults
from .neighbours import Neighbours, mark_of
from .onlookers import Onlookers
from .operator import PLACE, POOLS_WITH_SECRETS, Operator
from .requests import Requestors
from .world import RACK, TOKEN, Coordinator, Worker
from .writers import MARK, Writer

POOLS = ["apt"] * 5 + ["tainted"] * 4 + ["mixed"] * 3
FIRST_RELEASE, SHARED = (9, 10), (1, 2, 3, 6, 7)
STANDSTILL = 600
KINDS = [kind for each in (Faults, Operator, Neighbours, Requestors, Writer, Onlookers) for kind in each.KINDS] + \
    ["update by the first release", "agent upgrade"]


class Run:
    def __init__(self, fleet, seed):
        self.fleet, self.counts, self.breaches = fleet, collections.Counter(), collections.defaultdict(list)
        repository = packages.Repository(fleet.files, fleet.directory / "packages")
        self.coordinators = [Coordinator(fleet, f"coordinator-{number}") for number in range(2)]
        self.workers = [Worker(fleet, f"host-{number}", pool, 1 + number % 2, repository if pool == "apt" else None,
                               number in FIRST_RELEASE) for number, pool in enumerate(POOLS)]
        self.pristine = {worker: snapshot(worker.root) for worker in self.workers}
        for worker in self.workers:
            fleet.await_node(worker.name, claims.is_settled, STANDSTILL)
        workloads.deploy(fleet.api)
        wait_for(lambda: workloads.run_pods(fleet.api), "the pods", STANDSTILL, 0.2)

        def dice(name):
            return random.Random(f"{seed} {name}")
        self.faults = Faults(fleet, self.workers, self.coordinators, dice("faults"), self.note, self.on_restore)
        self.operator = Operator(fleet, repository, dice("operator"), self.note)
        self.neighbours = Neighbours(fleet, dice("neighbours"), self.note)
        self.requestors = Requestors(fleet, self.workers, dice("requestors"), self.note)
        self.requestors.spared = self.faults.spared
        self.writers = [Writer(self.workers[number], dice(number), self.note) for number in SHARED]
        self.onlookers = Onlookers(fleet, self.workers, self.coordinators, dice("onlookers"), self.note)
        fleet.closers[:0] = [each.stop for each in (*self.writers, self.onlookers)]

        self.restores, self.due, self.checked = [backup.Restore(0, [], [])], {}, dict(fleet.nodes)
        self.next_to_search, self.next_to_pry = itertools.cycle(self.workers), itertools.cycle(self.workers)
        self.moved_at = time.monotonic()

    def note(self, kind, *details):
        self.counts[kind] += 1
        with (self.fleet.directory / "diary").open("a") as diary:
            print(f"{time.time():.3f}", kind, *details, file=diary)

    def report(self, promise, breaches):
        """The run goes on, so that one shows all that is wrong."""
        for breach in breaches:
            if breach not in self.breaches[promise]:
                self.breaches[promise].append(breach)
                self.note("breach", promise, breach)

    def missing(self):
        return [kind for kind in KINDS if not self.counts[kind]]

    def on_restore(self, restore):
        self.restores.append(restore)
        self.note("restored")
        self.requestors.forget_what_was_ready()
        restored = {node.name: node for node in map(NodeView, restore.nodes)}
        for worker in self.workers:
            worker.restored_progress = restored[worker.name].progress
        timeout, self.fleet.api.timeout = self.fleet.api.timeout, STANDSTILL
        self.fleet.rewatch()
        self.fleet.api.timeout = timeout

    def check_claims(self):
        for worker in self.workers:
            node, before = self.fleet.nodes[worker.name], self.checked[worker.name]
            if node is before or not claims.is_settled(node) or not claims.is_agents_word(worker, node):
                continue
            self.report("Done is true", [(worker.name, node.currentConfig, each)
                                         for each in claims.false_claims(self.fleet.api, worker, node)])
            self.checked[worker.name] = node
            self.counts["claim"] += 1
            if any(getattr(node, key) != getattr(before, key)
                   for key in ("currentConfig", "currentValues", "currentDPUs")):
                self.note("update", worker.name, node.currentConfig)
                self.counts["update with cards"] += node.currentDPUs != before.currentDPUs
                self.counts["update by the first release"] += worker.first_release
                self.moved_at = time.monotonic()

    def search_host(self):
        self.report("no Secret shows", leaks.on_host(next(self.next_to_search).host))

    def pry(self):
        self.report("no node reads another's target", self.onlookers.foreign_reads(next(self.next_to_pry), most=12))

    def report_boots(self):
        workloads.report_boots(self.fleet, self.workers)

    def run_pods(self):
        workloads.run_pods(self.fleet.api)

    def pace(self):
        """About one a second on a quiet machine. It follows the work, so that a busy one is not swamped by faults."""
        return len(self.fleet.history) / 40 + time.monotonic() / 10

    def every(self, interval, action, clock=time.monotonic):
        if clock() > self.due.get(action, 0):
            self.due[action] = clock() + interval
            with contextlib.suppress(*UNREACHABLE):
                action()
        self.faults.heal()

    def step(self):
        for seconds, action in [(0, self.check_claims), (0, self.report_boots), (0.2, self.run_pods),
                                (0.3, self.neighbours.unmark), (1, self.requestors.maintain), (2, self.operator.retry)]:
            self.every(seconds, action)
        for interval, action in [(0.5, self.search_host), (8, self.pry), (3, self.onlookers.run_refitctl),
                                 (5, self.onlookers.scrape)]:
            self.every(interval, action, self.pace)
        assert time.monotonic() < self.moved_at + STANDSTILL, self.fleet.ctl("status", "--all")
        time.sleep(0.02)

    def suffer_until(self, condition):
        # A request that hangs must not keep a fault from healing.
        self.fleet.api.timeout = self.fleet.plane.etcd_api.timeout = 2
        while not condition():
            for interval, action in [(8, self.operator.edit), (1, self.faults.strike), (13, self.operator.rotate),
                                     (7, self.operator.relabel), (3.5, self.neighbours.mark),
                                     (4, self.requestors.ask_for_reboot), (9, self.requestors.ask_for_maintenance),
                                     *((3, writer.write) for writer in self.writers)]:
                self.every(interval, action, self.pace)
            self.every(8, self.operator.mend)
            self.step()

    def upgrade_an_agent(self):
        worker = self.workers[FIRST_RELEASE[0]]
        worker.upgrade_agent()
        self.note("agent upgrade", worker.name)

    def _is_at_rest(self, worker):
        node = self.fleet.nodes[worker.name]
        return claims.is_settled(node) and not (node.unschedulable or node.reboot or mark_of(node))

    def _await_rest(self, has_arrived):
        while not (all(self._is_at_rest(each) and has_arrived(each) for each in self.workers) and
                   all(self.fleet.nodes[each.name].currentConfig == self.fleet.target(each.pool)
                       for each in self.workers) and not self.fleet.api.list("NodeMaintenance")):
            self.step()

    def converge_on(self, version):
        """First on the latest Secrets, labels and the stock packages, and then on no config at all."""
        self.faults.heal(everything=True)
        self.fleet.api.timeout = STANDSTILL
        backup.eventually(self.fleet.api, "GET", "/readyz")
        self.note("converging")
        number = self.operator.ask_for_stock_packages()

        def has_latest_values(worker):
            place = f"{worker.name} {self.fleet.nodes[worker.name].labels[RACK]} {number}\n"
            return worker.pool not in POOLS_WITH_SECRETS or \
                (worker.host.read(TOKEN), worker.host.read(PLACE)) == (leaks.secret_value(worker.pool, number), place)
        self._await_rest(lambda worker: has_latest_values(worker) and all(map(Writer.is_idle, self.writers)))
        for worker in self.workers:
            self.report("no node reads another's target", self.onlookers.foreign_reads(worker))

        self.operator.take_every_config_away(version)
        self._await_rest(lambda worker: all(card["os"] == version for card in worker.host.cards) and
                         (worker.host.read(PLACE) is None or MARK.search(worker.host.read(PLACE))))
        for writer in self.writers:
            self.report("no foreign byte is lost", writer.losses())
        for worker in self.workers:
            self.report("every original is back", claims.leftovers(worker, self.pristine[worker]))

    def resources_at_rest(self):
        """Of the daemons that are never killed, once connections that were cut have timed out."""
        time.sleep(5)
        return [(each.daemon.resident_mib("RssAnon"), each.daemon.descriptors()) for each in self.faults.spared]
