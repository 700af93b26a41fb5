# SPDX-License-Identifier: Apache-2.0
"""Flavors and DPUSets as DPF takes them, and cards that someone else changes."""
import contextlib
import json
import zlib

import pytest

from lab.cards import await_cards, image, pushes
from lab.objects import dpu_set, flavor, policy
from lab.support import TOP, wait_for

DPF = "provisioning.dpu.nvidia.com/"
SET, DPU = ("DPUSet", "cards"), ("DPU", "host-1-mthost1x0")
NO_EFFECT = {"noEffect": True}


def nvconfig(*parameters, **entry):
    return {"nvconfig": [{"parameters": list(parameters), **entry}]}


def current(host, *keys):
    return [host.cards[0]["current"][key] for key in keys]


def phase(fleet):
    return (fleet.api.get(*DPU) or {}).get("status", {}).get("phase")


def await_ready(fleet):
    fleet.await_quiet()
    fleet.await_condition(*SET, "Ready")


@pytest.mark.sampled
@pytest.mark.parametrize("traits, resets", [({}, 1), ({"unlocks_late": True}, 2)])
def test_one_setting_unlocks_another(make_host, install, traits, resets):
    host = make_host(cards=[traits])
    install(host, *host.vendor_tools(), spec=nvconfig("MAX_ACC_OUT_READ=44", "ADVANCED_PCI_SETTINGS=1"))
    assert current(host, "MAX_ACC_OUT_READ") == ["44"] and host.cards[0].count("firmware reset") == resets


def test_a_range_sets_each_index_and_a_port_may_be_in_capitals(make_host, install):
    host = make_host(cards=[{}])
    install(host, *host.vendor_tools(), spec=nvconfig("ESWITCH_HAIRPIN_DESCRIPTORS[1..3]=7", device="P0", force=False))
    assert current(host, *(f"ESWITCH_HAIRPIN_DESCRIPTORS[{index}]" for index in range(5))) == list("07770")


@pytest.mark.parametrize("spec, message", [
    (nvconfig("MAX_ACC_OUT_READ=44", "NUM_OF_VFS=8"), "doesn't support MAX_ACC_OUT_READ"),
    (nvconfig("A[3..1]=1"), "range"), (nvconfig("A="), "is not NAME=VALUE"), (nvconfig("--force=1"), "NAME=VALUE"),
    ({"configFiles": [{"path": "/a", "type": "agent-applied", "contentFrom": {"configMapKeyRef": {"name": "a"}}}]},
     "only the type cloud-init"),
    ({**nvconfig("INTERNAL_CPU_OFFLOAD_ENGINE=1"), "dpuMode": "dpu"}, "another mode than dpuMode"),
    ({"nvconfig": [{"parameters": ["NUM_OF_VFS=8"]}, {"device": "p1", "parameters": ["NUM_OF_VFS=4"]}]},
     "both ports share NUM_OF_VFS"),
    ({"packages": [{"name": "vim"}]}, "spec.packages is not honoured"),
    ({"hostNetworkInterfaceConfigs": [{"portNumber": 0, "mtu": 9000}]}, "hostNetworkInterfaceConfigs is not honoured"),
])
def test_what_cannot_be_honoured_is_refused_before_the_card_is_touched(make_host, install, spec, message):
    host = make_host(cards=[{}])
    assert message in install(host, *host.vendor_tools(), spec=spec, status=1) and host.cards[0]["events"] == []


@pytest.mark.parametrize("mode, device, expected", [("dpu", "*", ["0", "0", "20", "20"]),
                                                    ("dpu", "p1", ["0", "0", "0", "20"]),
                                                    ("nic", "*", ["20", "20", "20", "20"])])
def test_a_setting_of_one_function_goes_to_the_arms_ports(make_host, install, mode, device, expected):
    host = make_host(cards=[{"mode": mode}])
    install(host, *host.vendor_tools(), spec=nvconfig("PF_TOTAL_SF=20", device=device))
    assert current(host, *(f"PF_TOTAL_SF of {side} {port}" for side in ("host", "arm") for port in "01")) == expected


