# SPDX-License-Identifier: Apache-2.0
"""An agent that starts in the middle of an update goes on with it before it has asked which Node it is."""
import signal

from lab import objects
from lab.cards import await_cards, image
from lab.host import Host
from lab.objects import dpu_set, flavor, motd, policy, pool
from lab.support import wait_for


def add_host_with_no_name(fleet, *options, cards=()):
    host = fleet.hosts["host"] = Host(fleet.directory / "host", "host", cards)
    fleet.api.create(objects.node("host"))
    host.start_bare_agent(f"--kubeconfig={fleet.plane.node_kubeconfig('host')}",
                          f"--reboot-command={host.reboot_command}", *options)
    fleet.await_node("host", lambda node: node.state == "Done")
    return host


def crash(host):
    host.agent.stop(signal.SIGKILL)
    host.kill_worker()


def test_a_healthy_update_is_not_rolled_back_for_a_restart_during_its_check(fleet):
    host = add_host_with_no_name(fleet, '--tool=check=cd "$REFIT_ROOT"; ! test -s ../reboots || test -e well')
    target = fleet.render(pool(), policy(health={"timeout": "10s", "commands": [["check"]]}), motd("new"))
    wait_for(lambda: host.journal().get("transaction", {}).get("phase") == "Verifying", "the check")
    crash(host)
    host.write("/well", "")
    host.agent.start()
    node = fleet.await_node("host", lambda node: node.reason or node.currentConfig == target)
    assert (node.reason, host.reboots()) == ("", 1)


def test_the_reboot_still_waits_for_a_pod_that_came_during_the_flash(fleet):
    host = add_host_with_no_name(fleet, cards=[{"hold": True}])
    fleet.api.create(objects.manifest("Node", "spare"))
    fleet.api.apply(pool(), motd("new"), image(fleet), flavor(), dpu_set())
    wait_for(lambda: host.cards[0].count("push"), "the flash")
    crash(host)
    fleet.add_pod("bare", "host", owner=None)
    host.agent.start()
    host.cards[0].set(hold=False)
    fleet.await_node("host", lambda node: "PodsArrived" in node.progress or host.reboots())
    assert host.reboots() == 0
    fleet.api.delete("Pod", "bare")
    await_cards(fleet)
