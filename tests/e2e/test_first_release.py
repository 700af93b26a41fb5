# SPDX-License-Identifier: Apache-2.0
"""The programs of the first release, as built from its commit: beside today's, and handing their work over to them."""
import subprocess

import pytest

from lab.cards import await_cards, image, pushes
from lab.cluster_api import Provider
from lab.fleet import Fleet
from lab.host import snapshot
from lab.jobs import JobRunner, hook
from lab.objects import dpu_set, flavor, machine_config, motd, policy, pool, quiet_policy
from lab.redfish import Bench
from lab.support import BUILD, FIRST_AGENT, FIRST_RELEASE, TOP, Process, run, wait_for

pytestmark = pytest.mark.slow


def add_old_host(fleet, name, *options, **traits):
    return Fleet.add_host(fleet, name, *options, prepare=lambda host: setattr(host, "agent_program", FIRST_AGENT),
                          **traits)


def upgrade_agent(fleet, host):
    host.agent.command[0] = str(BUILD / "refit-agent")
    host.agent.restart()
    fleet.await_node(host.name, lambda node: node.json("progress").get("protocol"))


class OldFleet(Fleet):
    """Its coordinator and its agents are the first release's."""
    add_host = add_old_host

    def start_coordinator(self, *options):
        self.coordinators.append(Process(
            [FIRST_RELEASE / "refit-coordinator", "--settle=100ms", *options,
             f"--kubeconfig={self.plane.coordinator_kubeconfig}"], self.directory / "coordinator.log"))

    def upgrade(self):
        self.coordinators[0].command[0] = str(BUILD / "refit-coordinator")
        self.coordinators[0].restart()
        for host in list(self.hosts.values()):
            upgrade_agent(self, host)
        self.await_quiet()


@pytest.fixture
def old_fleet(control_plane, tmp_path):
    control_plane.clear()
    control_plane.kubectl("apply", "-f", TOP / "deploy/chart/upgrade-bridge.yaml")
    with OldFleet(control_plane, tmp_path) as fleet:
        yield fleet


def test_old_and_new_agents_share_a_rollout_and_the_upgrade_changes_nothing(fleet):
    old, new = add_old_host(fleet, "old", cards=[{}]), fleet.add_host("new", cards=[{}])
    fleet.add_pod("web", "old")
    target = fleet.render(pool(), motd("new"), image(fleet), flavor(), dpu_set())
    await_cards(fleet)
    fleet.await_target(target)
    assert fleet.most_out() == 1 and fleet.pods() == set()
    assert [(host.read("/etc/motd"), pushes(host)) for host in (old, new)] == [("new", [1])] * 2

    before = old.reboots(), fleet.drains("old")
    upgrade_agent(fleet, old)
    fleet.await_quiet()
    fleet.await_target(target)
    assert (old.reboots(), fleet.drains("old")) == before and pushes(old) == [1]


def test_the_old_agent_refuses_a_field_of_the_coordinators_that_todays_passes_over(foreign_fleet):
    fleet = foreign_fleet
    host = add_old_host(fleet, "old")
    fleet.api.apply(policy(drain={"closeAfter": "1h"}), motd("new"))
    fleet.annotate("old", desiredConfig="50-test")
    assert "closeAfter" in fleet.await_node("old", lambda node: node.reason).reason
    upgrade_agent(fleet, host)
    assert not fleet.await_node("old", lambda node: node.desiredDrain).reason


def test_an_old_agent_waits_with_no_slot_and_no_failure_until_it_is_upgraded(fleet):
    old = add_old_host(fleet, "a-old")
    fleet.add_host("b-new")
    target = fleet.render(pool(), policy(updateCordoned=True), motd("new"))
    fleet.await_target(target, ["b-new"])
    assert "updateCordoned" in fleet.await_why("a-old", "AgentTooOld") and fleet.order() == ["b-new"]
    assert set(fleet.changes("a-old", "state")) <= {"", "Done"}
    upgrade_agent(fleet, old)
    fleet.await_target(target)


