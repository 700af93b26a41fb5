# SPDX-License-Identifier: Apache-2.0
"""What is committed is in effect, and what is rolled back is out of effect."""
import subprocess

import pytest

from lab.container import await_rollback, start_alone, start_node
from lab.objects import machine_config, motd, policy, pool, rule
from lab.support import BUILD, wait_for

CA = "/usr/local/share/ca-certificates/own.crt"
SLEEP = "ExecStart=sleep infinity"
SYSCTL = "/etc/sysctl.d/50-test.conf"


def fails_with(path):
    return {"timeout": "5s", "commands": [["test", "!", "-e", path]]}


def test_the_trust_store_follows_a_ca_through_reboots_and_their_rollbacks(host):
    host.write("/usr/sbin/update-ca-certificates", "")
    tools = [f'--tool=update-ca-certificates=cd "$REFIT_ROOT"; cat .{CA} >trusted || true', "--reboot",
             '--tool=check=! grep -q bad "$REFIT_ROOT/etc/motd"', f"--reboot-command={host.reboot_command}"]
    checked = policy(health={"timeout": "0", "commands": [["check"]]})
    trusting = machine_config(files={CA: "one", "/etc/motd": "a"})
    assert host.plan(trusting)["action"] == "drain, run update-ca-certificates, reboot"
    host.apply(*tools, trusting)
    assert (host.read("/trusted"), host.reboots()) == ("one", 1)
    host.apply(*tools, checked, motd("bad"), status=1)
    assert (host.read("/trusted"), host.reboots()) == ("one", 3)
    host.apply(*tools, policy(disruption={"files": [rule(CA, "Reboot")]}), motd("b"))
    assert (host.read("/trusted"), host.reboots()) == ("", 4)


@pytest.mark.parametrize("path, command", [("/etc/ld.so.conf.d/a.conf", "ldconfig"),
                                           ("/etc/udev/hwdb.d/a.hwdb", "systemd-hwdb update")])
def test_what_no_boot_rebuilds_is_rebuilt_before_the_reboot(host, path, command):
    host.write("/usr/sbin/" + command.split()[0], "")
    assert host.plan(machine_config(files={path: ""}))["action"] == f"drain, run {command}, reboot"


def test_k3s_and_rke2_restart_for_a_new_ca_if_they_run(bare_fleet):
    host = start_alone(bare_fleet)
    host.write("/usr/sbin/update-ca-certificates", "#!/bin/sh\n", 0o755)
    running = ["k3s", "k3s-edge", "rke2-agent"]
    for name in [*running, "rke2-server"]:
        host.add_service(name, SLEEP, enable=name in running)

    def pids():
        return set(host.shell("systemctl show -p MainPID --value " + " ".join(running)).split())
    before = pids()
    assert "Applied." in host.apply(machine_config(files={CA: "one"}))
    assert not pids() & before and host.states(*running, "rke2-server") == ["active"] * 3 + ["inactive"]


def test_a_restart_that_the_boot_does_not_perform_still_happens(bare_fleet):
    host = start_alone(bare_fleet)
    host.add_service("load", "Type=oneshot\nExecStart=cp /etc/rules /loaded", enable=False)
    host.add_service("daemon", "ExecStartPre=sh -c 'echo >>/starts'\n" + SLEEP)
    rules = policy(disruption={"files": [rule("/etc/rules", "Restart load.service", "Restart daemon.service")]})
    host.apply(rules, machine_config(files={"/etc/rules": "new", "/etc/motd": "new"}), options="--reboot")
    wait_for(lambda: host.journal()["current"].get("id"), "the commit")
    assert (host.read("/loaded"), host.read("/starts"), host.boots) == ("new", "\n\n", 2)


