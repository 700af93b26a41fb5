# SPDX-License-Identifier: Apache-2.0
"""How close a rollout of hosts with uneven update times comes to the best schedule."""
import heapq
import random
import threading

from lab import objects
from lab.fleet import NodeView
from lab.instant_agents import next_notes
from lab.objects import motd, pool
from lab.support import in_parallel

from .cluster import large_node
from .figures import against, duration
from .stand_ins import Agents

HOSTS, SLOTS = 200, 20
# Real updates take minutes, which would hide the coordinator's delays. These do not.
SHORTEST, USUAL, LONGEST = 2, 4, 20


class SlowAgents(Agents):
    """Each takes its host's time between the end of its drain and its request for the uncordon."""

    def __init__(self, fleet, seconds):
        self.seconds, self.started, self.finished = seconds, set(), set()
        super().__init__(fleet, self._decide)

    def _decide(self, node):
        notes = next_notes(node)
        if not notes.get("desiredDrain", "").startswith("uncordon") or node.name in self.finished:
            return notes
        if node.name not in self.started:
            self.started.add(node.name)
            threading.Timer(self.seconds[node.name], self._finish, [node.name]).start()
        return {}

    def _finish(self, name):
        self.finished.add(name)
        self.step(NodeView(self.fleet.api.get("Node", name)))


def best_schedule(times):
    """The time for all, if each starts in the instant in which a slot is free."""
    free_at = [0] * SLOTS
    for seconds in times:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)


def add_host(fleet, number):
    name = fleet.api.create(large_node(number))["metadata"]["name"]
    for index in range(1 + number % 3):
        fleet.api.create(objects.pod(f"{name}-{index}", name))
    return name


def schedule(fleet):
    chance = random.Random(1)
    seconds = {name: chance.triangular(SHORTEST, LONGEST, USUAL)
               for name in in_parallel(lambda number: add_host(fleet, number), range(HOSTS))}
    fleet.start_coordinator()
    with SlowAgents(fleet, seconds):
        fleet.await_target(fleet.render(pool(maxUnavailable="10%"), motd("new")), list(seconds), timeout=600)
    assert fleet.most_out() == SLOTS
    first_slot = next(view.seen for view in fleet.history if view.slot)
    took = max(view.seen for view in fleet.nodes.values()) - first_slot
    yield f"{HOSTS} hosts that take {SHORTEST} to {LONGEST} s each, {SLOTS} at a time", duration(took), \
        against([took], "floor, the best schedule in that order", [best_schedule(map(seconds.get, fleet.order()))])
