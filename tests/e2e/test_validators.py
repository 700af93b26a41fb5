# SPDX-License-Identifier: Apache-2.0
"""A file that its own program rejects is refused before the drain."""
import pytest

from lab.container import start_alone
from lab.objects import file, machine_config, policy, pool, quiet_policy, rule

AGENT_CONF = "/etc/refit/agent.conf"
SSHD, DROPINS = "/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d/"


def accepted(output):
    assert "ValidationFailed" in output or "Applied." in output, output
    return "Applied." in output


@pytest.mark.slow
def test_sshd_judges_the_planned_files_alone_and_together(bare_fleet):
    host = start_alone(bare_fleet)
    stock = host.read(SSHD)

    def apply(files):
        return accepted(host.apply(quiet_policy(), machine_config(files=files)))
    assert not apply({SSHD: "PermitRootLogn no\n" + stock}) and host.read(SSHD) == stock
    assert not apply({DROPINS + "a.conf": "Port many\n"})
    assert not apply({DROPINS + "a.conf": "Subsystem sftp internal-sftp\n"})
    assert not apply({DROPINS + "a.conf": "HostKey /etc/ssh/absent\n"})
    assert apply({DROPINS + "a.conf": "HostKey /etc/ssh/own_key\n", "/etc/ssh/own_key": ""})

    for include in ("/etc/ssh/more/a.conf", "/etc/ssh/more/*.conf"):
        including = {DROPINS + "a.conf": f"Include {include}\n"}
        assert not apply({**including, "/etc/ssh/more/a.conf": "Typo yes\n"})
    assert apply({**including, "/etc/ssh/more/a.conf": "MaxSessions 3\n"})

    nested = {DROPINS + "a.conf": "Include none.conf outer.conf\n", "/etc/ssh/outer.conf": "Include /etc/site/s*\n"}
    assert apply({**nested, "/etc/site/ssh": "MaxSessions 3\n"})
    assert not apply({**nested, "/etc/site/ssh": "MaxSesions 3\n"})
    assert apply({**nested, "/etc/site/ssh": "MaxSessions 4\n", "/etc/site/other": "Typo yes\n"})

    host.write(DROPINS + "0-by-hand.conf", "Typo yes\n")
    assert not apply({DROPINS + "z.conf": "Mistake yes\n"})
    assert apply({DROPINS + "z.conf": "MaxAuthTries 3\n"})
    assert apply({DROPINS + "0-by-hand.conf": "# still\nTypo yes\n"})
    host.write(DROPINS + "1-by-hand.conf", "Another typo\n")
    assert apply({DROPINS + "0-by-hand.conf": "", SSHD: stock + "MaxAuthTries 3\n"})
    assert apply({}) and host.read(DROPINS + "0-by-hand.conf") == "Typo yes\n"


@pytest.mark.slow
def test_units_and_fstab_are_checked_but_what_the_update_brings_is_not_missed(bare_fleet):
    host = start_alone(bare_fleet)
    rules = {"files": [rule("/", "None")], "units": [rule("a.service", "None"), rule("b.service", "None"),
                                                     rule("kubelet.service", "None")]}

    def apply(text=None, files=(), units=(), **spec):
        own = [{"name": "a.service", "contents": f"[Service]\n{text}\n"}] if text else []
        return accepted(host.apply(policy(disruption=rules, **spec), machine_config(files=files, units=[*own, *units])))
    assert not apply("ExecStart=true\nRestrat=always")
    assert not apply("ExecStart=/usr/local/bin/app")
    assert not apply(units=[{"name": "kubelet.service", "dropins": [{"name": "a.conf",
                                                                     "contents": "[Service]\nRestart=alwys\n"}]}])
    assert apply("ExecStart=/usr/local/bin/app\nKillMode=none\n[Unit]\nRequires=b.service",
                 [file("/usr/local/bin/app", "#!/bin/sh\n", mode=0o755)],
                 [{"name": "b.service", "contents": "[Service]\nExecStart=app\n"}])
    assert apply("ExecStart=true\nFromTheFuture=yes", health={"ignore": ["a.service"]})

    assert not apply(files={"/etc/fstab": "two words\n"})
    assert not apply(files={"/etc/fstab": "UUID=1234 /data ext4 defaults 0 2\n"})
    assert apply(files={"/etc/fstab": "UUID=1234 /data ext4 nofail 0 2\ntmpfs /new tmpfs defaults 0 0\n"})


