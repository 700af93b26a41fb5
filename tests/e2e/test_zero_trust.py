# SPDX-License-Identifier: Apache-2.0
"""Cards whose hosts are rented out, against the simulator."""
import json

import pytest

from lab.cards import image
from lab.objects import dpu_set, flavor
from lab.redfish import Bench
from lab.support import wait_for

SET, DPU, DEVICE = ("DPUSet", "cards"), ("DPU", "host-1-mthost1x0"), ("DPUDevice", "mthost1x0")
ZERO_TRUST = {"dpuMode": "zero-trust"}
ONE_INSTALL = ["push", "install", "power reset"]


def settings(*parameters):
    return {**ZERO_TRUST, "nvconfig": [{"parameters": list(parameters)}]}


def await_ready(fleet):
    fleet.await_quiet()
    fleet.await_condition(*SET, "Ready")
    fleet.await_condition(*DPU, "Ready")


def claim_done(fleet, name="host-1", **more):
    """What a tenant's own program would write in the agent's place."""
    node = fleet.nodes[name]
    cards = {serial: {"target": target, "version": "6.6.6"} for serial, target in node.json("desiredDPUs").items()}
    fleet.annotate(name, currentDPUs=json.dumps(cards), state="Done", progress=None, **more)


def test_the_host_is_restricted_and_the_card_is_read_back_from_then_on(bare_fleet):
    fleet, bench = bare_fleet, Bench(bare_fleet)
    card = bench.card
    bench.start(spec=settings("NUM_OF_VFS=8", "PF_TOTAL_SF=20"), nic_firmware="32.50.0")
    fleet.await_condition(*DPU, "Error", containing="refit.dev/node=host-1")
    assert "HostNotNamed" in fleet.ctl("why", "host-1") and card["events"] == []
    assert not any(item["metadata"]["name"].startswith("refit:") for item in fleet.api.list("RoleBinding"))

    fleet.api.patch(*DEVICE, {"metadata": {"annotations": {"refit.dev/node": "host-1"}}})
    await_ready(fleet)
    assert (card["privilege"], card["host_rshim"], card["running"]) == ("Restricted", "Disabled", "32.50.0")
    assert [card["current"][key] for key in ("NUM_OF_VFS", "PF_TOTAL_SF of arm 1")] == ["8", "20"]
    assert (card["events"], fleet.drains("host-1")) == (ONE_INSTALL, 1)
    assert fleet.api.get(*DPU)["status"]["bfbVersion"] == "4.9.0"

    # The host can no longer write a setting, so that takes an install. A new name for the image does not.
    fleet.api.apply(flavor(**settings("NUM_OF_VFS=4")))
    wait_for(lambda: card["current"]["NUM_OF_VFS"] == "4", "the setting")
    fleet.api.apply(image(fleet, name="renamed", nic_firmware="32.50.0"), dpu_set(image="renamed"))
    wait_for(lambda: (fleet.api.get(*DPU) or {}).get("spec", {}).get("bfb") == "renamed", "the new DPU")
    await_ready(fleet)
    assert card["events"] == ONE_INSTALL * 2

    card.set(privilege="Privileged")
    bench.restart_coordinator()
    fleet.await_condition(*DPU, "Error", containing='its host is "Privileged"')
    fleet.await_condition(*SET, "Ready", "False")
    card.set(privilege="Restricted", os_name="another")
    fleet.ctl("retry", "cards")
    fleet.await_condition(*DPU, "Error", containing="its system is another")
    card.set(privilege="Privileged")
    fleet.api.delete(*DPU)
    wait_for(lambda: card["privilege"] == "Restricted", "the restriction")
    await_ready(fleet)
    assert not [path for path in bench.bmc.changes if "ResetToDefaults" in path or "AccountService" in path]


