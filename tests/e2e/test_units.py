# SPDX-License-Identifier: Apache-2.0
"""Units on an offline root. Where systemctl --root can judge, it does."""
import os
import subprocess

import pytest

from lab.host import snapshot
from lab.objects import machine_config
from lab.others import systemctl

UNITS = "/etc/systemd/system/"
SERVICE = "[Service]\nExecStart=/bin/true\n"
INSTALL = "[Install]\nWantedBy=multi-user.target\n"


def state(host, unit):
    return subprocess.run(["systemctl", f"--root={host.root}", "is-enabled", unit], capture_output=True,
                          text=True).stdout.strip()


def links(host):
    return {path: os.path.basename(entry[3]) for path, entry in snapshot(host.root).items()
            if isinstance(entry[3], str)}


@pytest.mark.sampled
@pytest.mark.parametrize("name, vendor_units", [
    ("a.service", {"a.service": SERVICE + "[Install]\nWantedBy=a.target \\\n b.target\nRequiredBy=c.service\n"
                                          "Alias=b.service\nAlso=a.socket\n",
                   "a.socket": "[Socket]\nListenStream=1\n[Install]\nWantedBy=sockets.target\n"}),
    ("t@one.service", {"t@.service": SERVICE + "[Install]\nWantedBy=multi-user.target w@%i.target\n"}),
    ("t@.service", {"t@.service": SERVICE + INSTALL + "DefaultInstance=first\n"}),
    ("a.service", {"a.service": SERVICE + INSTALL, "a.service.d/x.conf": "[Install]\nWantedBy=\nWantedBy=x.target\n"}),
])
def test_enabling_and_disabling_leave_the_links_that_systemctl_leaves(make_host, name, vendor_units):
    ours, theirs = make_host(), make_host()
    for host in (ours, theirs):
        for path, text in vendor_units.items():
            host.write("/usr/lib/systemd/system/" + path, text)
    ours.apply(machine_config(units=[{"name": name, "enabled": True}]))
    systemctl(theirs, "enable", name)
    assert links(ours) == links(theirs) != {}

    before = snapshot(theirs.root)
    assert theirs.plan(machine_config(units=[{"name": name, "enabled": True}]))["changes"] == []
    for _ in range(2):
        theirs.apply(machine_config(units=[{"name": name, "enabled": False}]))
        assert links(theirs) == {}
    theirs.apply(machine_config())
    assert snapshot(theirs.root) == before


def test_a_unit_with_drop_ins_comes_and_goes(host):
    before = snapshot(host.root)
    host.apply(machine_config(units=[{"name": "a.service", "enabled": True, "contents": SERVICE + INSTALL,
                                      "dropins": [{"name": "10-x.conf", "contents": "[Service]\nNice=1\n"}]}]))
    assert state(host, "a.service") == "enabled"
    assert host.read(UNITS + "a.service.d/10-x.conf") == "[Service]\nNice=1\n"
    host.apply(machine_config())
    assert snapshot(host.root) == before


def test_masking_keeps_an_administrators_unit_and_unmasking_removes_only_a_mask(host):
    host.write(UNITS + "own.service", SERVICE)
    host.write("/usr/lib/systemd/system/masked.service", SERVICE + INSTALL)
    systemctl(host, "mask", "masked.service")
    before = snapshot(host.root)
    host.apply(machine_config(units=[{"name": "own.service", "mask": True},
                                     {"name": "masked.service", "mask": False, "enabled": True}]))
    assert (state(host, "own.service"), state(host, "masked.service")) == ("masked", "enabled")
    host.apply(machine_config(units=[{"name": "own.service", "mask": False}]))
    assert snapshot(host.root) == before


def test_presets_decide_only_for_units_that_the_config_brings(host):
    host.write("/usr/lib/systemd/system-preset/90-vendor.preset", "enable wanted-*.service\ndisable *\n")
    host.write("/usr/lib/systemd/system/kubelet.service", SERVICE + INSTALL)
    systemctl(host, "enable", "kubelet.service")
    config = machine_config(units=[
        {"name": "wanted-a.service", "contents": SERVICE + INSTALL},
        {"name": "b.service", "contents": SERVICE + INSTALL},
        {"name": "kubelet.service", "dropins": [{"name": "x.conf", "contents": "[Service]\n"}]}])
    for _ in range(2):
        host.apply(config)
        assert [state(host, name) for name in ("wanted-a.service", "b.service", "kubelet.service")] == \
            ["enabled", "disabled", "enabled"]


