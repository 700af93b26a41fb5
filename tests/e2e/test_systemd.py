# SPDX-License-Identifier: Apache-2.0
"""Hosts with systemd as PID 1, which really reboot."""
import json
import subprocess

import pytest

from lab.bluefield.image import write_bfb
from lab.container import Container, await_rollback, start_node
from lab.debs import publish_packages, use_repository
from lab.objects import (bfb, disruption_budget, dpu_set, flavor, machine_config, manifest, motd,
                         policy, pool, quiet_policy, rule)
from lab.support import run, wait_for

WEB = {"app": "web"}
INSTALL = "[Install]\nWantedBy=multi-user.target\n"


def dropin(unit, text):
    return {"name": unit, "dropins": [{"name": "10-test.conf", "contents": f"[Service]\n{text}\n"}]}


def test_a_config_and_a_dpuset_roll_across_three_hosts(fleet):
    hosts = [start_node(fleet, f"host-{number}", cards=[{}, {}]) for number in (1, 2, 3)]
    for host in hosts:
        fleet.add_pod(f"web-{host.name}", host.name, WEB)
    url = fleet.files.url(write_bfb(fleet.files.directory / "a.bfb").name)
    unit = {"name": "hello.service", "enabled": True, "contents": "[Service]\nExecStart=sleep infinity\n" + INSTALL}
    manifests = [pool(), policy(disruption={"files": [rule("/etc/motd", "None")]}),
                 machine_config(units=[unit], files={"/etc/hello.conf": ""}), bfb(url), flavor(), dpu_set()]
    target = fleet.render(disruption_budget("web", WEB, 2), *manifests)

    for done, waiting in zip(hosts, hosts[1:]):
        fleet.await_node(waiting.name, lambda node: "disruption budget web" in node.blockedBy, 120)
        assert waiting.boots == 1 and len(fleet.pods()) == 2
        fleet.add_pod(f"web-again-{done.name}", done.name, WEB)
    fleet.await_target(target, timeout=120)

    def disruption():
        return [(fleet.drains(host.name), host.boots, [card.count("push") for card in host.cards]) for host in hosts]
    assert disruption() == [(1, 2, [1, 1])] * 3 and fleet.most_out() == 1
    assert all(host.shell("systemctl is-active hello") == "active" for host in hosts)

    manifests.append(machine_config("60-motd", {"/etc/motd": "quiet"}))
    fleet.roll(*manifests)
    fleet.await_quiet()
    events = len(fleet.history)
    fleet.api.apply(*manifests)
    fleet.await_quiet()
    assert len(fleet.history) == events and disruption() == [(1, 2, [1, 1])] * 3
    assert all(host.read("/etc/motd") == "quiet" for host in hosts)


@pytest.mark.slow
def test_the_unit_notifies_logs_with_fields_restarts_services_and_outlives_its_own_restart(fleet):
    host = start_node(fleet, cards=[{"push_rate": 1 << 20, "hold": True}])
    assert host.shell("systemctl show -p Type -p WatchdogUSec --value refit-agent").split() == ["notify", "1min"]
    pid = host.shell("systemctl show -p MainPID --value kubelet")
    target = fleet.roll(pool(), policy(disruption={"units": [rule("kubelet.service", "Restart kubelet.service")]}),
                        machine_config(units=[dropin("kubelet.service", "Environment=A=1")]))
    new_pid = host.shell("systemctl show -p MainPID --value kubelet")
    assert new_pid != pid and "A=1" in host.shell(f"cat /proc/{new_pid}/environ")
    assert host.shell("systemctl show -p StatusText --value refit-agent") == f"Done {target}"
    assert any(entry.get("REFIT_TARGET") == target and entry.get("REFIT_PHASE") == "Applying"
               and entry["_SYSTEMD_UNIT"].startswith("refit-worker-") for entry in host.log_entries())
    assert (host.boots, fleet.drains("host-1")) == (1, 0)

    fleet.api.apply(bfb(fleet.files.url(write_bfb(fleet.files.directory / "a.bfb", size=2 << 20).name)), flavor(),
                    dpu_set())
    wait_for(lambda: host.cards[0].count("push"), "the push")
    host.shell("timeout 20 systemctl restart refit-recover refit-agent")
    host.cards[0].set(hold=False)
    fleet.await_condition("DPUSet", "cards", "Ready")
    assert host.cards[0].count("push") == 1 and any("REFIT_DPU" in entry for entry in host.log_entries())


