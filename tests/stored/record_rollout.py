# SPDX-License-Identifier: Apache-2.0
"""A host and its cluster in the middle of a rollout."""
from lab.cards import await_cards, image
from lab.objects import dpu_set, flavor, motd, policy, pool

from .archive import pack

MORE = {"units": [{"name": "app.service", "enabled": True, "contents": "[Install]\nWantedBy=multi-user.target\n"}],
        "users": [{"name": "ops", "groups": ["adm"], "sshAuthorizedKeys": ["ssh-ed25519 AAAA"]}]}


def rollout(fleet, output):
    fleet.start_coordinator()
    host = fleet.add_host("host-1", cards=[{}])
    fleet.roll(pool(), policy(nodeMetadata={"labels": {"tier": "gpu"}}), motd("one", **MORE),
               image(fleet, size=16), flavor(), dpu_set())
    await_cards(fleet)

    host.agent.stop()
    host.reboot_command = "true"
    host.start_agent(fleet.plane.node_kubeconfig(host.name))
    fleet.render(motd("two", **MORE))
    fleet.await_node(host.name, lambda node: node.json("progress").get("phase") == "Rebooting")
    fleet.ctl("export", output / "export.jsonl")
    pack(host, output / "host.tar.gz", "etc", "home", "var")
