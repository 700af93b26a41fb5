# SPDX-License-Identifier: Apache-2.0
"""Templates, Secrets, requests and hooks, each at a usual size and at ten times that."""
import json
import os
import time

from lab import requests
from lab.instant_agents import next_notes
from lab.jobs import JobRunner, hook
from lab.objects import host_config, host_secret, motd, policy, pool, quiet_policy
from lab.support import in_parallel, wait_for

from .cluster import large_node
from .figures import duration, timed
from .stand_ins import Agents, await_idle, cost_of, cost_of_each, memory_of, write_notes

SERVED = 10


def sizes(usual):
    """SCALES="1 3" gives a quicker run."""
    return [usual * int(scale) for scale in os.environ.get("SCALES", "1 10").split()]


def time_roll(fleet, coordinator, *manifests):
    took = []
    cpu, _ = cost_of(fleet, coordinator, lambda: took.append(timed(fleet.roll, *manifests)))
    return f"{duration(took[0])} to Done; {duration(cpu)} of the coordinator's CPU"


def time_plan(fleet, manifest):
    (path := fleet.directory / "edit.json").write_text(json.dumps(manifest))
    return duration(timed(fleet.ctl, "plan", "--cluster", path))


def templates_and_secrets(fleet, coordinator):
    def templates(count, word):
        return host_config(*({"path": f"/etc/app/{number}", "template": f"{word} ${{node.name}} {number}\n" * 20}
                             for number in range(count)))
    host = fleet.add_host("host")
    fleet.roll(pool(), quiet_policy(), host_config())
    for count in sizes(100):
        yield f"{count} new templates, on one host", time_roll(fleet, coordinator, templates(count, f"new{count}"))
        yield "  plan --cluster for an edit of all", time_plan(fleet, templates(count, "planned"))
        assert host.read("/etc/app/0").startswith(f"new{count} host 0")
        fleet.roll(host_config())
    for count in sizes(50):
        in_parallel(lambda number: fleet.api.apply(host_secret(f"app-{number}", token=f"{count}")), range(count))
        config = host_config(*({"path": f"/etc/tokens/{number}", "secret": {"name": f"app-{number}", "key": "token"}}
                               for number in range(count)))
        yield f"{count} new files from as many Secrets, on one host", time_roll(fleet, coordinator, config)
        yield "  a rotation of one", time_roll(fleet, coordinator, host_secret("app-0", token="rotated"))
        yield "  plan --cluster for another", time_plan(fleet, host_secret("app-1", token="planned"))
        assert host.read("/etc/tokens/0") == "rotated"
        fleet.roll(host_config())
    host.stop()
    fleet.api.delete("Node", "host")
    fleet.api.delete("HostConfig", "60-test")
    fleet.watch.stop()


def progress(boot, phase, **more):
    return {"target": "old", "protocol": 4, "bootID": boot, "phase": phase, **more}


def reboot_notes(node):
    """What today's agent writes for a requested reboot, but for the phases in which the coordinator only waits."""
    boot = node.json("desiredReboot").get("boot")
    if not boot or node.desiredDrain != node.lastAppliedDrain:
        return {}
    if node.desiredDrain == f"uncordon-{boot}":
        done = {"state": "Done", "refit.dev/progress": json.dumps(progress(boot + "+", "Done"))}
        return {} if node.state == "Done" else done
    if node.desiredDrain == f"drain-{boot}":
        return {"desiredDrain": f"uncordon-{boot}", "refit.dev/progress": json.dumps(progress(boot + "+", "Releasing"))}
    return {"state": "Working", "desiredDrain": f"drain-{boot}",
            "refit.dev/progress": json.dumps(progress(boot, "Draining", needs={"drain": True, "reboot": True}))}


def is_drained(node):
    return node.slot and node.lastAppliedDrain.startswith("drain") and node.desiredDrain == node.lastAppliedDrain


def add_nodes(fleet, count, **notes):
    """Up to COUNT in all. Returns the names of all."""
    present = {item["metadata"]["name"] for item in fleet.api.list("Node")}
    names = [f"n{number:04}" for number in range(count)]
    in_parallel(lambda number: names[number] in present or fleet.api.create(large_node(number, **notes)), range(count))
    return names


def one_at_a_time(finish, is_full):
    """Each one that ends lets the next take its slot, and no two share a pass of the coordinator."""
    for _ in range(SERVED):
        finish()
        wait_for(is_full, "the next to take the slot")
        time.sleep(0.2)


