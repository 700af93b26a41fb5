# SPDX-License-Identifier: Apache-2.0
"""Changes that take effect with no drain: well-known paths, the config's own units, and a policy's commands."""
import json

import pytest

from lab.container import await_rollback, start_alone, start_node
from lab.objects import file, machine_config, policy, pool, rule
from lab.support import wait_for

SLEEP = "ExecStart=sleep infinity"
VENDOR = "/usr/lib/systemd/system/"


def service(name="app", body=SLEEP, unit="", wanted_by="multi-user.target", **fields):
    install = f"[Install]\nWantedBy={wanted_by}\n" if wanted_by else ""
    return {"name": name + ".service", "contents": f"[Unit]\n{unit}\n[Service]\n{body}\n{install}",
            **({"enabled": True} if wanted_by else {}), **fields}


def timer(name="job", when="daily"):
    return {"name": name + ".timer", "enabled": True,
            "contents": f"[Timer]\nOnCalendar={when}\n[Install]\nWantedBy=timers.target\n"}


def with_units(*units, **fields):
    return machine_config(units=units, **fields)


def test_a_typical_days_changes_cost_no_drain_either_way(host):
    host.write(VENDOR + "systemd-modules-load.service", "[Service]\n")
    day = with_units(timer(), service("job", "Type=oneshot\nExecStart=true", wanted_by=None),
                     users=[{"name": "root", "sshAuthorizedKeys": ["ssh-ed25519 AAAA a"]}],
                     files={"/etc/sudoers.d/ops": "%ops ALL=(ALL) ALL\n", "/etc/security/limits.d/a.conf": "",
                            "/etc/modules-load.d/a.conf": "nvme_tcp\n", "/etc/apt/sources.list.d/a.list": "",
                            "/etc/apt/keyrings/a.asc": "", "/etc/yum.repos.d/a.repo": "", "/etc/profile.d/a.sh": "",
                            "/etc/logrotate.d/a": "", "/etc/cron.d/a": "", "/etc/cron.daily/a": ""})
    assert host.plan(day)["action"] == "daemon-reload, restart systemd-modules-load.service, restart job.timer"
    host.apply(day)
    assert host.plan(machine_config())["action"] == \
        "stop job.timer, stop job.service, daemon-reload, restart systemd-modules-load.service"


@pytest.mark.parametrize("entry, why", [(file("/etc/sudoers.d/ops.conf", ""), "has a dot"),
                                        (file("/etc/cron.d/a.cron", ""), "has a dot"),
                                        (file("/etc/cron.daily/a", ""), "not executable"),
                                        (file("/etc/cron.d/a", "", mode=0o666), "other than root")])
def test_the_plan_says_when_a_files_reader_will_ignore_it(host, entry, why):
    assert why in host.plan(machine_config(files=[entry]))["changes"][-1]["rule"]


def test_what_only_a_boot_can_do_keeps_its_reboot(host):
    for program in ("augenrules", "systemd-tmpfiles"):
        host.write("/usr/sbin/" + program, "")

    def action(path, text, *options):
        return host.plan(*options, machine_config(files={path: text}))["action"]
    audit, tmpfiles = "/etc/audit/rules.d/a.rules", "/etc/tmpfiles.d/a b.conf"
    assert action(audit, "-w /etc\n") == "drain, reboot"
    host.write("/etc/audit/rules.d/audit.rules", "-D\n")
    assert action(audit, "-w /etc\n") == "run augenrules --load"
    assert action(audit, "-w /etc\n-e 2\n") == "drain, reboot"
    assert action(audit, "-w /etc\n", "--tool=auditctl=echo enabled 2 #") == "drain, reboot"
    assert action(audit, "-w /etc\n", "--tool=auditctl=false") == "drain, reboot"
    host.write("/etc/audit/audit.rules", "-e 2\n")
    assert action(audit, "-w /etc\n") == "drain, reboot"

    assert action(tmpfiles, "d! /run/a\n") == action(tmpfiles, "R /var/a\n") == "drain, reboot"
    tuned = "#R /var/a\nw /sys/a - - - - 1\n"
    host.apply(machine_config(files={tmpfiles: tuned}))
    assert action(tmpfiles, tuned + "d /run/a\n") == f"run systemd-tmpfiles --create '{tmpfiles}'"
    for text in (tuned[1:], tuned.replace("w", "#w"), tuned.replace("1", "2"), ""):
        assert action(tmpfiles, text) == "drain, reboot"


