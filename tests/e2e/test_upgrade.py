# SPDX-License-Identifier: Apache-2.0
"""Refit itself is upgraded while it works, on hosts with systemd."""
import collections
import datetime
import shutil

import pytest

from lab.cards import await_cards, image, pushes
from lab.container import Container, await_rollback
from lab.control_plane import ControlPlane
from lab.debs import offer_debs, use_repository
from lab.fleet import Fleet, NodeView
from lab.network import ADDRESS
from lab.objects import (dpu_set, flavor, host_config, host_secret, manifest, motd, policy, pool, quiet_policy, ready,
                         rule)
from lab.support import PACKAGES, in_parallel, run, wait_for
from lab.upgrade import OLD, ByChart, ByPackage, version_of_agent

pytestmark = pytest.mark.slow
BUDGET = 3
NAMES = "done", "flashing", "draining", "next", "last", "cordoned"
REFIT = ["system:nodes", "system:serviceaccounts:refit-system"]
AUDIT_POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
    {"level": "RequestResponse", "verbs": ["patch"], "resources": [{"resources": ["nodes"]}]},
    {"level": "Metadata", "userGroups": REFIT}, {"level": "None"}]}


@pytest.fixture
def empty_fleet(tmp_path):
    """A cluster that has nothing of Refit."""
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", ADDRESS, durable=False, with_refit=False, audit_policy=AUDIT_POLICY) as plane:
        wait_for(lambda: plane.api.get("ServiceAccount", "default", "default"), "the controller manager")
        with Fleet(plane, tmp_path) as fleet:
            yield fleet


def await_blocked_drain(fleet, name):
    fleet.await_node(name, lambda node: node.blockedBy.startswith("DrainBlocked"))


def stop_in_mid_rollout(fleet):
    """Each node is then as its name says. A pod with no controller holds up a drain, and a pause sets the order."""
    for name in NAMES:
        fleet.add_pod(f"web-{name}", name)
        fleet.annotate(name, hold="true")
    for name in "draining", "next":
        fleet.add_pod(f"job-{name}", name, owner=None)
    fleet.cordon("cordoned")
    target = fleet.render(pool(maxUnavailable=BUDGET), policy(drift="Repair"), motd("new"), image(fleet), flavor(),
                          dpu_set(budget=BUDGET))
    for name in "done", "flashing":
        fleet.annotate(name, hold=None)
    await_cards(fleet, hosts=[fleet.hosts["done"]])
    wait_for(lambda: pushes(fleet.hosts["flashing"]) == [1], "the flash")
    fleet.annotate("draining", hold=None)
    await_blocked_drain(fleet, "draining")
    fleet.annotate("next", hold=None)
    fleet.await_node("next", lambda node: node.next)
    return target


def check_audit_log(fleet):
    events = fleet.plane.requests_since(0)
    assert not [(each["user"]["username"], each["verb"], each["requestURI"]) for each in events
                if each["responseStatus"]["code"] == 403]

    written = (each["responseObject"] for each in events if each.get("responseObject", {}).get("kind") == "Node")
    nodes = sorted(map(NodeView, written), key=lambda node: int(node.item["metadata"]["resourceVersion"]))
    latest, cordons, most_out = {}, collections.Counter(), 0
    for node in nodes:
        cordons[node.name] += node.unschedulable and not (node.name in latest and latest[node.name].unschedulable)
        latest[node.name] = node
        most_out = max(most_out, sum(bool(each.slot or each.unschedulable) for each in latest.values()))
        assert node.state in ("", "Working", "Done"), node.annotations
    # The administrator's cordon was lifted before that node's update.
    assert (most_out, cordons) == (BUDGET, {**dict.fromkeys(NAMES, 1), "cordoned": 2})

    evicted = {each["objectRef"]["name"]: datetime.datetime.fromisoformat(each["requestReceivedTimestamp"]).timestamp()
               for each in fleet.evictions()}
    assert evicted.keys() == {f"web-{name}" for name in NAMES}
    assert all(evicted[f"web-{name}"] < host.cards[0]["resets_at"][0] for name, host in fleet.hosts.items())


