# SPDX-License-Identifier: Apache-2.0
"""After an update, a host is as well as it was before. A check that cannot run does not pass."""
import shlex
import signal
from datetime import datetime, timezone

import pytest

from lab.cards import await_cards, image, pushes
from lab.container import await_rollback, start_alone, start_node
from lab.host import BOOT_ID
from lab.objects import dpu_set, file, flavor, machine_config, motd, policy, pool, quiet_policy, ready, rule
from lab.relay import Proxy, Relay
from lab.support import wait_for

SLEEP = "ExecStart=sleep infinity"


def await_end(host, updates):
    return wait_for(lambda: len(history := host.journal().get("history", [])) == updates and history[-1],
                    "the update's end")


def test_a_service_that_the_update_does_not_name_must_survive_the_reboot(bare_fleet):
    host = start_alone(bare_fleet)
    host.write("/etc/default/app", "TIME=infinity\n")
    host.add_service("app", "EnvironmentFile=/etc/default/app\nExecStart=sleep $TIME")
    broken = machine_config(files={"/etc/default/app": "TIME=never\n"})
    host.apply(broken, options="--reboot")
    assert "app.service is failed" in await_end(host, 1).get("error", {}).get("message", "")
    assert (host.states("app"), host.boots) == (["active"], 3)
    host.apply(broken, policy(health={"ignore": ["ap*.service"]}), options="--reboot")
    assert "error" not in await_end(host, 2)


def test_a_service_may_exit_be_skipped_be_taken_away_or_have_failed_before(bare_fleet):
    host = start_alone(bare_fleet)
    host.add_service("ends", "ExecStart=sh -c 'test -e /etc/new || exec sleep infinity'")
    host.add_service("skipped", f"{SLEEP}\n[Unit]\nConditionPathExists=!/etc/new")
    host.add_service("disabled", SLEEP)
    host.add_service("failing", "ExecStart=false")
    host.shell("systemd-run -u by-hand sleep infinity")
    host.apply(policy(health={"timeout": "20s"}),
               machine_config(files={"/etc/new": ""}, units=[{"name": "disabled.service", "enabled": False}]),
               options="--reboot")
    assert "error" not in await_end(host, 1) and host.boots == 2


ENABLED = "[Install]\nWantedBy=multi-user.target\n"


def reboot_into(host, config, timeout="8s"):
    """The message that the update fails with, or an empty one."""
    updates = len(host.journal().get("history", []))
    host.apply(policy(health={"timeout": timeout}), config, options="--reboot")
    message = await_end(host, updates + 1).get("error", {}).get("message", "")
    host.await_boot()
    assert "after the rollback" not in message
    return message


@pytest.mark.slow
def test_a_static_service_of_the_boot_must_survive_it(bare_fleet):
    host = start_alone(bare_fleet)
    assert host.shell("systemctl is-enabled dbus") == "static"
    assert reboot_into(host, machine_config(files={"/etc/dbus-1/system-local.conf": "<busconfig><oops\n"}))
    assert host.states("dbus") == ["active"]


@pytest.mark.slow
def test_a_mount_must_come_back_unless_it_leaves_the_fstab(bare_fleet):
    host = start_alone(bare_fleet)
    host.write("/etc/fstab", "tmpfs /data tmpfs nofail 0 0\n")
    host.shell("systemctl daemon-reload; systemctl start data.mount")
    typo = machine_config(files={"/etc/fstab": "tmpfs /data tmpfs nofail,sise=1M 0 0\n"})
    assert "data.mount is failed" in reboot_into(host, typo)
    assert reboot_into(host, machine_config(files={"/etc/fstab": "# none\n"})) == ""


@pytest.mark.slow
def test_a_one_shot_service_must_succeed_again(bare_fleet):
    host = start_alone(bare_fleet)
    host.add_service("once", "Type=oneshot\nExecStart=test ! -e /etc/bad")
    assert "once.service is failed" in reboot_into(host, machine_config(files={"/etc/bad": ""}))
    assert reboot_into(host, motd("new")) == ""


