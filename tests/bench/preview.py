# SPDX-License-Identifier: Apache-2.0
"""refitctl plan --cluster on a large fleet with cards, beside kubectl get nodes."""
import json
import os

from lab.cards import image
from lab.objects import dpu_set, flavor, motd, policy, pool
from lab.support import in_parallel, wait_for

from .figures import against, spread, timed
from .growth import add_node, await_idle

RUNS = 3
NODES_WITH_PODS = 500


def add_nodes_with_cards(fleet, numbers):
    """Returns once the coordinator has made the DPUs and DPUDevices of all their cards."""
    fleet.api.apply(image(fleet), flavor(), dpu_set(budget="10%"), policy(maxUnavailable="10%"))
    target = "refit-targets/" + wait_for(
        lambda: fleet.api.get("DPUSet", "cards")["metadata"].get("annotations", {}).get("refit.dev/target"))
    in_parallel(lambda number: add_node(fleet, number, target, pods=number < NODES_WITH_PODS), numbers)
    wait_for(lambda: fleet.api.get("DPUSet", "cards")["status"].get("dpuStatistics") == {"Ready": 2 * numbers.stop},
             "the cards", 3600, 2)
    await_idle(fleet.coordinators[-1])


def time_plan(fleet, name, *manifests):
    (path := fleet.directory / "edit.json").write_text("\n".join(map(json.dumps, manifests)))
    ours, theirs = zip(*((timed(fleet.ctl, "plan", "--cluster", "--diff", path),
                          timed(fleet.plane.kubectl, "get", "nodes")) for _ in range(RUNS)))
    return name, spread(ours), against(ours, "kubectl get nodes", theirs), \
        fleet.ctl("plan", "--cluster", path).split("\n\n")[-1].strip()


def time_edits(fleet, size):
    by_model = dpu_set(dpuDeviceSelector={"matchLabels": {"refit.dev/model": "BlueField-3"}})
    yield time_plan(fleet, f"{size} Nodes, {2 * size} cards: a file changes", pool(maxUnavailable="10%"), motd("plan"))
    yield time_plan(fleet, "  the image changes", image(fleet, "4.9.1"))
    yield time_plan(fleet, "  the DPUSet becomes OnDelete", dpu_set(strategy="OnDelete"))
    yield time_plan(fleet, "  it selects devices, and the image changes", by_model, image(fleet, "4.9.1"))
    yield time_plan(fleet, "  a second DPUSet is new", dpu_set("second"))


def preview(fleet):
    size = int(os.environ.get("NODES", 5000))
    fleet.watch.stop()
    fleet.start_coordinator()
    add_nodes_with_cards(fleet, range(size))
    yield from time_edits(fleet, size)

    fleet.api.apply(image(fleet, "4.9.1"))
    fleet.await_condition("DPUSet", "cards", "Ready", "False")
    await_idle(fleet.coordinators[-1])
    yield time_plan(fleet, "  the DPUSet is in a rollout", dpu_set(budget="20%"))

    fleet.coordinators[-1].stop()
    fleet.start_coordinator("--dpu-install-interface=redfish", "--listen=127.0.0.1:8377",
                            f"--image-cache={fleet.directory}/cache")
    wait_for(lambda: fleet.api.get("DPU", "n0000-mt0000x0")["status"]["dpuInstallInterface"] == "redfish",
             "the new way to install", 3600, 2)
    await_idle(fleet.coordinators[-1])
    yield time_plan(fleet, "  installs go through BMCs", dpu_set(budget="20%"))