SERVICE = "[Service]\nExecStart=/bin/true\n"
SOCKET = "[Socket]\nListenStream=/run/zz\n"


@pytest.mark.parametrize("valid, files", [
    (True, {"zz.socket": SOCKET, "zz.service": SERVICE}),
    (True, {"zz.socket": SOCKET + "Accept=yes\n", "zz@.service": SERVICE}),
    (True, {"zz.socket": SOCKET + "Service=yy@a.service\n", "yy@.service": SERVICE}),
    (True, {"zz.timer": "[Timer]\nOnBootSec=1\n", "zz.path": "[Path]\nPathExists=/x\n", "zz.service": SERVICE}),
    (False, {"zz.socket": SOCKET, "yy.service": SERVICE}),
    (False, {"legacy-app.service": SERVICE + "ExecStrat=/bin/true\n"}),
    (False, {"zz.service": SERVICE + "Restart=this is obsolete\n"}),
    (False, {"zz.service": "[Service]\nExecStart=/opt/deprecated/app\n"}),
    (True, {"zz.service": SERVICE + "KillMode=none\nMemoryLimit=1G\nPIDFile=/var/run/a\nStandardOutput=syslog\n"
                                    "User=nobody\n"}),
    (False, {"service.d/a.conf": "[Service]\nUsr=x\n"}),
    (True, {"service.d/a.conf": "[Service]\nRestart=always\n", "socket.d/a.conf": "[Socket]\nBacklog=9\n"}),
    (False, {"user-.slice.d/a.conf": "[Slice]\nTasksMax=many\n"}),
    (True, {"user-.slice.d/a.conf": "[Slice]\nTasksMax=9\n"})])
def test_a_unit_is_judged_with_what_it_starts_and_whatever_its_name(host, valid, files):
    config = machine_config(files={f"/etc/systemd/system/{name}": text for name, text in files.items()})
    result = host.apply("--tool=systemd-analyze=systemd-analyze", config, status=None)
    assert accepted(result.stdout + result.stderr) == valid, result.stderr


@pytest.mark.parametrize("valid, lines", [
    (False, "/dev/absent /mnt ext4 defaults 0 0"),
    (False, "tmpfs /mnt tmpsf defaults 0 0"),
    (False, "/dev/absent /a ext4 nofail 0 0\n/dev/absent /b\\040c ext4 defaults 0 0"),
    (True, '/dev/absent /a auto nofail 0 0\n/dev/absent /b ext5 ro,noauto 0 0\nUUID="1" /c\\040d xfs nofail 0 0'),
    (True, "bucket /a fuse.s3fs defaults 0 0\npool/b /b helped defaults 0 0\n/swapfile none swap sw 0 0")])
def test_an_fstab_line_that_would_stop_the_boot_is_refused(host, valid, lines):
    host.write("/usr/sbin/mount.helped", "")
    result = host.apply("--tool=findmnt=findmnt", machine_config(files={"/etc/fstab": lines + "\n"}), status=None)
    assert accepted(result.stdout + result.stderr) == valid, result.stderr


def test_a_sysctl_line_without_a_value_is_refused(host):
    text = "# why\n\n; so\n-net.ipv4.conf.lo.rp_filter\nvm.swappiness = 1\n"
    host.apply(machine_config(files={"/etc/sysctl.d/a.conf": text}))
    output = host.apply(machine_config(files={"/etc/sysctl.d/a.conf": text + "vm.dirty_ratio 7\n"}), status=1).stderr
    assert "ValidationFailed" in output and "line 6 is not KEY = VALUE" in output