def test_an_old_agents_repair_that_needs_a_reboot_waits_in_a_paused_pool(fleet):
    host = add_old_host(fleet, "old")
    fleet.roll(pool(), policy(drift="Repair"), motd("wanted"))
    fleet.ctl("pause", "worker")
    fleet.await_quiet()
    host.write("/etc/motd", "drifted")
    fleet.await_why("old", "Paused")
    assert host.read("/etc/motd") == "drifted"
    fleet.ctl("resume", "worker")
    wait_for(lambda: host.read("/etc/motd") == "wanted", "the repair")


def test_a_pool_that_the_old_release_rolled_back_stays_there(old_fleet):
    fleet = old_fleet
    fleet.start_coordinator()
    host = fleet.add_host("host-1")
    good = fleet.roll(pool(), motd("good"))
    bad = fleet.roll(motd("bad"))
    run(FIRST_RELEASE / "refitctl", f"--kubeconfig={fleet.plane.kubeconfig}", "rollback", "worker")
    fleet.await_target(good)
    fleet.upgrade()
    fleet.await_condition("MachineConfigPool", "worker", "Updated", containing="rolled back")
    assert (fleet.target(), host.read("/etc/motd"), host.reboots()) == (good, "good", 3)
    fleet.ctl("rollback", "--lift", "worker")
    fleet.await_target(bad)


@pytest.mark.parametrize("rolled_back", [False, True])
def test_a_config_with_an_image_of_extensions_keeps_its_name_until_it_is_edited(old_fleet, rolled_back):
    def config(tag):
        return machine_config("60-extensions", extensions=["usbguard"], baseOSExtensionsContainerImage=f"a.io/b:{tag}")
    fleet = old_fleet
    fleet.start_coordinator()
    first = fleet.render(pool(), motd("first"))
    second = fleet.render(config(1))
    if rolled_back:
        run(FIRST_RELEASE / "refitctl", f"--kubeconfig={fleet.plane.kubeconfig}", "rollback", "worker")
        wait_for(lambda: fleet.target() == first, "the rollback")
    fleet.upgrade()
    assert fleet.target() == (first if rolled_back else second)
    assert fleet.render(config(2)) not in (first, second)


@pytest.mark.parametrize("broken", [False, True], ids=["rolled back", "broken"])
def test_a_target_that_failed_under_the_old_release_goes_no_further_until_a_retry(old_fleet, broken):
    fleet, mended = old_fleet, old_fleet.directory / "mended"
    fleet.start_coordinator()
    hosts = fleet.add_hosts(3, f"--tool=check=test -e {mended}")
    check = [{"name": "check", "command": ["check"]}]
    hooks = {"afterApply": check, **({"afterRollback": check} if broken else {})}
    target = fleet.render(pool(), policy(hooks=hooks), motd("new"))
    fleet.await_node("host-1", lambda node: node.state == "Degraded" and bool(node.slot) == broken)
    mended.touch()
    fleet.upgrade()
    assert "HookFailed" in fleet.await_why("host-1", "check") and fleet.order() == ["host-1"]
    assert (hosts[0].reboots(), fleet.drains("host-1"), fleet.nodes["host-1"].unschedulable) == (2, 1, broken)
    fleet.ctl("retry", "worker")
    fleet.await_target(target)
    assert [host.reboots() for host in hosts] == [3, 1, 1] and fleet.most_out() == 1


def test_drift_that_the_old_release_reported_is_still_only_reported(old_fleet):
    fleet = old_fleet
    fleet.start_coordinator()
    host = fleet.add_host("host-1")
    fleet.roll(pool(), quiet_policy(), motd("wanted"))
    host.write("/etc/motd", "theirs")
    fleet.await_node("host-1", lambda node: node.reason.startswith("Drift"))
    fleet.upgrade()
    assert "/etc/motd" in fleet.await_why("host-1", "Drift") and host.read("/etc/motd") == "theirs"