@pytest.mark.slow
def test_a_rollback_leaves_running_what_ran_and_stopped_what_was_stopped(bare_fleet):
    host = start_alone(bare_fleet)
    for name in ("idle", "helper", "by-hand"):
        host.add_service(name, SLEEP, enable=False)
    host.add_service("rival", SLEEP)
    host.add_service("load", "Type=oneshot\nExecStart=cp /etc/motd /loaded", enable=False)
    new = {"name": "new.service", "contents": f"[Unit]\nWants=helper.service\nConflicts=rival.service\n"
                                              f"[Service]\n{SLEEP}\n"}
    rules = {"files": [rule("/etc/bad", "Restart idle.service"), rule("/etc/motd", "Restart load.service")],
             "units": [rule("new.service", "Restart new.service")]}
    someone = {"afterApply": [{"name": "someone", "command": ["systemctl", "start", "by-hand"]}]}
    output = host.apply(policy(disruption=rules, health={**fails_with("/etc/bad"), "timeout": "3s"}, hooks=someone),
                        machine_config(files={"/etc/bad": "", "/etc/motd": "new"}, units=[new]))
    assert "The update was rolled back" in output
    assert host.states("new", "helper", "idle", "rival", "by-hand") == ["inactive"] * 3 + ["active"] * 2
    assert host.read("/loaded") == host.read("/etc/motd") != "new"


@pytest.mark.slow
def test_a_unit_that_leaves_the_config_is_stopped_and_comes_back_with_a_rollback(bare_fleet):
    host = start_alone(bare_fleet)
    rules = {"units": [rule("app.service", "Restart app.service")], "files": [rule("/etc/bad", "None")]}
    checked = policy(disruption=rules, health=fails_with("/etc/bad") | {"timeout": "3s"})
    host.apply(checked, machine_config(units=[{"name": "app.service", "contents": f"[Service]\n{SLEEP}\n"}]))
    assert "rolled back" in host.apply(checked, machine_config(files={"/etc/bad": ""}))
    assert host.states("app") == ["active"]
    assert "action: stop app.service, daemon-reload" in host.apply(checked, machine_config())
    assert host.states("app") == ["inactive"] and not host.journal()["failure"]


def test_an_action_that_fails_in_a_rollback_is_reported(host):
    host.write("/usr/sbin/update-ca-certificates", "")
    update = f'--tool=update-ca-certificates=test -e "$REFIT_ROOT{CA}" || {{ echo store is locked; false; }}'
    output = host.apply(update, f'--tool=check=test ! -e "$REFIT_ROOT{CA}"', machine_config(files={CA: "one"}),
                        policy(health={"timeout": "0", "commands": [["check"]]}), status=1).stderr
    assert "after the rollback, update-ca-certificates exited with status 1" in output and "store is locked" in output
    assert "not back to health" in output and "after the rollback, update-ca" in host.ctl("history").stdout


def sysctls(host, *names):
    return [" ".join(host.shell(f"sysctl -n net.ipv4.{name}").split()) for name in names]


def test_exactly_the_sysctls_that_change_are_set_as_systemd_would(bare_fleet):
    host = start_alone(bare_fleet, sysctls=True)
    host.write("/usr/lib/sysctl.d/10-vendor.conf", "net.ipv4.tcp_retries2 = 9\nnet.ipv4.tcp_retries1 = 4\n")
    host.write("/usr/lib/sysctl.d/90-late.conf", "net.ipv4.tcp_syn_retries = 4\n")
    host.write("/run/sysctl.d/95-hidden.conf", "net.ipv4.ip_default_ttl = 11\n")
    host.shell("ln -s /dev/null /etc/sysctl.d/95-hidden.conf; ip link add a.1 type veth peer name b; "
               "/lib/systemd/systemd-sysctl; sysctl -w net.ipv4.tcp_retries2=7")
    text = """; a comment
        net.ipv4.ip_default_ttl=0x63
        net.ipv4.tcp_syn_retries = 3
        net/ipv4/tcp_retries1 = 5
        net.ipv4.conf.b.arp_announce = 1
        net.ipv4.conf.*.arp_announce = 2
        -net.ipv4.conf.lo.arp_announce
        net.ipv4.conf.a/1.arp_ignore = 1
        net.ipv4.ip_local_port_range = 20000   30000
        net.ipv4.ip_local_reserved_ports = 82,80,81
        -net.ipv4.no_such_key = 1
        -net.ipv4.tcp_fin_timeout = nonsense
    """
    assert "action: set sysctls" in host.apply(machine_config(files={SYSCTL: text})) and host.journal()["current"]
    names = ["ip_default_ttl", "tcp_syn_retries", "tcp_retries1", "conf.a/1.arp_ignore", "ip_local_port_range",
             *(f"conf.{interface}.arp_announce" for interface in ("b", "a/1", "lo"))]
    expected = ["99", "4", "5", "1", "20000 30000", "1", "2", "0"]
    assert sysctls(host, *names, "tcp_retries2") == [*expected, "7"]
    host.shell("/lib/systemd/systemd-sysctl")
    assert sysctls(host, *names) == expected
    assert "action: none" in host.apply(machine_config(files={SYSCTL: text + "# more\n"}))