@pytest.mark.parametrize("unit, message", [
    ({"name": "ghost.service", "enabled": True}, "UnknownUnit: ghost.service"),
    ({"name": "../x.service", "contents": SERVICE}, "not a unit name"),
    ({"name": "a.service", "contents": "[Service\n"}, "section header"),
    ({"name": "a.service", "dropins": [{"name": "../x.conf", "contents": SERVICE}]}, "ends in .conf"),
    ({"name": "a.service", "enabled": True, "contents": "[Install]\nWantedBy=../../x.target\n"}, "not a unit name"),
    ({"name": "a@.service", "enabled": True, "contents": SERVICE + INSTALL}, "template without DefaultInstance"),
])
def test_bad_units_are_refused(host, unit, message):
    before = snapshot(host.root)
    assert message in host.apply(machine_config(units=[unit]), status=1).stderr
    assert snapshot(host.root) == before


def furnish(host):
    """Units of every kind, as a Debian host has them after some years."""
    vendor = "/usr/lib/systemd/system/"
    host.write(vendor + "ssh.service", SERVICE + INSTALL + "Alias=sshd.service\nAlso=ssh.socket\n")
    host.write(vendor + "ssh.socket", "[Install]\nWantedBy=sockets.target\n")
    host.write(vendor + "mariadb.service", SERVICE + INSTALL)
    host.write(vendor + "idle.service", SERVICE + INSTALL)
    host.write(vendor + "t@.service", SERVICE + INSTALL + "DefaultInstance=first\n")
    host.write(vendor + "masked.service", SERVICE + INSTALL)
    host.write(vendor + "empty.service", SERVICE + INSTALL)
    host.write(vendor + "a-b.service", SERVICE + "[Install]\nWantedBy=%j.target\n")
    host.write("/opt/linked.service", SERVICE + INSTALL)
    for alias, unit in {"mysql.service": "mariadb.service", "lazy.service": "idle.service",
                        "u@.service": "t@.service"}.items():
        host.path(vendor + alias).symlink_to(unit)
    systemctl(host, "enable", "ssh.service", "mariadb.service", "t@one.service", "t@two.service", "masked.service",
              "/opt/linked.service")
    systemctl(host, "add-wants", "idle.service", "mariadb.service")
    systemctl(host, "mask", "masked.service")
    host.write(UNITS + "empty.service", "")


@pytest.mark.sampled
@pytest.mark.parametrize("unit, commands", [
    *(({"name": name, "enabled": False}, [f"disable {name}"]) for name in (
        "sshd.service", "ssh.service", "mysql.service", "t@one.service", "t@.service", "u@one.service",
        "linked.service", "absent.service")),
    *(({"name": name, "enabled": True}, [f"reenable {name}"]) for name in (
        "ssh.service", "mariadb.service", "lazy.service", "t@.service", "linked.service", "a-b.service")),
    # systemd 252 takes an instance for its template when it reenables.
    *(({"name": name, "enabled": True}, [f"disable {name}", f"enable {name}"]) for name in (
        "t@three.service", "u@three.service")),
    ({"name": "mysql.service", "enabled": True}, ["reenable mariadb.service"]),
    ({"name": "sshd.service", "enabled": True}, ["reenable ssh.service"]),
    ({"name": "sshd.service", "mask": True, "enabled": False}, ["disable sshd.service", "mask sshd.service"]),
    ({"name": "mysql.service", "mask": True}, ["mask mysql.service"]),
    ({"name": "mariadb.service", "mask": True, "enabled": False}, ["disable mariadb.service", "mask mariadb.service"]),
    ({"name": "masked.service", "mask": False}, ["unmask masked.service"]),
    ({"name": "empty.service", "mask": False, "enabled": True}, ["unmask empty.service", "reenable empty.service"]),
], ids=lambda value: ", ".join(value) if isinstance(value, list) else value["name"])
def test_each_operation_leaves_the_links_that_systemctl_leaves(make_host, unit, commands):
    ours, theirs = make_host(), make_host()
    furnish(ours)
    furnish(theirs)
    before = snapshot(ours.root)
    ours.apply(machine_config(units=[unit]))
    for command in commands:
        subprocess.run(["systemctl", f"--root={theirs.root}", *command.split()], capture_output=True)
    assert links(ours) == links(theirs)
    assert ours.plan(machine_config(units=[unit]))["changes"] == []
    ours.apply(machine_config())
    assert snapshot(ours.root) == before


