# SPDX-License-Identifier: Apache-2.0
"""Cards at rest, with all that a flavor and a set can ask for."""
from lab.cards import await_cards, image
from lab.objects import dpu_set, flavor
from lab.redfish import Bench

from .archive import pack

FLAVOR = {"dpuMode": "dpu", "bfcfgParameters": ["A=1"], "configFiles": [{"path": "/etc/motd", "raw": "hello"}],
          "grub": {"kernelParameters": ["iommu=pt"]}, "sysctl": {"parameters": ["a.b=1"]},
          "ovs": {"rawConfigScript": "true"},
          "nvconfig": [{"device": "*", "parameters": ["NUM_OF_VFS=8", "PF_TOTAL_SF=20"]}]}
IMAGE = {"size": 16, "nic_firmware": "32.50.0", "firmware": {"BMC_FW": "25.1-3", "CEC_FW": "00.02.0199"}}
# What the release has left on the card, as far as its host and its BMC can tell.
CARD = {"os": "4.9.0", "os_name": "bf-bundle-4.9.0", "running": "32.50.0", "settings": {"NUM_OF_VFS": "8"}}


def rshim(fleet, output):
    fleet.start_coordinator()
    fleet.add_host("host-1", cards=[{}], tools=True)
    cards = dpu_set()
    cards["spec"]["dpuTemplate"]["annotations"] = {"provisioning.dpu.nvidia.com/host-power-cycle-required": "true"}
    fleet.api.apply(image(fleet, **IMAGE), flavor(**FLAVOR), cards)
    save(fleet, "rshim", output)


def redfish(fleet, output):
    Bench(fleet).start(spec=FLAVOR, **IMAGE)
    save(fleet, "redfish", output)


def save(fleet, interface, output):
    await_cards(fleet)
    fleet.await_condition("DPU", "host-1-mthost1x0", "Ready")
    fleet.await_condition("DPUSet", "cards", "Ready")
    fleet.ctl("export", output / f"cards-{interface}.jsonl")
    pack(fleet.hosts["host-1"], output / f"cards-{interface}.tar.gz", "var")