@pytest.mark.sampled
@pytest.mark.parametrize("generation, key", [(3, "HostPrivilegeLevel"), (2, "Host Privilege Level")])
def test_the_coordinators_mode_restricts_every_host_on_older_bmcs_too(bare_fleet, generation, key):
    bench = Bench(bare_fleet, options=["--deployment-mode=zero-trust"], generation=generation)
    bench.bmc.privilege_key = key
    bench.start(host="host-1", generation=generation)
    await_ready(bare_fleet)
    assert (bench.card["privilege"], bench.card["events"]) == ("Restricted", ONE_INSTALL)
    assert bare_fleet.api.get(*DEVICE)["status"]["dpuType"] == f"BlueField{generation}"
    manifests = bench.host.save(bare_fleet.api.get("DPUFlavor", "flavor"))
    assert "No node would change" in bare_fleet.ctl("plan", "--cluster", manifests)


@pytest.mark.slow
def test_a_host_that_is_not_restricted_afterwards_stays_out(bare_fleet):
    bench = Bench(bare_fleet)
    bench.bmc.obeys_privilege = False
    bench.start(spec=ZERO_TRUST, host="host-1")
    node = bare_fleet.await_node("host-1", lambda node: node.blockedBy.startswith("NotInEffect"))
    bare_fleet.await_condition(*DPU, "Error", containing="not restricted")
    assert node.unschedulable and node.slot
    bench.card.set(privilege="Restricted")
    bare_fleet.ctl("retry", "cards")
    await_ready(bare_fleet)
    assert bench.card["events"] == ONE_INSTALL and not bare_fleet.nodes["host-1"].unschedulable


@pytest.mark.slow
def test_a_mistyped_host_shows_in_the_set_and_a_replaced_card_names_the_way_out(bare_fleet):
    fleet, bench = bare_fleet, Bench(bare_fleet)
    bench.start(spec=ZERO_TRUST, host="host-l")
    fleet.await_condition(*SET, "Ready", "False", "mthost1x0 has refit.dev/node=host-l, and there is no such Node")
    assert "UnknownNode" in fleet.ctl("status") and "host-l" in fleet.ctl("why", "cards")
    fleet.api.patch(*DEVICE, {"metadata": {"annotations": {"refit.dev/node": "host-1"}}})
    await_ready(fleet)

    bench.card.plug(serial="NEW2", privilege="Privileged", os="1.0.0", os_name="factory", host_rshim="Enabled")
    bench.host.agent.restart()
    wait_for(lambda: fleet.api.get("DPUDevice", "new2"), "the new card")
    fleet.api.patch("DPUDevice", "new2", {"spec": {"bmcIp": "127.0.0.1", "bmcPort": bench.bmc.port},
                                          "metadata": {"annotations": {"refit.dev/node": "host-l"}}})
    fleet.await_condition(*SET, "Ready", "False", "new2 has refit.dev/node=host-l")
    fleet.api.delete(*DPU)
    fleet.api.patch("DPUDevice", "new2", {"metadata": {"annotations": {"refit.dev/node": "host-1"}}})
    assert "another try" not in fleet.await_why("host-1", "delete the DPUDevice mthost1x0")
    fleet.await_condition("DPU", "host-1-new2", "Error", containing="delete the DPUDevice mthost1x0")
    fleet.api.delete(*DEVICE)
    fleet.await_condition(*SET, "Ready")
    assert (bench.card["os"], bench.card["privilege"]) == ("4.9.0", "Restricted")


def test_a_set_that_is_deleted_in_mid_install_lasts_until_the_card_is_read_back(bare_fleet):
    bench = Bench(bare_fleet, hold="Installing OS image")
    bench.bmc.obeys_privilege = False
    bench.start(spec=ZERO_TRUST, host="host-1")
    wait_for(lambda: bench.card["installing"] and bare_fleet.api.get(*SET)["metadata"].get("finalizers"), "the install")
    bare_fleet.api.delete(*SET)
    bench.restart_coordinator()
    wait_for(lambda: "following the install" in bare_fleet.coordinators[0].output(), "the successor")
    bench.card.set(hold=False)
    assert bare_fleet.await_node("host-1", lambda node: node.blockedBy.startswith("NotInEffect")).unschedulable
    bench.card.set(privilege="Restricted")
    wait_for(lambda: not bare_fleet.api.get(*SET), "the set to go")
    bare_fleet.api.apply(dpu_set())
    await_ready(bare_fleet)
    assert bench.card["events"] == ONE_INSTALL