KEEP_THEIR_REBOOT = {
    "a vendor's unit behind it": ({VENDOR + "app.service": "[Service]\n"}, service()),
    "a vendor's template": ({VENDOR + "app@.service": "[Service]\n"}, service("app@a")),
    "an administrator's unit": ({"/etc/systemd/system/app.service": "[Service]\n"}, service()),
    "a generator's unit": ({"/run/systemd/generator/app.service": "[Service]\n"}, service()),
    "an init script": ({"/etc/init.d/app": ""}, service()),
    "only a drop-in": ({}, {"name": "app.service", "dropins": [{"name": "a.conf", "contents": "[Service]\n"}]}),
    "the kubelet": ({}, service("kubelet")),
    "the runtime": ({}, service("containerd")),
    "k3s": ({}, service("k3s-agent")),
    "an alias for the runtime": ({}, service(wanted_by="multi-user.target\nAlias=crio.service")),
    "it enables a vendor's unit": ({VENDOR + "b.service": "[Install]\nWantedBy=multi-user.target\n"},
                                   service(wanted_by="multi-user.target\nAlso=b.service")),
    "before the kubelet": ({}, service(unit="Before=a.service kubelet.service")),
    "the kubelet needs it": ({VENDOR + "kubelet.service": "[Unit]\nRequires=b.service\n",
                              VENDOR + "b.service": "[Unit]\nBindsTo=app.service\n"}, service()),
    "the kubelet starts after it": ({VENDOR + "kubelet.service": "[Unit]\nAfter=app.service\n"}, service()),
    "before the network": ({}, service(unit="Before=network-pre.target")),
    "a socket of the runtime": ({}, {"name": "tcp.socket", "contents": "[Socket]\nService=docker.service\n"}),
    "a socket of a vendor's service": ({VENDOR + "a.service": ""}, {"name": "a.socket", "contents": "[Socket]\n"}),
    "early boot": ({}, service(unit="DefaultDependencies=no")),
    "a mount": ({}, {"name": "var-lib-kubelet.mount", "contents": "[Mount]\nWhat=/dev/a\nWhere=/var/lib/kubelet\n"}),
}


@pytest.mark.parametrize("case", KEEP_THEIR_REBOOT)
def test_other_units_keep_their_drain_and_reboot(host, case):
    present, unit = KEEP_THEIR_REBOOT[case]
    for path, text in present.items():
        host.write(path, text)
    assert host.plan(with_units(unit))["action"] == "drain, reboot"


def test_a_unit_stops_being_the_configs_own_when_a_package_brings_one(host):
    host.apply(with_units(service()))
    assert host.plan(machine_config())["action"] == "stop app.service, daemon-reload"
    host.write(VENDOR + "app.service", "[Service]\n")
    assert host.plan(machine_config())["drain"]


def test_a_unit_that_an_administrator_left_is_the_configs_own_until_it_is_given_back(host):
    host.write("/etc/systemd/system/app.service", service()["contents"])
    host.apply(with_units(service()))
    assert host.plan(with_units(service(unit="# new")))["action"] == "daemon-reload, restart app.service"
    host.apply(with_units(service(unit="# new")))
    assert host.plan(machine_config())["drain"]


def test_a_units_text_and_drop_ins_can_be_plain_files(host):
    host.write(VENDOR + "theirs.service", "[Service]\n")
    host.apply(with_units(service()))

    def action(name, *more):
        return host.plan(with_units(service(), files={"/etc/systemd/system/" + name: "[Service]\n"}), *more)["action"]
    assert action("app.service.d/a.conf", policy(disruption={"units": [rule("app.service", "Drain")]})) == "drain"
    assert action("app.service.d/a.conf") == "daemon-reload, restart app.service"
    assert action("new.service") == "daemon-reload"
    assert {*map(action, ["theirs.service.d/a.conf", "service.d/a.conf", "theirs.service"])} == {"drain, reboot"}


def test_the_plan_says_when_enabling_a_unit_starts_nothing(host):
    plan = host.plan(with_units(service(wanted_by=None, enabled=True)))
    assert plan["action"] == "daemon-reload" and "starts nothing" in plan["changes"][-1]["rule"]