def test_a_worker_gets_the_agents_environment_and_other_users_do_not(fleet):
    host = start_node(fleet)
    host.shell("umask 077; echo PASSWORD=hunter2 >/etc/private; umask 022; cd /etc/systemd/system; "
               "mkdir refit-agent.service.d; printf '[Service]\\nEnvironmentFile=/etc/private' "
               ">refit-agent.service.d/a.conf; systemctl daemon-reload; systemctl restart refit-agent")
    look = ["sh", "-c", "echo $PASSWORD >/seen; cat /run/systemd/transient/refit-worker-* >/public"]
    fleet.roll(pool(), quiet_policy(hooks={"afterApply": [{"name": "look", "command": look}]}), motd("new"))
    assert host.read("/seen") == "hunter2\n"
    assert "ExecStart" in host.read("/public") and "hunter2" not in host.read("/public")


@pytest.mark.slow
def test_a_config_that_breaks_the_kubelet_is_rolled_back_with_or_without_a_reboot(fleet):
    host = start_node(fleet)
    good = fleet.roll(pool(), policy(health={"timeout": "6s"}), machine_config())
    restart = {"units": [rule("kubelet.service", "Drain", "Restart kubelet.service")]}
    for disruption, boots in (({}, 3), (restart, 3)):
        fleet.render(policy(health={"timeout": "6s"}, disruption=disruption),
                     machine_config("60-bad", units=[dropin("kubelet.service", "ExecStart=\nExecStart=/bin/false")]))
        node = await_rollback(fleet)
        assert node.state == "Degraded" and node.reason.startswith("Unhealthy: kubelet.service")
        assert (node.unschedulable, node.currentConfig, host.boots) == (False, good, boots)
        assert host.shell("systemctl is-active kubelet") == "active"
        fleet.api.delete("MachineConfig", "60-bad")
        fleet.await_target(good)
        fleet.await_condition("MachineConfigPool", "worker", "Updated")


def test_a_config_that_cuts_the_network_after_the_reboot_is_rolled_back_unaided(fleet):
    host = start_node(fleet)
    good = fleet.roll(pool(), policy(health={"timeout": "6s"}), machine_config())
    cut = "[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nExecStart=ip link set eth0 down\n" + INSTALL
    fleet.render(machine_config("60-bad", units=[{"name": "cut.service", "enabled": True, "contents": cut}]))
    node = await_rollback(fleet)
    assert node.state == "Degraded" and node.reason.startswith("ApiLost") and not node.unschedulable and host.boots == 3
    fleet.api.delete("MachineConfig", "60-bad")
    fleet.await_target(good)
    fleet.await_condition("MachineConfigPool", "worker", "Updated")


@pytest.mark.slow
def test_without_an_agent_the_boot_units_verify_and_a_host_that_keeps_crashing_goes_back(bare_fleet):
    host = Container(bare_fleet, "alone", with_agent=False)
    host.await_boot()

    def apply(text, *manifests):
        (host.root / "root/m.json").write_text("\n".join(map(json.dumps,
                                                             [machine_config(files={"/etc/x": text}), *manifests])))
        return host.shell("refitctl apply /root/m.json")
    assert "reboot is due" in apply("withdrawn") and "reboot is due" in apply("one") and host.boots == 1
    host.shell("systemctl reboot", check=False)
    wait_for(lambda: host.journal()["current"].get("id"), "the commit")
    host.await_boot(2)

    apply("two", policy(health={"commands": [["grep", "-q", "one", "/etc/x"]]}))
    for boot in (3, 4, 5):
        host.cut_power()
        wait_for(lambda: host.boots >= boot and (host.journal()["transaction"].get("unplannedBoots", 0) >= boot - 3 and
                                                 host.journal()["transaction"]["phase"] == "Verifying"
                                                 or host.read("/etc/x") == "one"), "the boot")
    wait_for(lambda: host.journal()["transaction"]["phase"] == "None", "the rollback")
    assert host.read("/etc/x") == "one" and "restarted by itself" in host.journal()["failure"]["error"]["message"]


