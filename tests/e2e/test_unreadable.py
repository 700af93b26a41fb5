# SPDX-License-Identifier: Apache-2.0
"""What cannot be read or asked is never taken for absent."""
import os
import subprocess

import pytest

from lab.host import snapshot
from lab.objects import machine_config, motd, quiet_policy
from lab.support import RELEASE

OPS = machine_config(users=[{"name": "ops"}])


def apply_despite_io_errors(host, path, config):
    """Each try to open PATH fails. The leak checker cannot run under strace, so this uses the release build."""
    return subprocess.run(["strace", "-o", os.devnull, "-P", path, "-e", "inject=openat2:error=EIO",
                           RELEASE / "refitctl", "apply", f"--root={host.root}", host.save(config)],
                          capture_output=True, text=True)


def with_keys(*keys):
    return machine_config(users=[{"name": "root", "sshAuthorizedKeys": [f"ssh-ed25519 {key}" for key in keys]}])


@pytest.mark.parametrize("script", ["exit 1 #", "kill -9 $$ #", 'f() { [ "$2" != ops ] && exit 2; exit 1; }; f'])
def test_no_account_is_made_while_the_directory_service_cannot_be_asked(host, script):
    before = snapshot(host.root)
    assert "cannot tell whether a directory service has" in host.apply(f"--tool=getent={script}", OPS, status=1).stderr
    assert snapshot(host.root) == before


@pytest.mark.parametrize("path, config", [
    ("/home", OPS), ("/etc/login.defs", OPS), ("/etc/skel", OPS), ("/root/.ssh/authorized_keys.d", with_keys("B")),
    ("/etc/systemd/system/multi-user.target.wants", machine_config(units=[{"name": "a.service", "enabled": False}])),
    ("/etc/selinux/config", machine_config(files={"/etc/new": ""}))])
def test_an_update_does_not_go_on_without_a_file_that_decides_its_result(host, path, config):
    host.write("/usr/lib/systemd/system/a.service", "[Install]\nWantedBy=multi-user.target\n")
    host.path("/etc/systemd/system/multi-user.target.wants").mkdir(parents=True)
    host.apply(with_keys("A", "B"))
    before = snapshot(host.root)
    result = apply_despite_io_errors(host, path, config)
    assert result.returncode == 1 and f"IoError: cannot open {path}" in result.stderr
    assert snapshot(host.root) == before


def test_a_tools_answer_that_is_too_long_to_keep_is_not_used_in_part(host):
    flood = "--tool=getent=head -c 135000000 /dev/zero #"
    assert "getent printed more than 128 MiB" in host.apply(flood, OPS, status=1).stderr


def test_output_stays_private_when_the_private_log_cannot_be_opened(host):
    host.apply(motd("old"))
    host.path("/var/lib/refit/command-output").symlink_to("command-output")
    hook = quiet_policy(hooks={"afterApply": [{"name": "a", "command": ["quote"]}]})
    assert "pin-1234" not in host.apply("--tool=quote=echo pin-1234; false", hook, motd("new"), status=1).stderr
