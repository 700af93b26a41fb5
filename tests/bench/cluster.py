"""The coordinator, with agents that take no time."""
import concurrent.futures
import time

from lab import objects
from lab.api import path_of
from lab.fleet import InstantAgents
from lab.objects import UPSTREAM, disruption_budget, machine_config, pool
from lab.support import wait_for

from .figures import against, duration, median, timed


def in_parallel(function, items):
    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        list(threads.map(function, items))


def first(fleet, condition):
    return next(view.seen for view in fleet.history if condition(view))


def edit(number):
    return machine_config(files={"/etc/motd": str(number)})


def rollout(fleet):
    fleet.start_coordinator()
    InstantAgents(fleet, [f"n{number}" for number in range(20)])
    times = []
    for number in range(5):
        target = fleet.roll(pool(), edit(number))
        times.append(max(view.seen
                         for view in fleet.nodes.values()) - first(fleet, lambda n: n.desiredConfig == target))
    assert fleet.most_out() == 1 and fleet.drains("n19") == 5
    yield "20 nodes, one at a time, each drained", median(times), ""


def one_node(fleet):
    fleet.start_coordinator()
    fleet.api.create(objects.manifest("Node", "spare"))
    InstantAgents(fleet, ["n0"])


def drain(fleet):
    one_node(fleet)
    names = [f"web-{number}" for number in range(110)]

    def fill():
        in_parallel(lambda name: fleet.api.create(objects.pod(name, "n0")), names)

    ours = []
    for number in range(5):
        fill()
        target = fleet.render(pool(), edit(number))
        fleet.await_target(target, ["n0"])
        assert not fleet.pods()
        ours.append(first(fleet, lambda node: node.lastAppliedDrain == f"drain-{target}") -
                    first(fleet, lambda node: node.desiredDrain == f"drain-{target}"))
    fill()
    kubectl = timed(fleet.plane.kubectl, "drain", "n0")
    yield "drain of 110 pods that stop at once", median(ours), against(ours, "kubectl drain", [kubectl])


def budget(fleet):
    one_node(fleet)
    times, opened = [], []
    watch = fleet.api.watch("PodDisruptionBudget", lambda _, item: item.get("status", {}).get("disruptionsAllowed")
                            and opened.append(time.time()))
    fleet.api.create(disruption_budget("web", {"app": "web"}, 1))
    for number in range(5):
        fleet.add_pod("here", "n0", {"app": "web"}, owner="Job")
        target = fleet.render(pool(), edit(number))
        fleet.await_node("n0", lambda node: node.blockedBy.startswith("DrainBlocked"))
        time.sleep(1.3)
        opened.clear()
        fleet.add_pod("elsewhere", "spare", {"app": "web"}, owner="Job")
        fleet.await_target(target, ["n0"])
        times.append(first(fleet, lambda node: node.lastAppliedDrain == f"drain-{target}") - opened[0])
        fleet.api.delete("Pod", "elsewhere")
    watch.stop()
    yield "drain ends after its disruption budget opens", median(times), ""


def scale(fleet):
    def add(number):
        node = objects.node(f"n{number:04}", {"rack": str(number // 20), "kubernetes.io/hostname": f"n{number:04}"})
        node["metadata"]["annotations"] = {UPSTREAM + "currentConfig": "old", UPSTREAM + "desiredConfig": "old",
                                           UPSTREAM + "state": "Done"}
        node["status"]["images"] = [{"names": [f"images.example.com/{index:0256}"], "sizeBytes": index}
                                    for index in range(50)]
        fleet.api.create(node)

    def first_node():
        return fleet.api.request("GET", path_of("Node", "n0000"))["metadata"]["annotations"][UPSTREAM + "desiredConfig"]

    fleet.watch.stop()
    in_parallel(add, range(5000))
    coordinator = fleet.start_coordinator(settle="1s")
    wait_for(lambda: "Following 5000 nodes" in coordinator.output(), "the list", timeout=300)
    time.sleep(2)
    times = []
    for number in range(3):
        before = first_node()
        fleet.api.apply(pool(), edit(number))
        times.append(timed(wait_for, lambda: first_node() != before, "the first node"))
        time.sleep(2)
    yield "coordinator RSS, 5,000 Nodes of 17 KB; now / peak", \
        f"{coordinator.resident_mib():.0f} / {coordinator.resident_mib('VmHWM'):.0f} MiB", ""
    yield "edit to first node targeted, 5,000 Nodes", median(times), f"{duration(1)} of it is --settle"
