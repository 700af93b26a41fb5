# SPDX-License-Identifier: Apache-2.0
"""Judges a run by the API server's audit log and by the hosts themselves. Each check yields its breaches."""
import collections
import json
import math

from . import neighbours, workloads
from .audit import era_at
from .operator import CARD_TAINT


class Checker:
    def __init__(self, eras, workers):
        self.eras, self.workers = eras, workers
        self.overtaken = {eras[0]: {}}
        for before, era in zip(eras, eras[1:]):
            self.overtaken[era] = self._overtaken(before, era)

    def _overtaken(self, before, era):
        """A restore takes the slot and the cordon from an update that has begun. Gives when each such update ended."""
        last = {**before.first_nodes, **{state.name: state.node for state in before.states}}
        ends = {name: math.inf for name, node in last.items() if not node or node.slot or
                self.overtaken[before].get(name) == math.inf or era.first_nodes[name].json("slot").get("late")}
        reported = set()
        for state in era.states:
            progress = state.request.body.get("metadata", {}).get("annotations", {}).get("refit.dev/progress")
            if progress and json.loads(progress).get("phase") in ("Done", "Failed"):
                reported.add(state.name)
            if state.name in reported and state.node and not state.node.slot and ends.get(state.name) == math.inf:
                ends[state.name] = state.request.end
        return ends

    def _is_overtaken(self, era, name, moment):
        return moment < self.overtaken[era].get(name, 0)

    def most_out(self, pool=None):
        """Of the nodes that Refit has taken out, and when. Others take nodes out as they please."""
        names, most = [each.name for each in self.workers if pool in (None, each.pool)], (0, 0, [])
        for era in self.eras:
            nodes = dict(era.first_nodes)
            for state in era.states:
                nodes[state.name], moment = state.node, state.request.start
                out = [name for name in names if (node := nodes.get(name)) and not self._is_overtaken(era, name, moment)
                       and (node.slot or (node.unschedulable and neighbours.mark_of(node) != neighbours.CORDON))]
                most = max(most, (len(out), moment, out))
        return most

    def _lacks_drain(self, name, moment, taint_suffices=False):
        era = era_at(self.eras, moment)
        history = era.history(name, moment)
        node = history[-1][1]
        if not node or self._is_overtaken(era, name, moment) or (taint_suffices and CARD_TAINT in node.taints):
            return None
        if not node.unschedulable:
            return "no cordon"
        # The scheduler may not have seen the cordon yet when it places a later pod.
        cordoned_at = history[-1][0]
        while history and history[-1][1] and history[-1][1].unschedulable:
            cordoned_at = history.pop()[0]
        return [key for key, pod in era.pods.items() if pod.node == name and pod.bound <= cordoned_at and
                pod.gone > moment]

    def undrained(self):
        for worker in self.workers:
            for what, moment in worker.disruptions():
                if lack := self._lacks_drain(worker.name, moment, what == "flash" and worker.pool == "tainted"):
                    yield worker.name, what, moment, lack

    def disturbed_maintenances(self, maintenances):
        for worker in self.workers:
            for start, end in (each[1:] for each in maintenances if each[0] == worker.name):
                if lack := self._lacks_drain(worker.name, start):
                    yield worker.name, start, lack
                if not self._is_overtaken(era_at(self.eras, start), worker.name, start):
                    yield from ((worker.name, *each) for each in worker.disruptions() if start < each[1] < end)

    def lifted_marks(self):
        for era in self.eras:
            for before, state in era.changes():
                mark = neighbours.mark_of(state.node)
                if mark and not neighbours.has(state.node, mark) and neighbours.has(before, mark):
                    yield state.name, mark, state.request.start
                # The autoscaler has found the node cordoned, and relies on that.
                if mark == neighbours.mark_of(before) == neighbours.AUTOSCALER and before.unschedulable and \
                        not state.node.unschedulable:
                    yield state.name, "the cordon under its taint", state.request.start

    def broken_disruption_budgets(self):
        for era in self.eras:
            for name, pod in era.pods.items():
                if not pod.removed_by_refit or pod.ready > pod.removed:
                    continue
                app = name.split("-")[0]
                left = sum(key.startswith(app) and each.ready <= pod.removed < each.removed
                           for key, each in era.pods.items())
                if left < workloads.MIN_AVAILABLE[app]:
                    yield name, pod.removed, f"{left} left"

    def evictions(self, code):
        return sum(each.subresource == "eviction" and each.code == code for era in self.eras for each in era.requests)

    def served_reboots(self):
        """The requests that Refit has taken off their Nodes: the host, the request, and when."""
        return [(state.name, before.reboot, state.request.end) for era in self.eras for before, state in era.changes()
                if before.reboot and before.reboot != state.node.reboot]

    def unserved_reboots(self, asked_at):
        boots = {worker.name: worker.boots() for worker in self.workers}
        for name, request, moment in self.served_reboots():
            if not any(asked_at[request] < boot.end and boot.start < moment for boot in boots[name]):
                yield name, request, asked_at[request], moment

    def repeated_reboots(self):
        """A rollback's reboot is for no request, and a second call in the same boot is no second reboot."""
        for worker in self.workers:
            left = collections.defaultdict(set)
            for transaction in (boot.transaction for boot in worker.boots() if boot.transaction):
                if "error" not in transaction and (request := transaction["generation"].get("requestedBy")):
                    left[request].add(transaction["bootId"])
            yield from ((worker.name, request, boots) for request, boots in left.items() if len(boots) > 1)
