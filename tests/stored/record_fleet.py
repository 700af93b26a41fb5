# SPDX-License-Identifier: Apache-2.0
"""A cluster with a HostConfig, a held rollback, requests under way and a kernel that was installed before its drain."""
import json

from lab.control_plane import GRANT_KINDS
from lab.host import rebooting
from lab.objects import WORKER, host_config, host_secret, pool, quiet_policy
from lab.requests import await_stage, maintenance
from lab.rpms import TOOL_OPTIONS, DnfHost, build_kernel
from lab.support import wait_for

from .archive import pack

WORKERS = "resting", "rebooting", "asked", "lent", "draining"
OLD_KERNEL, NEW_KERNEL = "5.1-1.noarch", "5.3-1.noarch"


def config(text):
    return host_config({"path": "/etc/app/text", "text": text},
                       {"path": "/etc/app/node", "template": "${node.name} in ${node.labels[rack]}"},
                       {"path": "/etc/app/token", "secret": {"name": "app", "key": "token"}},
                       {"path": "/etc/motd", "state": "absent"})


def start_agent(host, kubeconfig):
    host.start_agent(kubeconfig, *([*TOOL_OPTIONS, rebooting(host)[1]] if host.name == "kernel" else []))


def hold_a_rollback(fleet):
    """The workers end on the text "two", and on the Secret's second value."""
    def roll(*manifests):
        fleet.await_target(target := fleet.render(*manifests), WORKERS)
        return target
    roll(pool(maxUnavailable=4), quiet_policy("/etc/app", "/etc/motd"), host_secret(token="made up 1"), config("one"))
    roll(host_secret(token="made up 2"))
    fleet.hosts["resting"].write("/etc/app/text", "theirs")
    good = roll(config("two"))
    roll(config("bad"))
    fleet.ctl("rollback", "worker")
    fleet.await_target(good, WORKERS)


def install_a_kernel_early(fleet):
    def prepare(host):
        for release in OLD_KERNEL, NEW_KERNEL:
            build_kernel(host.directory, "kernel-core", release[:3], release)
        host.write("/boot/grub2/grubenv", "")
        host.write("/proc/sys/kernel/osrelease", OLD_KERNEL)
        dnf = DnfHost(host, fleet.files, host.directory)
        dnf.install("kernel-core-5.1")
        dnf.publish("kernel-core-5.3")
    host = fleet.add_host("kernel", prepare=prepare, labels={WORKER: None, "node-role.kubernetes.io/kernel": ""})
    host.agent.stop()
    start_agent(host, fleet.plane.node_kubeconfig(host.name))
    fleet.add_pod("job-1", host.name, owner=None)
    own_configs = {"matchLabels": {"machineconfiguration.openshift.io/role": "kernel"}}
    fleet.render(pool("kernel", machineConfigSelector=own_configs),
                 host_config(name="70-kernel", role="kernel", kernel={"package": "kernel-core-5.3-1"}), pool="kernel")
    fleet.await_node(host.name, lambda node: node.blockedBy.startswith("DrainBlocked"))
    assert host.path(f"/boot/vmlinuz-{NEW_KERNEL}").exists()


def begin_requests(fleet):
    fleet.add_pod("job-2", "draining", owner=None)
    for name, stage in ("lent", "Ready"), ("draining", "Draining"):
        fleet.api.create(maintenance(name, drainSpec={}))
        await_stage(fleet, name, stage)

    host = fleet.hosts["rebooting"]
    host.agent.stop()
    host.reboot_command = "true"
    host.start_agent(fleet.plane.node_kubeconfig(host.name))
    fleet.ctl("pause", "asked")
    fleet.ctl("reboot", "rebooting", "asked")
    fleet.await_node(host.name, lambda node: node.json("progress").get("phase") == "Rebooting")
    wait_for(lambda: host.journal()["transaction"]["phase"] == "Rebooting", "the reboot")


def busy_fleet(fleet, output):
    fleet.start_coordinator()
    for name in WORKERS:
        fleet.add_host(name, labels={"rack": "r1"})
    hold_a_rollback(fleet)
    install_a_kernel_early(fleet)
    begin_requests(fleet)
    fleet.await_quiet()

    fleet.ctl("export", output / "fleet.jsonl")
    # An export leaves the nodes' rights out, but a cluster that is upgraded in place has them.
    grants = [{**item, "kind": kind, "metadata": {key: value for key, value in item["metadata"].items()
                                                  if key in ("name", "namespace", "labels", "annotations")}}
              for kind, _ in GRANT_KINDS for item in fleet.api.list(kind)
              if "refit.dev/grant" in item["metadata"].get("labels", {})]
    (output / "fleet-grants.jsonl").write_text("".join(json.dumps(item) + "\n" for item in grants))
    for host in fleet.hosts.values():
        pack(host, output / f"fleet-{host.name}.tar.gz")