def test_only_a_change_to_the_arms_own_settings_needs_an_install(make_host, install):
    host = make_host(cards=[{}])
    install(host, *host.vendor_tools(), spec=nvconfig("PF_TOTAL_SF=20"))
    # An earlier release's record does not say which settings came with the install.
    journal = host.journal()
    del journal["cards"][host.cards[0]["serial"]]["settings"]
    del journal["crc32"]
    rest = json.dumps(journal)[1:]
    host.write("/var/lib/refit/journal.json", f'{{"crc32":"{zlib.crc32(rest.encode()):08x}",{rest}', 0o600)
    install(host, *host.vendor_tools(), spec=nvconfig("PF_TOTAL_SF=20", "NUM_OF_VFS=8"))
    assert pushes(host) == [1]
    install(host, *host.vendor_tools(), spec=nvconfig("PF_TOTAL_SF=30", "NUM_OF_VFS=8"))
    assert pushes(host) == [2] and current(host, "PF_TOTAL_SF of arm 1", "NUM_OF_VFS") == ["30", "8"]


@contextlib.contextmanager
def dpf_definitions(fleet):
    """Refit's CRDs, with the defaults and patterns that DPF's have."""
    root = "/spec/versions/0/schema/openAPIV3Schema/properties"
    effect = "spec/properties/dpuTemplate/properties/spec/properties/nodeEffect"
    changes = {"dpuflavors": {"spec/properties/configFiles/items/properties/type/default": "cloud-init",
                              "spec/properties/nvconfig/items/properties/device/default": "*",
                              "spec/properties/dpuMode/default": "dpu"},
               "dpusets": {f"{effect}/properties/{name}": {"type": "boolean", "default": False}
                           for name in ("applyOnLabelChange", "force")},
               "dpudevices": {"spec/properties/bmcPort/default": 443,
                              "spec/properties/numberOfPFs": {"type": "integer", "default": 1},
                              "status/properties/psid": {"type": "string", "pattern": "^MT_?[A-Z0-9]+$"}}}
    try:
        for name, values in changes.items():
            patch = [{"op": "add", "path": f"{root}/{path}", "value": value} for path, value in values.items()]
            fleet.plane.kubectl("patch", "crd", f"{name}.{DPF[:-1]}", "--type=json", "-p", json.dumps(patch))
        yield
    finally:
        for name in changes:
            fleet.plane.kubectl("replace", "-f", f"{TOP}/deploy/chart/crds/{name}.yaml")


@pytest.mark.slow
def test_dpfs_defaults_cause_no_install_and_its_patterns_take_an_oem_card(fleet):
    host = fleet.add_host("host-1", cards=[{}], tools=True)
    spec = {"configFiles": [{"path": "/etc/motd", "raw": "hello"}], **nvconfig("NUM_OF_VFS=8")}
    fleet.api.apply(image(fleet), flavor(**spec), dpu_set())
    await_cards(fleet)
    with dpf_definitions(fleet):
        wait_for(lambda: fleet.api.get("DPUFlavor", "flavor")["spec"].get("dpuMode"), "the defaults")
        other = fleet.add_host("host-2", cards=[{"psid": "ORC0000000012"}], tools=True)
        fleet.api.apply(flavor("again", **spec), dpu_set(flavor="again"))
        await_cards(fleet)
        await_ready(fleet)
        device = fleet.api.get("DPUDevice", "mthost2x0")
    assert (pushes(host, other), fleet.drains("host-1")) == ([1, 1], 1)
    assert device["metadata"]["labels"][DPF + "dpudevice-psid"] == "ORC0000000012"
    assert device["status"]["dpuType"] == "BlueField3"


def test_the_annotation_forces_a_power_cycle_and_with_it_a_drain(fleet):
    host = fleet.add_host("host-1", cards=[{}], tools=True)
    cards = dpu_set(effect=NO_EFFECT)
    cards["spec"]["dpuTemplate"]["annotations"] = {DPF + "host-power-cycle-required": "True"}
    fleet.api.apply(image(fleet), flavor(), cards)
    await_cards(fleet)
    assert (host.cards[0]["events"], fleet.drains("host-1")) == (["push", "install", "power reset"], 1)


