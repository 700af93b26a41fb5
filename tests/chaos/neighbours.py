# SPDX-License-Identifier: Apache-2.0
"""Other parties that cordon and taint nodes. The same patch notes the mark, so each state shows what it must have."""
import time

NOTE = "example.com/marked"
CORDON, AUTOSCALER = "cordon", "ToBeDeletedByClusterAutoscaler"
MARKS = CORDON, AUTOSCALER, "example.com/dedicated"


def mark_of(node):
    return node.annotations.get(NOTE, "").partition(" ")[0]


def has(node, mark):
    return node.unschedulable if mark == CORDON else mark in node.taints


class Neighbours:
    KINDS = tuple(f"foreign {mark}" for mark in MARKS)

    def __init__(self, fleet, random, note):
        self.fleet, self.random, self.note = fleet, random, note

    def _patch(self, node, mark, until):
        taints = [each for each in node.item["spec"].get("taints", []) if each["key"] != mark]
        taints += [{"key": mark, "effect": "NoSchedule"}] * bool(until)
        self.fleet.api.patch("Node", node.name, {
            "metadata": {"resourceVersion": node.item["metadata"]["resourceVersion"],
                         "annotations": {NOTE: until and f"{mark} {until}"}},
            "spec": {"unschedulable": bool(until)} if mark == CORDON else {"taints": taints}})

    def mark(self):
        mark, seconds, choice = self.random.choice(MARKS), self.random.uniform(1, 8), self.random.randrange(1 << 20)
        # A second cordon would leave no sign.
        free = [node for _, node in sorted(self.fleet.nodes.items()) if not mark_of(node) and not has(node, mark)]
        nodes = [node for node in free if node.slot and choice % 4] or free
        if nodes:
            self._patch(node := nodes[choice // 4 % len(nodes)], mark, time.time() + seconds)
            self.note(f"foreign {mark}", node.name)

    def unmark(self):
        for node in list(self.fleet.nodes.values()):
            # Whoever has the node for a maintenance relies on the cordon.
            if mark_of(node) and float(node.annotations[NOTE].split()[1]) < time.time() and not node.maintenance:
                self._patch(node, mark_of(node), None)