def test_keys_work_with_the_stock_sshd(fleet, tmp_path):
    host = start_node(fleet)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")

    def login():
        return subprocess.run(["ssh", "-F", "none", "-i", tmp_path / "key", "-o", "BatchMode=yes", "-o",
                               "StrictHostKeyChecking=no",
                               "-o", "UserKnownHostsFile=/dev/null", f"core@{host.address}", "id -Gn"],
                              capture_output=True, text=True).stdout
    user = {"name": "core", "groups": ["adm"], "sshAuthorizedKeys": [(tmp_path / "key.pub").read_text()]}
    fleet.roll(pool(), machine_config(users=[user]))
    assert login() == "core adm\n" and host.boots == 1
    host.shell("pwck -qr && grpck -r")
    fleet.roll(machine_config())
    assert login() == ""


def test_apt_downloads_before_the_drain_removes_what_came_along_and_undoes_a_bad_package(fleet, tmp_path):
    host = start_node(fleet)
    fleet.api.create(manifest("Node", "spare"))
    publish_packages(fleet.files, tmp_path / "packages", tool=("Depends: helper\n", "true"), helper=("", "true"),
                     broken=("", "false"))
    use_repository(host, fleet.files)

    def installed():
        return host.shell("dpkg-query -W -f '${Package} ${db:Status-Status}\n' tool helper broken | grep -w installed",
                          False)
    fleet.add_pod("bare", "host-1", owner=None)
    target = fleet.render(pool(), machine_config(extensions=["tool"]))
    fleet.await_node("host-1", lambda node: node.blockedBy)
    requests = len(fleet.files.requests)
    assert installed() == ""
    fleet.api.delete("Pod", "bare")
    fleet.await_target(target, ["host-1"])
    assert installed() == "helper installed\ntool installed" and len(fleet.files.requests) == requests

    fleet.render(machine_config(extensions=["broken"]))
    assert await_rollback(fleet).reason.startswith("CommandFailed")
    assert installed() == "helper installed\ntool installed" and host.shell("dpkg --audit") == ""
    fleet.await_target(fleet.render(machine_config()), ["host-1"])
    assert installed() == ""


@pytest.mark.slow
def test_an_extension_that_is_gone_from_its_repository_or_needed_by_others_can_leave(fleet, tmp_path):
    host = start_node(fleet)
    packages = {"tool": ("Depends: helper\n", "true"), "helper": ("", "true"), "theirs": ("Depends: helper\n", "true")}
    publish_packages(fleet.files, tmp_path / "packages", **packages)
    use_repository(host, fleet.files)
    fleet.await_target(fleet.render(pool(), machine_config(extensions=["tool"])), ["host-1"])
    host.shell("apt-get -qy install theirs && apt-get clean")
    (fleet.files.directory / "tool.deb").unlink()
    fleet.await_target(fleet.render(machine_config()), ["host-1"])
    assert host.shell("dpkg-query -W -f '${Package} ' helper theirs") == "helper theirs"
    assert "install ok" not in host.shell("dpkg --status tool", False)
    assert "The package helper stays" in host.shell("refitctl history")


@pytest.mark.slow
def test_a_unit_that_an_extension_brings_is_enabled_in_the_same_update(fleet, tmp_path):
    host = start_node(fleet)
    unit = r"[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    publish_packages(fleet.files, tmp_path / "packages",
                     tool=("", f"printf '{unit}' >/lib/systemd/system/tool.service"))
    host.shell(f"rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap; "
               f"echo 'deb [trusted=yes] {fleet.files.url('')} ./' >/etc/apt/sources.list")
    config = machine_config(extensions=["tool"], units=[{"name": "tool.service", "enabled": True}])
    fleet.await_target(fleet.render(pool(), config), ["host-1"])
    assert host.shell("systemctl is-enabled tool") == "enabled" and host.states("tool") == ["active"]
    assert "drift" not in host.shell("refitctl doctor", check=False)