@pytest.mark.sampled
@pytest.mark.parametrize("traits, foretold, drains", [({}, False, 0), ({"resets": ["warm"]}, True, 1),
                                                      ({"loads_at": "warm"}, False, 1)])
def test_no_effect_holds_unless_the_host_must_reboot(fleet, traits, foretold, drains):
    host = fleet.add_host("host-1", cards=[traits], tools=True)
    manifests = image(fleet), flavor(**nvconfig("NUM_OF_VFS=8")), dpu_set(effect=NO_EFFECT)
    fleet.await_node("host-1", lambda node: node.inventory)
    node, = json.loads(fleet.ctl("plan", "--cluster", "--json", host.save(*manifests)))["nodes"]
    fleet.api.apply(*manifests)
    wait_for(lambda: current(host, "NUM_OF_VFS") == ["8"], "the setting")
    await_ready(fleet)
    assert (node["drain"], fleet.drains("host-1"), host.reboots(), pushes(host)) == (foretold, drains, drains, [1])
    assert ("DrainNeeded" in [each["type"] for each in fleet.api.get(*SET)["status"]["conditions"]]) == foretold


def test_a_change_of_mode_is_foretold_as_a_drain(fleet):
    host = fleet.add_host("host-1", cards=[{}], tools=True)
    fleet.await_node("host-1", lambda node: node.inventory)
    manifests = host.save(image(fleet), flavor(dpuMode="nic"), dpu_set(effect=NO_EFFECT))
    assert json.loads(fleet.ctl("plan", "--cluster", "--json", manifests))["nodes"][0]["drain"]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["setting", "firmware"])
def test_what_someone_changes_on_a_card_is_drift_and_is_repaired_if_asked(fleet, change):
    host = fleet.add_host("host-1", cards=[{}], tools=True)
    card = host.cards[0]
    fleet.api.apply(image(fleet, nic_firmware="32.50.0"), flavor(**nvconfig("NUM_OF_VFS=8")), dpu_set())
    await_cards(fleet)
    card.set(**{"next": {**card["next"], "NUM_OF_VFS": "2"}} if change == "setting" else {"stored": "32.1.0"})
    card.reset("firmware")
    host.agent.restart()
    fleet.await_node("host-1", lambda node: node.reason.startswith("Drift") and "card MTHOST1X0" in node.reason)
    wait_for(lambda: phase(fleet) == "Error", "the DPU's phase")
    assert fleet.drains("host-1") == 1

    fleet.api.apply(policy(drift="Repair"))
    host.agent.restart()
    wait_for(lambda: (current(host, "NUM_OF_VFS"), card["running"]) == (["8"], "32.50.0"), "the repair")
    await_cards(fleet)
    assert (pushes(host), fleet.drains("host-1")) == ([1 + (change == "firmware")], 2)


def test_a_missing_card_is_not_ready_and_costs_no_install_when_it_is_back(fleet):
    host = fleet.add_host("host-1", cards=[{}, {}])
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    await_cards(fleet)
    host.cards[0].unplug()
    host.agent.restart()
    fleet.await_condition(*DPU, "Error", containing="CardMissing")
    fleet.await_condition(*SET, "Ready", "False", "CardMissing")
    assert "CardMissing" in fleet.ctl("why", "host-1")
    status = fleet.ctl("status", "--all")
    assert "Updated" not in status and "1/2 cards" in status and status.count("1/2") == 2
    host.cards[0].plug()
    host.agent.restart()
    wait_for(lambda: phase(fleet) == "Ready", "the DPU's phase")
    await_ready(fleet)
    assert pushes(host) == [1, 1]


def test_a_card_that_was_swapped_away_and_back_is_installed_again(fleet):
    first, second = (fleet.add_host(name, cards=[{"serial": serial}]) for name, serial in (("host-1", "A1"),
                                                                                           ("host-2", "B2")))
    fleet.api.apply(image(fleet), flavor(), dpu_set(budget=2))
    await_cards(fleet)
    for expected, serials in ((2, ("B2", "A1")), (3, ("A1", "B2"))):
        for host in first, second:
            host.agent.stop()
        for host, serial in zip((first, second), serials):
            host.cards[0].plug(serial=serial)
            host.agent.start()
        wait_for(lambda: pushes(first, second) == [expected] * 2, "the installs")
        await_ready(fleet)


