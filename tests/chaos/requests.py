# SPDX-License-Identifier: Apache-2.0
"""People who ask for reboots and maintenances, and who swap a card while they have the host."""
import itertools
import time

from lab.requests import KIND, maintenance, ready_of

CARD_IDENTITY = "serial", "os", "os_name"


class Requestors:
    KINDS = "reboot request", "maintenance", "new card", "used card"

    def __init__(self, fleet, workers, random, note):
        self.fleet, self.api, self.random, self.note = fleet, fleet.api, random, note
        self.workers, self.numbers, self.spared = {each.name: each for each in workers}, itertools.count(1), []
        self.reboots = {}  # when each was asked for
        self.ready_since = {}
        self.maintenances = []  # of (host, from, until)
        self.shelf = []

    def ask_for_reboot(self):
        name = self.random.choice([name for name, worker in self.workers.items() if not worker.first_release])
        node, request = self.fleet.nodes[name], f"request-{next(self.numbers)}"
        if not node.reboot:
            self.reboots[request] = time.time()
            self.api.patch("Node", name, {"metadata": {"resourceVersion": node.item["metadata"]["resourceVersion"],
                                                       "annotations": {"refit.dev/reboot": request}}})
            self.note("reboot request", name, request)

    def ask_for_maintenance(self):
        name = self.random.choice(list(self.workers))
        self.api.create(maintenance(name, f"maintenance-{next(self.numbers)}", drainSpec={}))

    def forget_what_was_ready(self):
        self.ready_since.clear()

    def maintain(self):
        """Each lasts from one call to the next. Returns whether none is left."""
        items = self.api.list(KIND)
        for item in items:
            name, worker = item["metadata"]["name"], self.workers[item["spec"]["nodeName"]]
            if ready_of(item).get("status") != "True" or "deletionTimestamp" in item["metadata"]:
                continue
            if name not in self.ready_since:
                self.ready_since[name] = time.time()
                continue
            self.maintenances.append((worker.name, self.ready_since.pop(name), time.time()))
            self.note("maintenance", worker.name, name)
            if not worker.first_release and worker not in self.spared:
                self._swap_card(worker)
            self.api.delete(KIND, name)
        return not items

    def _swap_card(self, worker):
        card, is_used = worker.host.cards[0], len(self.shelf) > 1
        other = self.shelf.pop(0) if is_used else {"serial": f"MTNEW{next(self.numbers)}", "os": "1.0.0",
                                                   "os_name": "bf-bundle-1.0.0"}
        worker.cut_power()
        self.shelf.append({key: card[key] for key in CARD_IDENTITY})
        card.plug(**other)
        worker.daemon.start()
        self.note("used card" if is_used else "new card", worker.name, other["serial"])