@pytest.mark.slow
def test_nothing_that_a_node_says_makes_its_card_ready_or_spares_it_the_install(bare_fleet):
    fleet, bench = bare_fleet, Bench(bare_fleet)
    inventory = fleet.await_node("host-1", lambda node: node.inventory).inventory
    bench.host.agent.stop()
    fleet.annotate("host-1", inventory=json.dumps({"dpus": [{"serial": f"FAKE{n}", "updatable": True}
                                                            for n in range(32)]}))
    fleet.add_host("host-2").agent.stop()
    fleet.annotate("host-2", inventory=inventory)
    bench.start(spec=ZERO_TRUST, host="host-1")
    fleet.await_node("host-1", lambda node: "MTHOST1X0" in node.desiredDPUs)
    forged = {"MTHOST1X0": {"id": "x", "request": "drain-1", "touched": True, "install": "0" * 32}}
    claim_done(fleet, installedDPUs=json.dumps(forged), inventory="{}")
    fleet.await_why("host-1", "InstallNotRequested")
    fleet.await_condition(*SET, "Ready", "False", "0 of 1")

    # It asks for a drain, and names no card.
    claim_done(fleet, desiredDrain="drain-1")
    node = fleet.await_node("host-1", lambda node: node.lastAppliedDrain == "drain-1")
    assert node.unschedulable and bench.card["events"] == ["push", "install"]

    # It says that it has done the power cycle.
    claim_done(fleet, desiredDrain="uncordon-1")
    fleet.await_condition(*DPU, "Error", containing="not restricted")
    assert fleet.nodes["host-1"].unschedulable
    bench.card.reset("power")
    await_ready(fleet)
    assert fleet.api.get(*DPU)["status"]["bfbVersion"] == "4.9.0"

    # It asks for another install.
    needs = {"cards": {"MTHOST1X0": "install"}}
    fleet.annotate("host-1", desiredDrain="drain-2", installedDPUs=None, progress=json.dumps({"phase": "Draining",
                                                                                              "needs": needs}))
    fleet.await_node("host-1", lambda node: node.lastAppliedDrain == "drain-2")
    assert bench.card["events"] == ONE_INSTALL and not fleet.nodes["host-2"].desiredDPUs


@pytest.mark.slow
def test_a_setting_that_the_card_refuses_fails_the_install_until_an_operator_retries(bare_fleet):
    bench = Bench(bare_fleet, "2s")
    bench.start(spec=settings("NO_SUCH_SETTING=1"), host="host-1")
    node = bench.await_failure()
    assert "nvconfig or files could not be applied" in node.reason and bench.card.count("push") == 3
    bare_fleet.annotate("host-1", retry="by the tenant")
    bare_fleet.await_node("host-1", lambda now: now.lastAppliedDrain != node.lastAppliedDrain)
    assert bench.card.count("push") == 3
    bench.await_failure()
    bare_fleet.ctl("retry", "host-1")
    wait_for(lambda: bench.card.count("push") == 4, "another try")


@pytest.mark.sampled
@pytest.mark.parametrize("traits, key, message", [({"mode": "nic"}, "PrivilegeMode", "is in NIC mode"),
                                                  ({}, None, "does not show the host's privilege")])
def test_a_card_that_cannot_restrict_its_host_is_found_before_the_drain(bare_fleet, traits, key, message):
    bench = Bench(bare_fleet, **traits)
    bench.bmc.privilege_key = key
    bench.start(spec=ZERO_TRUST, host="host-1")
    bare_fleet.await_condition(*DPU, "Error", containing=message)
    assert (bare_fleet.drains("host-1"), bench.bmc.changes) == (0, [])


def test_zero_trust_is_refused_without_a_bmc(fleet, make_host, install):
    fleet.api.apply(image(fleet), flavor(**ZERO_TRUST), dpu_set())
    fleet.await_condition(*SET, "Ready", "False", "needs the card's BMC")
    assert "needs the card's BMC" in install(make_host(cards=[{}]), spec=ZERO_TRUST, status=1)
