# SPDX-License-Identifier: Apache-2.0
"""Reads the API server's audit log into the successive states of the Nodes, and the lives of the pods."""
import bisect
import collections
import datetime
import json
import math

from lab.fleet import NodeView

from . import workloads

WRITES = ["create", "update", "patch", "delete", "deletecollection"]
REFIT = ["system:nodes", "system:serviceaccounts:refit-system"]
POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitManagedFields": True, "rules": [
    {"level": "RequestResponse", "verbs": WRITES, "resources": [{"resources": ["nodes", "nodes/status"]}]},
    {"level": "Request", "verbs": WRITES, "userGroups": REFIT},
    {"level": "Request", "verbs": WRITES, "resources": [{"resources": ["pods/binding"]}]},
    {"level": "Metadata", "verbs": WRITES, "resources": [{"resources": ["pods", "pods/status"]}]},
    {"level": "None"}]}
# A write whose outcome a crash kept out of the log leaves the node unknown, which is None, until the next one.
State = collections.namedtuple("State", "version name node request")


class Request:
    def __init__(self, event):
        self.start, self.end = (datetime.datetime.fromisoformat(event[key]).timestamp()
                                for key in ("requestReceivedTimestamp", "stageTimestamp"))
        self.code, self.verb = event.get("responseStatus", {}).get("code", 500), event["verb"]
        self.succeeded, self.refused = self.code // 100 == 2, self.code // 100 == 4
        self.resource, self.subresource, self.name = map(event["objectRef"].get, ("resource", "subresource", "name"))
        self.body, self.answer = event.get("requestObject", {}), event.get("responseObject")
        self.by_agent, self.by_coordinator = (group in event["user"]["groups"] for group in REFIT)
        self.by_lab = "userAgent" not in event


class Pod:
    """Each time is the one that favours Refit, of when a request came and when it was answered."""

    def __init__(self):
        self.node = None
        self.bound = self.ready = self.removed = self.gone = math.inf
        self.removed_by_refit = False

    def follow(self, request):
        if request.subresource == "binding" and request.succeeded:
            self.node, self.bound = request.body["target"]["name"], request.end
        elif request.subresource == "status" and request.by_lab:
            self.ready = min(self.ready, request.start)
        elif request.verb == "delete" and request.by_lab:
            self.gone = min(self.gone, request.start)
        is_removal = request.subresource == "eviction" or request.verb == "delete"
        if is_removal and request.succeeded and request.end < self.removed:
            self.removed, self.removed_by_refit = request.end, request.by_coordinator or request.by_agent


class Era:
    """The time from the start, or from a restore of etcd, to the next restore."""

    def __init__(self, restore, end, requests):
        self.start, self.end = restore.time, end
        self.requests = [each for each in requests if self.start <= each.start < end]
        self.first_nodes = {node.name: node for node in map(NodeView, restore.nodes)}
        self.states, self.pods = self._states(), self._pods(restore.pods)

    def _states(self):
        writes = [each for each in self.requests if each.resource == "nodes" and not each.refused]
        known = [State(int(each.answer["metadata"]["resourceVersion"]), each.name, NodeView(each.answer), each)
                 for each in writes if each.succeeded]
        unknown = [State(max((state.version for state in known if state.request.start <= each.start), default=0) + 0.5,
                         each.name, None, each) for each in writes if not each.succeeded and each.by_coordinator]
        return sorted(known + unknown, key=lambda state: (state.version, state.request.start))

    def _pods(self, restored):
        pods = collections.defaultdict(Pod)
        for item in restored:
            pod = pods[item["metadata"]["name"]]
            pod.node, pod.bound = item["spec"].get("nodeName"), self.start
            pod.ready = self.start if workloads.is_running(item) else math.inf
        for request in self.requests:
            if request.resource == "pods" and request.name and not request.refused:
                pods[request.name].follow(request)
        return pods

    def changes(self):
        """Each known state, with the one that its node had before."""
        nodes = dict(self.first_nodes)
        for state in self.states:
            if state.node and state.name in nodes:
                yield nodes[state.name], state
            if state.node:
                nodes[state.name] = state.node

    def history(self, name, moment):
        """The states of a node up to that moment, each with the time from which it may have held."""
        first = [(self.start, self.first_nodes[name])] if name in self.first_nodes else []
        return first + [(state.request.start, state.node) for state in self.states
                        if state.name == name and state.request.start < moment]


def read(path, restores):
    events = {}
    with path.open() as log:
        for line in log:
            # A killed server can leave half a line, which the next one continues.
            if line.endswith("\n"):
                event = json.loads(line[line.rindex('{"kind":"Event","apiVersion":"audit'):])
                events[event["auditID"]] = Request(event)
    requests = sorted(events.values(), key=lambda request: request.start)
    ends = [each.time for each in restores[1:]] + [math.inf]
    return [Era(restore, end, requests) for restore, end in zip(restores, ends)]


def era_at(eras, moment):
    return eras[bisect.bisect([era.start for era in eras], moment) - 1]