def test_no_hook_runs_twice_and_borrowed_machines_go_back(old_fleet):
    fleet = old_fleet
    fleet.start_coordinator()
    jobs, provider = JobRunner(fleet, check=None), Provider(fleet, 2)
    fleet.apply_example("surge.yaml")
    fleet.api.patch("RolloutPolicy", "workers", {"spec": {"hooks": {
        "beforeRollout": [hook("first")], "beforeDrain": [hook("save")], "beforeRelease": [hook("check")],
        "afterRollout": [hook("last")]}}})
    fleet.annotate("m2", hold="true")
    target = fleet.render(pool(), motd("new"))
    running = jobs.await_run("check")
    before = jobs.order()
    fleet.upgrade()
    assert jobs.order() == before
    jobs.outcomes.clear()
    jobs.end(running)
    fleet.annotate("m2", hold=None)
    fleet.await_stage("Complete", "workers")
    fleet.await_target(target, ["m1", "m2"])
    assert (provider.counts, provider.names()) == ([2, 3, 2], ["m1", "m2"])
    assert [each for each in jobs.order() if "m3" not in each] == \
        ["first", "save m1", "check m1", "save m2", "check m2", "last"]


@pytest.mark.parametrize("spec", [None, {"configFiles": [{"path": "/etc/motd", "raw": "hello"}]}],
                         ids=["plain", "with files"])
def test_an_install_that_the_old_coordinator_began_through_a_bmc_is_not_repeated(old_fleet, spec):
    bench = Bench(old_fleet, hold="Installing OS image")
    bench.start(spec=spec)
    wait_for(lambda: bench.card["installing"], "the installer")
    old_fleet.upgrade()
    bench.card.set(hold=False)
    bench.await_done()
    old_fleet.await_condition("DPUSet", "cards", "Ready")
    assert bench.card["events"] == ["push", "install"]


def test_a_host_that_waits_for_its_power_cycle_needs_only_that_and_loses_its_taint(old_fleet):
    fleet = old_fleet
    fleet.start_coordinator()
    host = fleet.add_host("host-1", cards=[{"resets": [], "loads_at": "power"}], adopt=False)
    host.agent.stop()
    host.start_agent(fleet.plane.node_kubeconfig(host.name), *host.vendor_tools(power_cycle=False))
    fleet.api.apply(image(fleet), flavor(nvconfig=[{"device": "*", "parameters": ["NUM_OF_VFS=8"]}]),
                    dpu_set(effect={"taint": {"key": "busy", "effect": "NoSchedule"}}))
    fleet.await_node(host.name, lambda node: "PowerCycleRequired" in node.progress and node.taints == ["busy"])
    fleet.upgrade()
    fleet.await_why(host.name, "PowerCycleRequired")
    host.cards[0].reset("power")
    host.reboot()
    host.agent.restart()
    await_cards(fleet)
    assert (pushes(host), host.reboots(), fleet.nodes[host.name].taints) == ([1], 1, [])


def test_a_card_that_on_delete_keeps_at_an_earlier_image_stays_there(old_fleet):
    fleet = old_fleet
    fleet.start_coordinator()
    host = fleet.add_host("host-1", cards=[{}])
    fleet.api.apply(image(fleet), flavor(), dpu_set(strategy="OnDelete"))
    fleet.await_condition("DPU", "host-1-mthost1x0", "Ready")
    fleet.api.apply(image(fleet, "5.0", "next"), dpu_set(image="next", strategy="OnDelete"))
    fleet.await_condition("BFB", "next", "Ready")
    fleet.await_quiet()
    assert not fleet.nodes[host.name].slot
    fleet.upgrade()
    fleet.roll(pool(), quiet_policy(), motd("new"))
    assert (pushes(host), fleet.drains(host.name)) == ([1], 1)
    fleet.api.delete("DPU", "host-1-mthost1x0")
    await_cards(fleet, "5.0")


def test_the_old_release_leaves_a_host_alone_once_todays_has_updated_it(host):
    """It would take a file of which an entry owns only a part for one that Refit had made, and delete it."""
    host.apply(machine_config(files=[{"path": "/etc/os-release", "mode": 0o600}]))
    before = snapshot(host.root)
    for command in ([FIRST_RELEASE / "refitctl", "apply", host.save(machine_config())], [FIRST_AGENT, "--await-idle"]):
        result = subprocess.run([*command, f"--root={host.root}"], capture_output=True, text=True)
        assert snapshot(host.root) == before
        assert result.returncode == 1 and "its format is" in result.stderr