def reboots(fleet, coordinator, names):
    def is_full():
        return len(agents.having(is_drained)) == len(names) // 10

    def ask():
        fleet.ctl("reboot", *names)
        wait_for(is_full, "the first reboots", timeout=300)

    def finish():
        node = agents.having(is_drained)[0]
        write_notes(fleet, node, reboot_notes(node))
        wait_for(lambda: not is_drained(agents.nodes[node.name]), "the reboot")
    with Agents(fleet, lambda node: {} if is_drained(node) else reboot_notes(node)) as agents:
        yield f"{len(names)} reboots asked for, 10% at a time; for each", \
            cost_of_each(fleet, coordinator, len(names), ask)
        yield "  for each that is served", \
            cost_of_each(fleet, coordinator, SERVED, lambda: one_at_a_time(finish, is_full))
        yield "  refitctl status --all", duration(timed(fleet.ctl, "status", "--all", published=True))
        fleet.ctl("reboot", "--cancel", *(node.name for node in agents.having(lambda n: n.reboot and not n.slot)))
        agents.decide = reboot_notes
        in_parallel(agents.step, agents.having(is_drained))
        wait_for(lambda: not agents.having(lambda node: node.slot or node.reboot), "the last reboots", timeout=300)


def maintenances(fleet, coordinator, names):
    ready = set()

    def follow(kind, item):
        is_ready = requests.ready_of(item).get("reason") == "Ready" and "deletionTimestamp" not in item["metadata"]
        (ready.add if is_ready else ready.discard)(item["metadata"]["name"])

    def is_full():
        return len(ready) == len(names) // 10

    def ask():
        in_parallel(lambda name: fleet.api.create(requests.maintenance(name, drainSpec={})), names)
        wait_for(is_full, "the first maintenances", timeout=300)
    watch = fleet.api.watch(requests.KIND, follow)
    yield f"{len(names)} NodeMaintenances, 10% at a time; for each", cost_of_each(fleet, coordinator, len(names), ask)
    await_idle(coordinator)
    yield "  for each that is served", cost_of_each(
        fleet, coordinator, SERVED, lambda: one_at_a_time(lambda: requests.end(fleet, min(ready.copy())), is_full))
    yield "  refitctl status --all", duration(timed(fleet.ctl, "status", "--all", published=True))
    watch.stop()
    for batch in set(names) - ready, ready:
        in_parallel(lambda name: fleet.api.get(requests.KIND, name) and fleet.api.delete(requests.KIND, name), batch)
    wait_for(lambda: not fleet.api.list(requests.KIND), "the end of the maintenances", timeout=300, interval=0.5)


def hooks(fleet, coordinator, jobs, ended, count):
    """Every slot's node waits in its first hook, but for the one that is let through."""
    def is_full():
        return len(jobs.runs) - 2 * len(ended) == count // 10

    def finish():
        run = next(run for run in jobs.runs if run["name"] == "before" and run["REFIT_NODE"] not in ended)
        ended.add(run["REFIT_NODE"])
        jobs.end(run)
        wait_for(lambda: (node := agents.nodes[run["REFIT_NODE"]]).currentConfig != "old" and not node.slot, "its end")
    with Agents(fleet, next_notes) as agents:
        wait_for(is_full, "the first hooks", timeout=600)
        await_idle(coordinator)
        return cost_of_each(fleet, coordinator, SERVED, lambda: one_at_a_time(finish, is_full))


def requests_of_both_kinds(fleet, coordinator):
    fleet.api.apply(pool(maxUnavailable="10%", machineConfigSelector={"matchLabels": {"no": "config"}}), policy())
    for count in sizes(100):
        names = add_nodes(fleet, count, progress=progress("boot", "Done"), lastSlot={})
        await_idle(coordinator)
        yield from reboots(fleet, coordinator, names)
        yield from maintenances(fleet, coordinator, names)
    in_parallel(lambda name: fleet.annotate(name, progress=None), names)


def hooks_around_drains(fleet, coordinator):
    jobs, ended = JobRunner(fleet, before=None), set()
    fleet.render(pool(maxUnavailable=1), motd("new"),
                 policy(hooks={"beforeDrain": [hook("before", timeout="1h")], "beforeRelease": [hook("after")]}))
    for count in sizes(500):
        add_nodes(fleet, count)
        fleet.api.apply(pool(maxUnavailable=count // 10))
        yield f"two hooks, {count} Nodes, 10% at a time; for each node", hooks(fleet, coordinator, jobs, ended, count)
        yield "  coordinator RSS, now / peak", memory_of(coordinator)


def features(fleet):
    coordinator = fleet.start_coordinator()
    yield from templates_and_secrets(fleet, coordinator)
    fleet.api.delete("MachineConfigPool", "worker")
    yield from requests_of_both_kinds(fleet, coordinator)
    yield from hooks_around_drains(fleet, coordinator)