@pytest.mark.slow
def test_a_newly_enabled_unit_must_start_unless_it_never_did_or_is_skipped(bare_fleet):
    host = start_alone(bare_fleet)
    host.add_service("bad", "Type=oneshot\nExecStart=false", enable=False)

    def config(name, head):
        return {"name": name, "enabled": True, "contents": f"[Unit]\n{head}\n[Service]\n{SLEEP}\n{ENABLED}"}
    for name in ("new", "skipped"):
        host.write(f"/usr/lib/systemd/system/{name}.service", f"[Service]\n{SLEEP}\n")
    blocked = config("new.service", "Requires=bad.service\nAfter=bad.service")
    assert "new.service is inactive" in reboot_into(host, machine_config(units=[blocked]))
    host.write("/etc/systemd/system/new.service", blocked["contents"] + "# by hand\n")
    host.shell("systemctl enable new")
    skipped = config("skipped.service", "ConditionPathExists=/no")
    assert reboot_into(host, machine_config(units=[blocked, skipped])) == ""


@pytest.mark.slow
def test_a_service_that_has_crashed_must_stay_up_for_longer(bare_fleet):
    host = start_alone(bare_fleet)
    script = "test -e /etc/bad || exec sleep infinity; test -e /run/ran && sleep 3; touch /run/ran; false"
    host.add_service("app", f"ExecStart=sh -c '{script}'\nRestart=always\n[Unit]\nStartLimitIntervalSec=0")
    restarting = policy(health={"timeout": "10s"}, disruption={"files": [rule("/etc/bad", "Restart app.service")]})
    output = host.apply(restarting, machine_config(files={"/etc/bad": ""}))
    assert "app.service is" in output and "The update was rolled back" in output


@pytest.mark.slow
def test_a_config_that_keeps_the_agent_from_starting_is_rolled_back(fleet):
    host = start_node(fleet)
    host.write("/etc/systemd/system/refit-agent.service.d/a.conf", "[Service]\nExecStartPre=test ! -e /etc/bad\n")
    fleet.render(pool(), policy(health={"timeout": "6s"}), machine_config(files={"/etc/bad": ""}))
    assert "refit-agent.service" in await_end(host, 1).get("error", {}).get("message", "")
    assert await_rollback(fleet).reason.startswith("Unhealthy: refit-agent.service")


def test_no_update_begins_while_systemd_cannot_be_asked(bare_fleet):
    host = start_alone(bare_fleet)
    host.shell("mv /run/systemd/private /run/systemd/elsewhere")
    assert "cannot reach systemd" in host.apply(quiet_policy(health={"units": ["kubelet.service"]}), motd("new"))
    assert host.read("/etc/motd") != "new"


def test_a_health_command_needs_its_program_on_the_host_or_in_the_update(bare_fleet):
    host = start_alone(bare_fleet)
    checked = quiet_policy(health={"timeout": "0", "commands": [["probe"]]})
    assert "the host has no program probe" in host.apply(checked, motd("new"))
    for command, outcome in (("false", "The update was rolled back"), ("true", "Applied.")):
        program = file("/usr/local/bin/probe", f"#!/bin/sh\n{command}\n", mode=0o755)
        assert outcome in host.apply(checked, machine_config(files=[program]))


def test_a_failing_command_fails_even_if_the_caller_ignores_sigchld(host):
    output = host.apply('--tool=check=! grep -q bad "$REFIT_ROOT/etc/motd"', motd("bad"),
                        quiet_policy(health={"timeout": "0", "commands": [["check"]]}), status=1,
                        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)).stderr
    assert "Unhealthy" in output


def test_what_the_first_try_has_left_broken_counts_against_the_next(host):
    check = '--tool=check=cd "$REFIT_ROOT"; ! grep -q bad etc/motd || touch wedged; test ! -e wedged'
    checked = quiet_policy(health={"timeout": "0", "commands": [["check"]]})
    for text in ("bad", "bad", "other"):
        assert "Unhealthy" in host.apply(check, checked, motd(text), status=1).stderr
    host.path("/wedged").unlink()
    host.apply(check, checked, motd("other"))


def add_function(host, address, vendor, device):
    for name, value in {"vendor": vendor, "device": device, "class": "0x030200", "config": ""}.items():
        host.write(f"/sys/bus/pci/devices/{address}/{name}", value + "\n")


