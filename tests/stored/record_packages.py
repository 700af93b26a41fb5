# SPDX-License-Identifier: Apache-2.0
"""Hosts in the middle of a change of packages."""
import os
import select
import subprocess

from lab import catalog
from lab.debs import AptHost
from lab.file_server import FileServer
from lab.host import Host
from lab.objects import host_config, machine_config
from lab.support import BUILD

from .archive import pack

STOCK = ["app-1", "lib-1", "other-1"]


def apt_host(directory, *labels):
    apt = AptHost(Host(directory), FileServer(directory / "files"), directory)
    for label in labels:
        catalog.build("deb", directory, label)
    apt.publish(*labels)
    return apt


def before_the_reboot(directory, output):
    """The update has installed tool and helper, and has removed other."""
    apt = apt_host(directory, "tool-1", "helper-1", "other-1")
    host = apt.host
    host.apply(*apt.options, machine_config(extensions=["other"]))
    host.apply(*apt.options, "--reboot", "--reboot-command=true", machine_config(extensions=["tool"]), status=None)
    assert apt.installed() == ["helper-1", "tool-1"] and host.journal()["transaction"]["phase"] == "Rebooting"
    pack(host, output / "packages-mid-update.tar.gz", "var", "usr/share", "etc/apt/sources.list")


def cut_short(directory, output):
    """The power fails in a script of app 5. The host had STOCK, and someone had edited a config file of app."""
    apt = apt_host(directory, *STOCK, "app-5", "lib-2", "helper-1")
    host = apt.host
    apt.install(*STOCK)
    host.write("/etc/app/edited.conf", "theirs")
    os.mkfifo(host.path("/gate"))
    config = host_config({"path": "/etc/motd", "text": "new"}, upgrade={"revision": "1"},
                         packages=[{"name": "app", "version": "5"}, {"name": "other", "state": "absent"}])
    # The end of this one process ends all in its namespace.
    command = ["unshare", "--pid", "--mount-proc", "--kill-child", BUILD / "refitctl", f"--root={host.root}", "apply",
               *apt.options, "--reboot", f"--reboot-command={host.reboot_command}", host.save(config)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as update:
        with host.path("/gate").open("w") as gate:
            update.kill()
            # The script dies a moment later, and must not see the gate close first.
            reader_gone = select.poll()
            reader_gone.register(gate, select.POLLERR)
            assert reader_gone.poll(60_000)
            update.communicate()
    assert "app-5:half-configured" in apt.installed()
    pack(host, output / "packages-cut-short.tar.gz", "var", "usr", "etc/app", "etc/motd", "etc/apt/sources.list")