def test_own_units_are_started_restarted_and_stopped(bare_fleet):
    host = start_alone(bare_fleet)

    def units(version, **app):
        note = f"Type=oneshot\nExecStart=sh -c 'echo %N {version} >>/ran'"
        return with_units(
            service("app", f"ExecStartPre=sh -c 'echo %N {version} >>/ran'\n{SLEEP}", "After=setup.service", **app),
            service("setup", note), service("job", note, wanted_by=None), timer(),
            service("farewell", note, wanted_by="reboot.target"),
            service("worker@", f"Environment=V={version}\n{SLEEP}", enabled=None),
            {"name": "worker@a.service", "enabled": True}, service("served", SLEEP),
            {"name": "served.socket", "enabled": True,
             "contents": f"[Socket]\nListenStream=/run/served{version}\n[Install]\nWantedBy=sockets.target\n"},
            files={"/etc/sysusers.d/app.conf": "u app -\n", "/etc/tmpfiles.d/app.conf": f"d /run/v{version} - app\n"})

    def pid(unit):
        return host.shell(f"systemctl show -p MainPID --value {unit}")
    running = ["app", "job.timer", "worker@a", "served", "served.socket"]
    assert "Applied." in host.apply(units(1))
    assert host.states(*running) == ["active"] * 5 and host.read("/ran") == "setup 1\napp 1\n"
    host.shell("systemctl start worker@by-hand")
    before = pid("worker@by-hand")

    assert "Applied." in host.apply(units(2))
    assert host.read("/ran") == "setup 1\napp 1\nsetup 2\napp 2\n" and pid("worker@by-hand") not in (before, "0")
    assert host.states(*running) == ["active"] * 5
    assert host.shell("stat -c %U /run/v2; test -S /run/served2").strip() == "app"
    assert "Applied." in host.apply(units(2, enabled=False))
    assert host.states("app") == ["inactive"]

    assert "Applied." in host.apply(machine_config())
    assert host.states(*running, "worker@by-hand") == ["inactive"] * 6 and host.boots == 1


@pytest.mark.slow
def test_an_own_unit_that_fails_is_rolled_back_with_no_reboot(bare_fleet):
    host = start_alone(bare_fleet)
    host.apply(with_units(service()))
    said = host.apply(with_units(service(body="ExecStart=false"), service("added"),
                                 files={"/etc/tmpfiles.d/a.conf": "d /run/a\n"}))
    assert "app.service" in said and "after the rollback" not in said and "Applied." not in said
    assert host.states("app", "added") == ["active", "inactive"] and host.boots == 1


@pytest.mark.slow
def test_a_rules_commands_run_where_it_lists_them(bare_fleet):
    host = start_alone(bare_fleet)
    host.add_service("app", "ExecStartPre=sh -c 'sleep 0.2; echo restart >>/ran'\n" + SLEEP)
    host.write("/usr/local/bin/note", '#!/bin/sh\nprintf "%s\\n" "$@" >>/ran\n', 0o755)
    odd = ["a b", "", "$HOME; 'c' \"d\" #e"]
    rules = policy(disruption={"files": [rule("/etc/app", ["note", "first"], "Restart app.service", ["note", *odd]),
                                         rule("/etc/boot", ["note", "before"], "Reboot")]})
    host.write("/ran", "")
    assert "Applied." in host.apply(rules, machine_config(files={"/etc/app": "1"}))
    assert host.read("/ran").splitlines() == ["first", "restart", *odd]
    host.write("/ran", "")
    before = host.journal()["current"]["id"]
    host.apply(rules, machine_config(files={"/etc/app": "2", "/etc/boot": ""}), options="--reboot")
    wait_for(lambda: host.journal()["current"]["id"] != before, "the commit")
    assert host.read("/ran").splitlines() == ["first", "before", "restart", *odd]


def test_a_command_comes_and_goes_with_its_program(bare_fleet):
    host = start_alone(bare_fleet)
    rules = policy(disruption={"files": [rule("/etc/app", ["appctl"]), rule("/usr/local/bin", "None")]})

    def config(text):
        return machine_config(files=[file("/etc/app", text),
                                     file("/usr/local/bin/appctl", "#!/bin/sh\ngrep good /etc/app\n", mode=0o755)])
    assert "no program appctl" in host.apply(rules, machine_config(files={"/etc/app": "good"}))
    said = host.apply(rules, config("bad"))
    assert "appctl exited with status 1" in said and "after the rollback" not in said
    assert "Applied." in host.apply(rules, config("good"))
    assert "Applied." in host.apply(rules, machine_config())


def test_a_failed_commands_output_stays_on_the_host(fleet):
    host = start_node(fleet)
    fleet.api.apply(pool(), policy(disruption={"files": [rule("/etc/app", ["sh", "-c", "! cat /etc/app"])]}),
                    machine_config(files={"/etc/app": "hunter2"}))
    assert "sh exited with status 1" in await_rollback(fleet).reason
    assert "hunter2" not in json.dumps([fleet.api.list("Node"), fleet.api.list("Event")])
    assert "hunter2" in host.shell("journalctl --no-pager")


@pytest.mark.parametrize("actions, said", [([{"type": "Run"}], "run.command must be a list"),
                                           ([{"type": "Run", "run": {"command": "a b"}}], "run.command must be a list"),
                                           (rule("/a", ["a"], "None")["actions"], "only action")])
def test_a_wrong_command_is_refused(host, actions, said):
    assert said in host.apply(policy(disruption={"files": [{"path": "/a", "actions": actions}]}), machine_config(),
                              status=1).stderr
