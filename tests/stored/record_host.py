# SPDX-License-Identifier: Apache-2.0
"""A host with every kind of entry, at rest and in the middle of an update."""
from lab.host import Host
from lab.objects import data_url, file, machine_config
from lab.others import during, systemctl

from .archive import pack

INSTALL = "[Install]\nWantedBy=multi-user.target\n"


def furnish(host):
    vendor = "/usr/lib/systemd/system/"
    host.write(vendor + "ssh.service", INSTALL + "Alias=sshd.service\n")
    host.write(vendor + "moved.service", INSTALL)
    host.write(vendor + "real.service", INSTALL)
    host.write(vendor + "off.service", INSTALL)
    host.path(vendor + "alias.service").symlink_to("real.service")
    systemctl(host, "enable", "ssh.service", "moved.service", "off.service")
    for path in ("/etc/fstab", "/etc/subuid", "/etc/skel/.profile"):
        host.write(path, "" if "sub" in path else "stock\n")
    host.write("/root/.ssh/authorized_keys", "ssh-rsa OWN\n", 0o600)


def config(text="one", key="OWN"):
    return machine_config(
        files=[file("/etc/motd", text), file("/opt/app/conf", text), file("/var/lib/app/db", "seed", overwrite=False),
               {"path": "/etc/os-release", "mode": 0o600},
               {"path": "/etc/fstab", "append": [{"source": data_url("ours\n")}]}],
        directories=[{"path": "/srv/data", "mode": 0o750}],
        links=[{"path": "/etc/soft", "target": "motd"}, {"path": "/etc/hard", "target": "/etc/motd", "hard": True}],
        units=[{"name": "sshd.service", "enabled": False}, {"name": "alias.service", "enabled": True},
               {"name": "off.service", "enabled": False, "dropins": [{"name": "x.conf", "contents": ""}]},
               {"name": "moved.service", "enabled": True, "contents": "[Install]\nWantedBy=late.target\n"}],
        users=[{"name": "ops", "groups": ["adm"], "sshAuthorizedKeys": ["ssh-rsa OPS"]},
               {"name": "root", "passwordHash": "$6$x", "sshAuthorizedKeys": ["ssh-rsa " + key]}])


def entries(directory, output):
    host = Host(directory)
    furnish(host)
    host.apply(config())
    pack(host, output / "entries.tar.gz")
    host.apply(*during("kill -9 $PPID", point="afterApply"), config("two", "NEW"), status=-9)
    pack(host, output / "entries-mid-update.tar.gz")
