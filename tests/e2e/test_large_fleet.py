# SPDX-License-Identifier: Apache-2.0
"""The short cuts by which refitctl reads and changes a large fleet give the same answers as the long way."""
import json

import pytest

from lab import objects
from lab.cards import image
from lab.objects import UPSTREAM, dpu_set, flavor, manifest
from lab.support import in_parallel, wait_for


def add_node(fleet, name, serials=(), target=None):
    notes = {"inventory": {"dpus": [{"serial": serial, "model": "BlueField-3", "updatable": True,
                                     "pciAddress": f"0000:{index:02x}:00.0"} for index, serial in enumerate(serials)]}}
    if target:
        notes |= {"desiredDPUs": dict.fromkeys(serials, target),
                  "currentDPUs": dict.fromkeys(serials, {"target": target})}
    node = objects.node(name, {"rack": "1"})
    node["metadata"]["annotations"] = {
        UPSTREAM + "currentConfig": "old", UPSTREAM + "desiredConfig": "old", UPSTREAM + "state": "Done",
        **{f"refit.dev/{key}": json.dumps(value, separators=",:") for key, value in notes.items()}}
    fleet.api.create(node)


def flashes(fleet, *manifests):
    (path := fleet.directory / "edit.json").write_text("\n".join(map(json.dumps, manifests)))
    return [serial for node in json.loads(fleet.ctl("plan", "--cluster", "--json", path))["nodes"]
            for serial in node["flashes"]]


def test_a_plan_and_cards_go_by_the_metadata_of_the_cards_objects(fleet):
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    target = "refit-targets/" + wait_for(
        lambda: fleet.api.get("DPUSet", "cards")["metadata"].get("annotations", {}).get("refit.dev/target"))
    add_node(fleet, "n0", ["MT0A", "MT0B"], target)
    wait_for(lambda: fleet.api.get("DPUSet", "cards")["status"].get("dpuStatistics") == {"Ready": 2}, "the DPUs")
    newer, picky = image(fleet, "4.9.1"), dpu_set(dpuDeviceSelector={"matchLabels": {"picked": "yes"}})
    assert flashes(fleet, newer) == ["MT0A", "MT0B"]
    assert flashes(fleet, newer, dpu_set(strategy="OnDelete")) == flashes(fleet, newer, picky) == []
    fleet.api.patch("DPUDevice", "mt0b", {"metadata": {"labels": {"picked": "yes"}}}, "default")
    wait_for(lambda: flashes(fleet, newer, picky) == ["MT0B"], "the label")

    assert fleet.ctl("cards", "n0") == fleet.ctl("cards")
    add_node(fleet, "n1", ["MT0A"])
    wait_for(lambda: "another node reports the same serial" in fleet.ctl("cards", "n0"), "the duplicate")


@pytest.mark.parametrize("nodes", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_a_plan_flashes_no_card_that_dpf_has_installed(bare_fleet, nodes):
    def add_dpu(place):
        node, serial = place
        name = fleet.api.create(manifest("DPU", f"{node}-{serial.lower()}", {
            "dpuNodeName": node, "dpuDeviceName": serial.lower(), "serialNumber": serial, "dpuFlavor": "flavor",
            "bfb": "other" if serial == "MT0X0" else "image"}))["metadata"]["name"]
        fleet.api.patch("DPU", name, {"status": {"phase": "Ready"}}, subresource="status")
    fleet, cards = bare_fleet, {f"n{node}": [f"MT{node}X{card}" for card in range(30)] for node in range(nodes)}
    for name, serials in cards.items():
        add_node(fleet, name, serials)
    in_parallel(add_dpu, [(name, serial) for name, serials in cards.items() for serial in serials])
    wait_for(lambda: flashes(fleet, image(fleet), flavor(), dpu_set()) == ["MT0X0"], "the plan", 10, 0.2)


def test_reboots_of_many_nodes_are_requested_together_and_reported_in_order(bare_fleet):
    names = [f"n{number:02}" for number in range(40)]
    in_parallel(lambda name: add_node(bare_fleet, name), names)
    for options, outcome in ([], "Requested"), ([], "AlreadyRequested"), (["--cancel"], "Cancelled"):
        results = json.loads(bare_fleet.ctl("reboot", "--json", "-l", "rack=1", *options))
        assert [(each["name"], each["outcome"]) for each in results] == [(name, outcome) for name in names]
        assert sum("refit.dev/reboot" in node["metadata"]["annotations"]
                   for node in bare_fleet.api.list("Node")) == (0 if options else 40)
