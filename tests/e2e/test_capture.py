# SPDX-License-Identifier: Apache-2.0
"""refitctl capture."""
import json
import os
import re
import shlex

import pytest
import yaml

from lab.host import snapshot
from lab.objects import host_config, host_secret
from lab.support import run

TEXTS = ["", "no newline", "a\nb\n", "  indented\n\n\n", "\n", "crlf\r\n", "\ufeffmark\n", "tab\t\nspace \n",
         "yes", "0644", "1e3", "~", "null", "---\n...\n# no comment\n", "${node.name}\n", "é 😀\n",
         "a\x85b\u2028c\n", "\x1b[0m\n", "-"]


def capture(host, tmp_path, *paths, shut=()):
    """The files of the HostConfig, once it is shown that applying it changes nothing but the modes of those in SHUT."""
    before = snapshot(host.root)
    result = host.ctl("capture", *paths)
    assert snapshot(host.root) == before
    for path in shut:
        host.path(path).chmod(0o600)
    before = snapshot(host.root)
    (tmp_path / "captured.yaml").write_text(result.stdout)
    secrets = [word for found in re.findall(r"Give refitctl (.*), or in", result.stderr) for word in shlex.split(found)]
    assert host.plan(tmp_path / "captured.yaml", *secrets)["changes"] == []
    host.apply(tmp_path / "captured.yaml", *secrets)
    assert snapshot(host.root) == before
    return {entry.pop("path"): entry for entry in yaml.safe_load(result.stdout)["spec"]["files"]}, result


def test_any_text_comes_back_byte_for_byte(host, tmp_path):
    for number, text in enumerate(TEXTS):
        host.write(f"/etc/app/{number} #: x", "")
        host.path(f"/etc/app/{number} #: x").write_bytes(text.encode())
    files, result = capture(host, tmp_path, "/etc/app")
    assert [files[f"/etc/app/{number} #: x"]["text"] for number in range(len(TEXTS))] == TEXTS
    assert "text: |\n      a\n      b\n" in result.stdout
    assert json.loads(host.ctl("capture", "--json", "/etc/app").stdout) == yaml.safe_load(result.stdout)


def test_owners_modes_and_links_are_kept_as_they_are(host, tmp_path):
    host.write("/opt/app/tool", "x")
    os.chown(host.path("/opt/app/tool"), 0, 4242)
    host.path("/opt/app/tool").chmod(0o2755)
    host.path("/etc/tool").symlink_to("/opt/app/tool")
    host.path("/opt/app/link").symlink_to("/etc/passwd")
    os.mkfifo(host.path("/opt/app/pipe"))
    files, result = capture(host, tmp_path, "etc/tool", "/opt/app/", "/opt/app/../app/tool")
    assert files == {"/opt/app/tool": {"mode": "2755", "owner": "root", "group": "4242", "text": "x"}}
    assert result.stderr.count("Left out") == 2


def test_what_not_every_user_can_read_becomes_a_secret(host, tmp_path):
    hidden = {"/etc/a/own": 0o600, "/etc/a/group": 0o604, "/etc/a/acl": 0o644, "/etc/a/shut/in/file": 0o644,
              "/etc/a/x-y": 0o640, "/etc/a/x_y": 0o640, "/etc/a/" + "é" * 100: 0o600}
    for path, mode in hidden.items():
        host.write(path, "hunter2", mode)
    host.path("/etc/a/shut").chmod(0o750)
    run("setfacl", "-m", "u:4242:-", host.path("/etc/a/acl"))
    host.path("/etc/a/binary").write_bytes(b"\0\xff")
    host.path("/etc/open").symlink_to("a/shut/in/file")
    files, result = capture(host, tmp_path, "/etc/open", "/etc/a",
                            shut=["/etc/a/group", "/etc/a/acl", "/etc/a/shut/in/file"])
    assert len({entry["secret"]["name"] for entry in files.values()}) == len(hidden) + 1
    assert "hunter2" not in result.stdout + result.stderr and "is 0600 here, and not 0644" in result.stderr
    assert {files[path]["mode"] for path in hidden} == {"0600", "0640"}


def test_a_secrets_value_is_not_printed_though_every_user_can_read_it(host):
    host.apply(host_secret(token="hunter2"),
               host_config({"path": "/etc/a", "mode": "0644", "secret": {"name": "app", "key": "token"}}))
    result = host.ctl("capture", "/etc/a")
    assert "hunter2" not in result.stdout and "holds a Secret's value" in result.stderr


@pytest.mark.parametrize("path, said", [("/etc/missing", "No such file"), ("/etc/empty", "no file"), ("", "empty"),
                                        ("/var/lib/refit", "/var/lib/refit"), ("/etc/large", "/etc/large")])
def test_what_cannot_be_captured_is_named_and_nothing_is_printed(host, path, said):
    host.path("/etc/empty").mkdir()
    host.write("/var/lib/refit/a", "")
    host.write("/etc/large", "x" * (2 << 20))
    result = host.ctl("capture", path, status=1)
    assert said in result.stderr and not result.stdout