def test_a_replaced_unit_loses_the_links_of_its_old_install_section(host):
    furnish(host)
    host.apply(machine_config(units=[{"name": "ssh.service", "enabled": True,
                                      "contents": SERVICE + "[Install]\nWantedBy=late.target\n"}]))
    assert [path for path, target in links(host).items() if target == "ssh.service"] == \
        [UNITS + "late.target.wants/ssh.service"]


def test_an_empty_drop_in_hides_the_vendors(host):
    host.write("/usr/lib/systemd/system/a.service", SERVICE)
    host.write("/usr/lib/systemd/system/a.service.d/x.conf", INSTALL)
    host.apply(machine_config(units=[{"name": "a.service", "dropins": [{"name": "x.conf", "contents": ""}]}]))
    assert (host.read(UNITS + "a.service.d/x.conf"), state(host, "a.service")) == ("", "static")


def test_two_names_of_one_unit_cannot_disagree(host):
    furnish(host)
    assert "are one unit on this host" in host.apply(machine_config(units=[
        {"name": "ssh.service", "enabled": True}, {"name": "sshd.service", "enabled": False}]), status=1).stderr


def test_links_follow_a_unit_file_that_another_entry_changes(host):
    def config(target):
        return machine_config(files={UNITS + "a.service": f"[Install]\nWantedBy={target}\n"},
                              units=[{"name": "a.service", "enabled": True}])
    for target in ("one.target", "two.target"):
        host.apply(config(target))
    host.ctl("rollback")
    assert list(links(host)) == [UNITS + "one.target.wants/a.service"]


def test_a_link_that_someone_makes_later_is_not_taken_for_the_hosts_own(host):
    host.write("/usr/lib/systemd/system/a.service", SERVICE + INSTALL)
    config = machine_config(units=[{"name": "a.service", "enabled": False}])
    host.apply(config)
    systemctl(host, "enable", "a.service")
    host.apply(config)
    host.apply(machine_config())
    assert state(host, "a.service") == "disabled"


@pytest.mark.parametrize("unit, message", [
    ({"name": "sshd.service", "mask": True}, "mask or disable ssh.service"),
    ({"name": "empty.service", "enabled": True}, "has masked it"),
    ({"name": "old.service", "enabled": False}, "SysV script"),
    ({"name": "a.service", "enabled": True, "contents": "[Install]\nAlias=masked.service\n"}, "has a mask there"),
])
def test_what_would_not_take_effect_or_harm_another_unit_is_refused(host, unit, message):
    furnish(host)
    host.write("/etc/init.d/old", "")
    assert message in host.apply(machine_config(units=[unit]), status=1).stderr


@pytest.mark.parametrize("name, source", [
    ("web.service", "/etc/containers/systemd/web.container"),
    ("db-volume.service", "/etc/containers/systemd/db.volume"),
    ("systemd-zram-setup@zram0.service", "/etc/systemd/zram-generator.conf"),
    ("own.service", "/etc/systemd/system-generators/own")])
def test_an_enabled_unit_that_a_generator_brings_is_left_to_it(host, name, source):
    units = [{"name": name, "enabled": True}]
    other = {"/etc/containers/systemd/other.container": ""}
    assert "UnknownUnit" in host.apply(machine_config(files=other, units=units), status=1).stderr
    host.apply(machine_config(files={source: ""}, units=units))
    assert "UnknownUnit" not in host.ctl("doctor", status=None).stdout and not list(host.root.rglob("*.wants"))