def test_a_sysctl_that_does_not_take_effect_fails_and_live_values_come_back(bare_fleet):
    host = start_alone(bare_fleet, sysctls=True)
    host.shell("sysctl -w net.ipv4.ip_default_ttl=70 net.ipv4.ip_forward=0 net.ipv4.conf.eth0.forwarding=1")
    names = ["ip_default_ttl", "ip_forward", "conf.eth0.forwarding", "conf.all.accept_redirects"]
    before = sysctls(host, *names)
    # In this container, all that is outside net is read-only.
    for line, complaint in (("net.ipv4.no_such_key = 1", "the kernel has no sysctl net.ipv4.no_such_key"),
                            ("kernel.domainname = example", "cannot set the sysctl kernel.domainname"),
                            ("net.ipv4.tcp_fin_timeout = nonsense", "cannot set the sysctl net.ipv4.tcp_fin_timeout"),
                            ("net.ipv4.tcp_fin_timeout = 30 # seconds", "a comment after a value is not allowed")):
        text = f"net.ipv4.ip_default_ttl = 99\nnet.ipv4.ip_forward = 1\n{line}\n"
        output = host.apply(machine_config(files={SYSCTL: text}))
        assert "NotInEffect" in output and complaint in output and "not back to health" not in output
        assert sysctls(host, *names) == before and host.read(SYSCTL) is None


@pytest.mark.slow
def test_a_sysctl_that_cuts_the_api_server_off_is_taken_back_on_every_try(fleet):
    host = start_node(fleet, sysctls=True)
    good = fleet.roll(pool(), policy(health={"timeout": "3s"}), machine_config())
    fleet.render(machine_config(files={SYSCTL: "net.ipv4.ip_local_reserved_ports = 1024-65535\n"}))
    assert await_rollback(fleet).reason.startswith("ApiLost") and sysctls(host, "ip_local_reserved_ports") == [""]
    fleet.ctl("retry", "worker")
    wait_for(lambda: len(host.journal()["history"]) == 3, "a second try")
    assert host.journal()["current"]["config"] == good and sysctls(host, "ip_local_reserved_ports") == [""]


@pytest.mark.slow
def test_an_inhibitor_makes_the_reboot_a_visible_wait(fleet):
    host = start_node(fleet)
    host.shell("systemd-run -u backup systemd-inhibit --what=shutdown --who=backup --why=copying sleep infinity")
    wait_for(lambda: "backup" in host.shell("systemd-inhibit --list"), "the lock")
    target = fleet.render(pool(), motd("new"))
    node = fleet.await_node("host-1", lambda node: "waiting" in node.json("progress") or host.boots > 1)
    assert node.json("progress").get("waiting") == 'RebootInhibited: "backup" blocks shutdowns (copying)'
    assert "RebootInhibited" in fleet.ctl("why", "host-1") and host.boots == 1
    host.shell("systemctl stop backup")
    fleet.await_target(target)
    assert host.boots == 2


def test_a_host_without_logind_still_reboots(bare_fleet):
    host = start_alone(bare_fleet)
    host.shell("systemctl mask --now systemd-logind")
    host.apply(motd("new"), options="--reboot")
    wait_for(lambda: host.journal()["current"].get("id"), "the commit")
    assert host.boots == 2


def test_a_worker_fails_a_job_that_it_does_not_know(host):
    request = f'{{"job": "novel", "host": {{"root": "{host.root}"}}}}'
    assert "knows no job" in subprocess.run([BUILD / "refit-agent", "--worker"], input=request, text=True,
                                            capture_output=True).stdout