@pytest.mark.parametrize("change, ignore, survives", [
    ("rm -rf 0000:18:00.0", [], False), ("rm -rf 0000:18:00.0", ["10de:*"], True),
    ("mv 0000:18:00.0 0000:19:00.0", [], True), ("rm -rf 0000:17:00.1", [], True)])
def test_physical_pci_functions_must_be_as_many_after_the_reboot(host, change, ignore, survives):
    for address in ("0000:17:00.0", "0000:18:00.0", "0000:17:00.1"):
        add_function(host, address, "0x10de", "0x2330")
    host.path("/sys/bus/pci/devices/0000:17:00.1/physfn").symlink_to("../0000:17:00.0")
    reboot = f'--reboot-command=cd "$REFIT_ROOT/sys/bus/pci/devices"; {change}; {host.reboot_command}'
    output = host.apply("--reboot", reboot, policy(health={"timeout": "0", **({"ignore": ignore} if ignore else {})}),
                        motd("new"), status=0 if survives else 1).stderr
    assert survives or "10de:2330: the host had 2, and has 1" in output


def report(fleet, host, is_ready=True, **resources):
    """As the host's kubelet would."""
    allocatable = {name.replace("_", "/").replace("nvidia", "nvidia.com"): count for name, count in resources.items()}
    fleet.api.patch("Node", host.name, {"status": {**ready(is_ready), "allocatable": allocatable,
                                                   "nodeInfo": {"bootID": host.read(BOOT_ID).strip()}}},
                    subresource="status")


@pytest.mark.sampled
@pytest.mark.parametrize("after, ignore, complaint", [
    (None, None, "the kubelet has not reported since the reboot"),
    ({"is_ready": False}, None, "the Node is not Ready"),
    ({"nvidia_gpu": "0"}, None, "the Node no longer offers nvidia.com/gpu"),
    ({"nvidia_gpu": "0"}, ["nvidia.com/g*"], None),
    ({"nvidia_gpu": "0", "nvidia_mig": "7"}, None, None)])
def test_the_node_must_be_ready_in_the_new_boot_and_offer_its_resources(fleet, after, ignore, complaint):
    host = fleet.add_host("host-1")
    report(fleet, host, nvidia_gpu="8", nvidia_shared="1", nvidia_spare="0")
    health = {"timeout": "4s" if complaint else "1m", **({"ignore": ignore} if ignore else {})}
    target = fleet.render(pool(), policy(health=health), motd("new"))
    wait_for(host.reboots, "the reboot")
    wait_for(lambda: host.read(BOOT_ID).strip() in host.reboot_log.read_text(), "the new boot id")
    if after:
        report(fleet, host, **after)
    assert await_end(host, 1).get("error", {}).get("message") == complaint
    if not complaint:
        fleet.await_target(target)


@pytest.mark.slow
def test_the_node_is_judged_by_a_report_from_after_the_kubelets_restart(fleet):
    host = start_node(fleet)

    def now():
        return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def post(time):
        condition = {"type": "Ready", "status": "True", "lastHeartbeatTime": time}
        fleet.api.patch("Node", host.name, {"status": {"conditions": [condition]}}, subresource="status")

    def renew():
        fleet.api.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": {"renewTime": now()},
                         "metadata": {"name": host.name, "namespace": "kube-node-lease"}})

    def update(number, kubelet):
        fleet.render(motd(str(number)))
        wait_for(lambda: kubelet() or len(host.journal()["history"]) > number, "the update's end", interval=0.5)
        return host.journal()["history"][-1].get("error", {}).get("message", "")

    fleet.roll(pool(), machine_config(), policy(
        health={"timeout": "6s"}, disruption={"files": [rule("/etc/motd", "Restart kubelet.service")]}))
    post("2020-01-01T00:00:00Z")
    assert update(1, renew) == ""
    assert update(2, lambda: post(now())) == ""
    assert "the kubelet has not reported since" in update(3, lambda: None)