@pytest.mark.parametrize("first", ["coordinator", "agents"])
@pytest.mark.parametrize("way", [ByChart, ByPackage], ids=["chart", "package"])
def test_an_upgrade_in_mid_rollout_disrupts_each_node_once_in_all(empty_fleet, way, first):
    def upgrade_agents():
        in_parallel(refit.upgrade_agent, hosts)
        # The DaemonSet waits for the flash to end.
        for host in hosts:
            if way is ByPackage or host.name != "flashing":
                refit.await_new_agent(host)

    def upgrade_coordinator():
        if way is ByPackage:
            refit.upgrade_chart()
        refit.replace_coordinator()

    def disruptions():
        return {host.name: (host.boots - 1, *pushes(host)) for host in hosts}
    fleet = empty_fleet
    refit = way(fleet)
    hosts = in_parallel(lambda name: refit.add_host(name, cards=[{"hold": name == "flashing"}]), NAMES)
    target = stop_in_mid_rollout(fleet)
    assert [version_of_agent(host) for host in hosts] == [[OLD]] * len(hosts)
    steps = [upgrade_coordinator, upgrade_agents][::1 if first == "coordinator" else -1]

    if way is ByChart:
        refit.upgrade_chart()
    steps[0]()
    assert disruptions() == {**dict.fromkeys(NAMES, (0, 0)), "done": (1, 1), "flashing": (0, 1)}
    # One update ends and another begins while the two releases work together.
    fleet.api.delete("Pod", "job-draining")
    fleet.await_target(target, ["draining"], 120)
    await_blocked_drain(fleet, "next")
    fleet.annotate("last", hold=None)
    fleet.add_pod("returned", "done")

    steps[1]()
    fleet.annotate("cordoned", hold=None)
    fleet.await_why("cordoned", "HeldByOther")
    fleet.await_why("last", "BudgetFull")
    fleet.api.delete("Pod", "job-next")
    fleet.hosts["flashing"].cards[0].set(hold=False)
    fleet.await_target(target, NAMES[:-1], 120)
    assert disruptions()["cordoned"] == (0, 0) and fleet.nodes["cordoned"].unschedulable
    fleet.cordon("cordoned", False)
    fleet.await_target(target, timeout=120)
    await_cards(fleet)
    for host in hosts:
        refit.await_new_agent(host)
    fleet.await_condition("MachineConfigPool", "worker", "Updated")
    fleet.await_condition("DPUSet", "cards", "Ready")
    assert fleet.target() == target and {host.read("/etc/motd") for host in hosts} == {"new"}

    fleet.roll(quiet_policy("/etc/app", drift="Repair", updateCordoned=True), host_secret(token="made up"), host_config(
        {"path": "/etc/app/name", "template": "${node.name}"},
        {"path": "/etc/app/token", "secret": {"name": "app", "key": "token"}}))
    for host in hosts:
        assert (host.read("/etc/app/name"), host.read("/etc/app/token")) == (host.name, "made up")
        assert [each for each in host.cards[0]["events"] if "reset" in each or "cut short" in each] == []
    assert disruptions() == dict.fromkeys(NAMES, (1, 1)) and fleet.pods() == {"returned"}
    check_audit_log(fleet)


def repackage(directory, version, broken=False):
    """Refit's own packages under another version. Returns their names for offer_debs()."""
    for name in "refit-agent", "refitctl":
        package, = (PACKAGES / "deb").glob(f"{name}_*.deb")
        top = directory / f"{name}-{version}"
        run("dpkg-deb", "--raw-extract", package, top)
        control = top / "DEBIAN/control"
        control.write_text(control.read_text().replace(package.name.split("_")[1], version))
        if broken:
            run("patchelf", "--add-needed", "libmissing.so", top / "usr/bin" / name)
        run("dpkg-deb", "-Znone", "--build", top, f"{top}.deb")
        yield top.name


@pytest.mark.parametrize("action, reboots", [("None", 0), ("Reboot", 1)])
def test_a_host_config_upgrades_refits_own_package_and_takes_a_broken_one_back(fleet, tmp_path, action, reboots):
    def installed():
        return host.shell("dpkg-query -W -f '${Version} ' refit-agent refitctl; dpkg --audit")

    def wish(version):
        return host_config(packages=[{"name": "refit-agent", "version": version}])
    host = Container(fleet, "host-1", installed=False)
    fleet.api.create(manifest("Node", "spare"))
    for package in (PACKAGES / "deb").glob("*.deb"):
        shutil.copy(package, host.root / "srv")
    offer_debs(fleet.files, tmp_path, *repackage(tmp_path, "9.1"), *repackage(tmp_path, "9.2", broken=True))
    host.await_boot()
    use_repository(host, fleet.files)
    host.shell("apt install /srv/refit-agent_*.deb /srv/refitctl_*.deb")
    rules = policy(health={"timeout": "10s"}, disruption={"packages": [rule("refit*", action)]})

    fleet.await_target(fleet.render(pool(), rules, wish("9.1")), [host.name], 120)
    assert (installed(), host.boots - 1, fleet.drains(host.name)) == ("9.1 9.1", reboots, reboots)
    assert host.shell("readlink /proc/$(systemctl show --value -p MainPID refit-agent)/exe") == "/usr/bin/refit-agent"

    fleet.render(wish("9.2"))
    assert "refit-agent" in await_rollback(fleet).reason and installed() == "9.1 9.1"
    host.shell("systemctl restart refit-agent")


def test_the_chart_stops_the_old_coordinators_without_waiting_for_the_new(tmp_path):
    """The first release's coordinator drains for every request, and a new agent also asks when it needs no drain."""
    def pods():
        return [item for item in plane.api.list("Pod") if not item["metadata"].get("deletionTimestamp")]

    def images():
        return [item["spec"]["containers"][0]["image"] for item in pods()]
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", ADDRESS, durable=False, with_refit=False, runs_pods=True) as plane, \
            Fleet(plane, tmp_path) as fleet:
        refit = ByPackage(fleet)
        wait_for(lambda: images() == [f"localhost/refit:{OLD}"] * 2, "the old pods")
        for item in pods():
            plane.api.patch("Pod", item["metadata"]["name"], {"status": ready()}, "refit-system", "status")
        plane.kubectl("-n", "refit-system", "rollout", "status", "deployment/refit-coordinator", "--timeout=60s")
        refit.upgrade_chart()
        wait_for(lambda: images() == [f"localhost/refit:{refit.new}"] * 2, "only new pods, though none is ready", 20)