def test_a_card_that_was_moved_to_another_host_and_back_is_installed_again(fleet):
    first = fleet.add_host("host-1", cards=[{"serial": "A1"}])
    second = fleet.add_host("host-2", cards=[{"serial": "A1", "present": False}])
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    await_cards(fleet, hosts=[first])
    for source, destination, expected in ((first, second, [1, 1]), (second, first, [2, 1])):
        source.cards[0].unplug()
        source.agent.restart()
        fleet.await_node(source.name, lambda node: not node.json("inventory")["dpus"])
        destination.cards[0].plug()
        destination.agent.restart()
        wait_for(lambda: pushes(first, second) == expected, "the install")
        await_cards(fleet, hosts=[destination])
        await_ready(fleet)


@pytest.mark.sampled
@pytest.mark.parametrize("strategy", ["RollingUpdate", "OnDelete"])
def test_deleting_a_dpu_installs_its_card_again_and_a_rename_does_not(fleet, strategy):
    host = fleet.add_host("host-1", cards=[{}, {}])
    fleet.api.apply(image(fleet), flavor(), dpu_set(strategy=strategy))
    await_cards(fleet)
    await_ready(fleet)
    fleet.api.delete(*DPU)
    wait_for(lambda: pushes(host) == [2, 1] and phase(fleet) == "Ready", "the install")

    fleet.api.apply(image(fleet, name="renamed"), dpu_set(image="renamed"))
    wait_for(lambda: [each["spec"]["bfb"] for each in fleet.api.list("DPU")] == ["renamed"] * 2, "the new DPUs")
    await_ready(fleet)
    fleet.api.delete(*SET)
    wait_for(lambda: not fleet.api.get(*SET), "the set to go")
    fleet.api.apply(dpu_set(image="renamed"))
    wait_for(lambda: phase(fleet) == "Ready", "the DPU")
    await_ready(fleet)
    assert (pushes(host), fleet.drains("host-1")) == ([2, 1], 2)


@pytest.mark.sampled
@pytest.mark.parametrize("has_system", [True, False])
def test_an_earlier_releases_pin_is_completed_and_nothing_is_installed_for_it(fleet, has_system):
    def pin():
        return json.loads(fleet.api.get("BFB", "image")["metadata"]["annotations"]["refit.dev/pinned"])
    host = fleet.add_host("host-1", cards=[{}])
    fleet.api.apply(image(fleet, os=has_system), flavor(), dpu_set())
    await_cards(fleet)
    complete = pin()
    earlier = {"for": complete["for"], "facts": {k: v for k, v in complete["facts"].items() if k != "firmwareOnly"}}
    fleet.api.patch("BFB", "image", {"metadata": {"annotations": {"refit.dev/pinned": json.dumps(earlier)}}})
    wait_for(lambda: pin() == complete, "the image to be read again")
    await_ready(fleet)
    assert complete["facts"].get("firmwareOnly", False) != has_system
    assert (pushes(host), fleet.drains("host-1")) == ([1], 1)


def test_an_agent_of_the_first_release_waits_for_a_flavor_that_it_would_refuse(fleet):
    host = fleet.add_host("host-1", cards=[{}], tools=True)
    node = fleet.await_node("host-1", lambda node: node.inventory and node.json("progress").get("protocol"))
    host.agent.stop()
    fleet.annotate("host-1", progress=json.dumps({**node.json("progress"), "protocol": None}))
    fleet.api.apply(image(fleet), flavor(**nvconfig("ESWITCH_HAIRPIN_DESCRIPTORS[0..1]=7")), dpu_set())
    fleet.await_condition(*SET, "Blocked", containing="AgentTooOld")
    assert not fleet.nodes["host-1"].desiredDPUs
    host.agent.start()
    await_cards(fleet)
