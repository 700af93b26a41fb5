# SPDX-License-Identifier: Apache-2.0
"""The commands of docs/patch-day.md, with the real apt on an offline root whose boots are simulated."""
import shlex

import pytest

from lab.debs import AptHost, build_deb
from lab.guide import Guide
from lab.host import BOOT_LOADER
from lab.objects import machine_config, pool
from lab.support import BUILD

OLD, NEW = "6.1.0-40-amd64", "6.12.43+deb12-amd64"
KERNELS = [f"linux-image-{release}-1" for release in (OLD, NEW)]
VERSIONS = {"containerd.io": ["1.7.20-1", "1.7.27-1", "2.0.0-1"], "ethtool": "1", "snapd": "1", "openssl": "123",
            "nvidia-driver": "12"}


def build_packages(directory):
    for name, versions in VERSIONS.items():
        for version in versions:
            build_deb(directory, name, version)
    for release in (OLD, NEW):
        build_deb(directory, f"linux-image-{release}", files={
            f"/boot/vmlinuz-{release}": "image",
            f"/boot/loader/entries/{release}.conf": f"linux /vmlinuz-{release}\noptions ro\n"})
    # The lab's server cannot serve a name with a plus sign.
    for ending in ("", ".deb"):
        (directory / f"{KERNELS[1]}{ending}").rename(directory / f"new-kernel{ending}")


def boot_from_entries(host):
    host.write("/boot/grub2/grubenv", f"# GRUB Environment Block\nsaved_entry={OLD}\n".ljust(1024, "#"))
    host.write("/proc/sys/kernel/osrelease", OLD)
    host.reboot_command = f"{BOOT_LOADER} && {host.reboot_command}"


def name_tools(guide, host):
    """Under --root, refitctl runs only the tools that it is given."""
    host.write("/lab/refitctl", f'#!/bin/sh\ncase $1 in --root=*) set -- "$@" {shlex.join(AptHost.options)} ;; esac\n'
                                f'exec {BUILD}/refitctl "$@"\n', 0o755)
    guide.environment["PATH"] = f"{host.path('/lab')}:{guide.environment['PATH']}"


@pytest.mark.slow
def test_patch_day(fleet, tmp_path):
    build_packages(tmp_path)
    host = fleet.add_host("worker-1", *AptHost.options, prepare=boot_from_entries)
    apt = AptHost(host, fleet.files, tmp_path)
    apt.install("containerd.io-1.7.20-1", "snapd-1", "openssl-1", "nvidia-driver-1", KERNELS[0])
    offered = ["containerd.io-1.7.27-1", "containerd.io-2.0.0-1", "ethtool-1", "nvidia-driver-2", "new-kernel"]
    apt.publish(*offered, "openssl-2")
    fleet.roll(pool(), machine_config())
    before, patched = apt.installed(), ["containerd.io-1.7.27-1", "ethtool-1", *KERNELS, "nvidia-driver-1"]

    with Guide("patch-day.md", fleet, host) as guide:
        name_tools(guide, host)
        guide.run("Describe the update")
        assert "openssl 1 -> 2" in guide.run("Preview it on one host") and apt.installed() == before
        assert "containerd.io 1.7.20-1 -> 1.7.27-1" in guide.run("Roll it out")
        assert apt.installed() == [*patched, "openssl-2"]
        assert (host.read("/proc/sys/kernel/osrelease"), host.reboots()) == (NEW, 1)
        apt.publish(*offered, "openssl-3")
        guide.run("Next month")
        assert apt.installed() == [*patched, "openssl-3"] and host.reboots() == 2