@pytest.fixture
def relayed(fleet):
    """Starts a host whose way to the API server the test can cut."""
    relay = Relay(fleet.plane.address, fleet.plane.port)
    fleet.closers.append(relay.stop)

    def start(*options, **traits):
        host = fleet.add_host("host-1", **traits)
        host.agent.stop()
        path = fleet.directory / "relayed"
        path.write_text(fleet.plane.node_kubeconfig("host-1").read_text().replace(f":{fleet.plane.port}",
                                                                                  f":{relay.port}"))
        connections = len(relay.connections)
        host.start_agent(path, *options)
        wait_for(lambda: len(relay.connections) > connections, "the agent")
        return host, relay
    return start


def test_no_update_begins_until_the_api_server_answers_a_new_connection(fleet, relayed):
    host, relay = relayed()
    relay.refusing = True
    target = fleet.render(pool(), motd("new"))
    node = fleet.await_node("host-1", lambda node: node.reason or host.reboots())
    assert node.reason.startswith("ApiUnreachable") and (host.read("/etc/motd"), host.reboots()) == ("stock\n", 0)
    relay.refusing = False
    fleet.await_target(target)


@pytest.mark.sampled
@pytest.mark.parametrize("way_out", ["network", "rollback"])
def test_an_api_server_that_is_out_of_reach_after_a_flash_is_a_wait(fleet, relayed, way_out):
    host, relay = relayed(cards=[{"hold": True}])
    fleet.render(pool(), quiet_policy(health={"timeout": "0"}), motd("new"), image(fleet), flavor(), dpu_set())
    wait_for(lambda: pushes(host) == [1], "the push")
    relay.refusing = True
    host.cards[0].set(hold=False)
    node = fleet.await_node("host-1", lambda node: "waiting" in node.json("progress") or node.state == "Done")
    assert node.json("progress").get("waiting", "").startswith("WaitingForApi") and node.slot
    assert host.read("/etc/motd") == "new" and "WaitingForApi" in fleet.ctl("why", "host-1")
    if way_out == "network":
        relay.refusing = False
        await_cards(fleet)
        assert (host.read("/etc/motd"), pushes(host)) == ("new", [1])
    else:
        wait_for(lambda: "Took back" in host.ctl("rollback", status=None).stdout, "the lock")
        assert host.read("/etc/motd") == "stock\n"


@pytest.mark.slow
def test_a_reboot_with_no_look_for_pods_says_so(fleet, relayed):
    host, relay = relayed(cards=[{"hold": True}])
    fleet.render(pool(), motd("new"), image(fleet), flavor(), dpu_set())
    wait_for(lambda: pushes(host) == [1], "the push")
    relay.refusing = True
    host.cards[0].set(hold=False)
    wait_for(lambda: "no look for pods" in host.agent.output(), "the warning")
    wait_for(host.reboots, "the reboot")


@pytest.mark.slow
def test_the_check_after_a_reboot_goes_through_the_agents_proxy(fleet):
    host = start_node(fleet)
    proxy = Proxy(fleet.plane.address, fleet.plane.port)
    fleet.closers.append(proxy.stop)
    dropin = "/etc/systemd/system/refit-agent.service.d/proxy.conf"
    host.write(dropin, f"[Service]\nEnvironment=https_proxy=http://{fleet.plane.address}:{proxy.port}\n")
    host.shell(f"sed -i {shlex.quote(f's/:{fleet.plane.port}/:1/')} /etc/kubernetes/kubelet.conf; "
               "systemctl daemon-reload; systemctl restart refit-agent")
    checked = policy(health={"timeout": "6s"}, disruption={"files": [rule("/etc/motd", "Reboot")]})
    fleet.render(pool(), checked, motd("new"))
    assert "error" not in await_end(host, 1) and host.boots == 2

    fleet.render(machine_config(files={"/etc/motd": "new", dropin: "[Service]\n"}))
    assert await_end(host, 2).get("error", {}).get("code") == "ApiLost"


def test_refitctl_ends_each_sentence_once_and_names_a_wait_once(bare_fleet):
    host = start_alone(bare_fleet)
    check = ["sh", "-c", "! grep -q bad /etc/motd || { echo Is it there?; false; }"]
    output = host.apply(quiet_policy(health={"timeout": "0", "commands": [check]}), motd("bad"))
    assert "Is it there? The update was rolled back." in output
    output = host.apply(motd("new"))
    assert output.count("RebootRequired") == 1 and output.endswith("Applied. A reboot is due.")