def test_sudoers_is_refused_before_the_drain_and_its_text_stays_on_the_host(fleet):
    host = fleet.add_host("host-1", "--tool=visudo=/usr/sbin/visudo", prepare=lambda host: host.write(
        "/etc/sudoers", "Cmnd_Alias POWER = /sbin/reboot\n@includedir /etc/sudoers.d\n"))
    fleet.render(pool(), machine_config(files={"/etc/sudoers.d/ops": "hunter2 ALL=(ALL NOPASSWD: ALL\n"}))
    node = fleet.await_node("host-1", lambda node: node.reason or host.reboots())
    assert node.reason.startswith("ValidationFailed: visudo rejects the new /etc/sudoers.d/ops")
    assert fleet.drains("host-1") == 0 and "hunter2" in host.agent.output()
    assert "hunter2" not in str([view.item for view in fleet.history]) + str(fleet.api.list("Event"))
    fleet.roll(machine_config(files={"/etc/sudoers.d/ops": "ops ALL=(ALL) POWER\n", "/etc/sudoers.d/read.me": "?"}))


def test_a_sudoers_file_that_sudo_would_ignore_is_refused(host):
    config = machine_config(files=[file("/etc/sudoers.d/ops", "ops ALL=(ALL) ALL\n", user={"name": "daemon"})])
    assert "belongs to root" in host.apply("--tool=visudo=/usr/sbin/visudo", config, status=1).stderr


@pytest.mark.parametrize("path, program, arguments", [
    ("/etc/containerd/config.toml", "containerd", "--config {} config dump"),
    ("/etc/chrony/conf.d/a.conf", "chronyd", "-p -f {}"),
    ("/etc/nftables.conf", "nft", "-c -f {}"),
    ("/etc/udev/rules.d/a.rules", "udevadm", "verify --no-style {}"),
    ("/etc/netplan/a.yaml", "netplan", "generate --root-dir ")])
def test_each_other_validator_gets_a_private_copy(host, path, program, arguments):
    stand_in = f'--tool={program}=f() {{ ! grep -rqs typo "$REFIT_ROOT"/var/lib/refit/generations/*/validate{path} ' \
               f'|| {{ echo "called with $*"; false; }}; }}; f'
    output = host.apply(stand_in, machine_config(files={path: "typo"}), status=1).stderr
    assert f"called with {arguments.format(path)}".strip() + "\n" in output and host.read(path) is None
    host.apply(stand_in, machine_config(files={path: "fine"}))
    assert not list(host.root.glob("var/lib/refit/generations/*/validate"))


def test_a_validator_that_is_too_old_is_no_veto_and_one_that_crashes_is_no_pass(host):
    config = machine_config(files={"/etc/udev/rules.d/a.rules": ""})
    assert "could not check" in host.apply("--tool=udevadm=kill -9 $$; :", config, status=1).stderr
    host.apply("--tool=udevadm=echo Unknown command verb; false", config)


@pytest.mark.parametrize("text", ["[Agent]\nobserve-onyl=yes\n", "[Agent]\ndpu-timeout=soon\n", "node-name=a\n",
                                  "[Agent]\nnode-name=Not A Node\n"])
def test_settings_that_the_agent_would_refuse_never_arrive_and_never_stop_a_rollback(host, text):
    assert "ValidationFailed" in host.apply(machine_config(files={AGENT_CONF: text}), status=1).stderr
    host.apply(machine_config(files={AGENT_CONF: "[Agent]\ndpu-timeout=1h\n", "/etc/motd": "new"}))
    host.write("/by-hand.conf", text)
    assert "Going on without" in host.ctl("rollback", f"--config={host.path('/by-hand.conf')}").stderr
    assert host.read("/etc/motd") == "stock\n"
