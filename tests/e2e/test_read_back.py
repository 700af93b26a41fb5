# SPDX-License-Identifier: Apache-2.0
"""An update is not committed if another program has undone a part of it by then."""
import pytest

from lab import catalog
from lab.debs import AptHost
from lab.objects import file, host_config, machine_config
from lab.others import during


@pytest.mark.parametrize("command, path", [
    ("echo stock >etc/motd", "/etc/motd"), ("echo theirs >etc/motd", "/etc/motd"), ("chmod 600 etc/motd", "/etc/motd"),
    ("rm etc/new", "/etc/new"), ("ln -sf motd etc/new", "/etc/new"),
])
def test_a_file_that_another_program_takes_back_fails_the_update(host, command, path):
    config = machine_config(files=[file("/etc/motd", "new"), file("/etc/new", "new")])
    assert f"NotInEffect: {path} is not as it was written" in host.apply(*during(command), config, status=1).stderr
    assert host.read("/etc/motd") == "stock\n" and not host.journal().get("current")


def test_a_package_that_another_program_takes_back_fails_the_update(host, files, tmp_path):
    apt = AptHost(host, files, tmp_path)
    for label in "other-1", "other-2":
        catalog.build("deb", tmp_path, label)
    apt.install("other-1")
    apt.publish("other-1", "other-2")
    downgrade = during(f"{apt.shell_command('dpkg')} --install {tmp_path}/other-1.deb")
    result = host.apply(*apt.options, *downgrade, "--reboot", f"--reboot-command={host.reboot_command}",
                        host_config(packages=[{"name": "other", "version": "2"}]), status=1)
    assert "NotInEffect: the package other is 1, and not 2" in result.stderr
    assert apt.installed() == ["other-1"] and not host.journal().get("current")
