# SPDX-License-Identifier: Apache-2.0
"""HostConfigs on one host, with no cluster."""
import base64
import hashlib
import json

import pytest
import yaml

from lab.host import snapshot
from lab.objects import data_url, file, host_config, host_secret, machine_config, node, pool, quiet_policy
from lab.support import TOP

QUIET = quiet_policy()
TOKEN = {"path": "/etc/app/token", "secret": {"name": "app", "key": "token"}}
NODE_CONF = {"path": "/etc/app/node.conf",
             "template": "${node.name} ${node.ip} ${node.labels[example.com/rack]} ${HOME} ${nodes} $node.name\n"}
UNIT = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"


def mode(host, path):
    return host.path(path).stat().st_mode & 0o7777


def test_both_spellings_give_one_target(host):
    key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ops"
    plain = host_config({"path": "/etc/motd", "text": "a 100% ${node.name}\n", "mode": "0640", "owner": "root",
                         "group": 4}, {"path": "/etc/empty", "text": ""}, {"path": "/etc/passwd", "mode": "644"},
                        units=[{"name": "app.service", "enabled": True, "text": UNIT}],
                        users=[{"name": "ops", "groups": ["sudo"], "sshKeys": [key]}])
    encoded = machine_config(
        files=[file("/etc/motd", "a 100% ${node.name}\n", mode=0o640, user={"name": "root"}, group={"id": 4}),
               file("/etc/empty", ""), {"path": "/etc/passwd", "mode": 0o644}],
        units=[{"name": "app.service", "enabled": True, "contents": UNIT}],
        users=[{"name": "ops", "groups": ["sudo"], "sshAuthorizedKeys": [key]}])
    assert host.plan(plain) == host.plan(encoded)
    host.apply(plain, QUIET)
    assert host.read("/etc/motd") == "a 100% ${node.name}\n"
    assert host.plan(encoded)["changes"] == []


def test_the_two_kinds_merge_in_name_order(host):
    hashed = {"path": "/etc/a", "mode": 0o640, "contents": {
        "source": data_url("10"), "verification": {"hash": "sha256-" + hashlib.sha256(b"10").hexdigest()}}}
    first = machine_config("10", files=[hashed, file("/etc/app/token", "10", mode=0o644),
                                        file("/etc/gone", "10", append=[{"source": "data:,more"}])])
    second = host_config({"path": "/etc/a", "text": "20"}, {"path": "/etc/b", "text": "20"}, TOKEN,
                         {"path": "/etc/gone", "state": "absent"}, {"path": "/etc/back", "state": "absent"}, name="20")
    third = machine_config("30", files=[file("/etc/b", "30"),
                                        {"path": "/etc/back", "append": [{"source": "data:,30"}]}])
    host.apply(third, second, first, host_secret(token="20"), QUIET)
    assert [host.read(f"/etc/{name}") for name in ("a", "b", "gone", "back")] == ["20", "30", None, "30"]
    assert (mode(host, "/etc/a"), mode(host, "/etc/app/token")) == (0o640, 0o600)


def test_an_absent_path_goes_and_comes_back(host):
    host.write("/etc/cron.daily/locate", "theirs", 0o755)
    host.path("/etc/hollow").mkdir(0o750)
    before = snapshot(host.root)
    absent = host_config(*({"path": path, "state": "absent"}
                           for path in ("/etc/cron.daily/locate", "/etc/hollow", "/etc/never/there")))
    host.apply(absent, QUIET)
    assert set(before) - set(snapshot(host.root)) == {"/etc/cron.daily/locate", "/etc/hollow"}
    assert host.plan(absent)["changes"] == []
    host.apply(host_config(), QUIET)
    assert snapshot(host.root) == before

    refusal = host.apply(host_config({"path": "/etc/cron.daily", "state": "absent"}), status=1).stderr
    assert "PathConflict" in refusal and "/etc/cron.daily" in refusal
    host.apply(host_config(*({"path": f"/etc/cron.daily{end}", "state": "absent"} for end in ("", "/locate"))), QUIET)
    assert not host.path("/etc/cron.daily").exists()
    host.apply(host_config(), QUIET)
    assert snapshot(host.root) == before
    host.apply(absent, QUIET)
    host.write("/etc/cron.daily/locate", "again")
    host.apply(host_config(), QUIET)
    assert host.read("/etc/cron.daily/locate") == "again"


def test_options_or_a_node_give_a_templates_values(host):
    config = host_config(NODE_CONF)
    before = snapshot(host.root)
    refusal = host.apply(config, "--node-name=a", "--node-ip=::1", status=1).stderr
    assert "--node-label example.com/rack=VALUE" in refusal
    assert snapshot(host.root) == before
    assert "not checked" in host.ctl("validate", config).stdout

    host.apply(config, QUIET, "--node-name=a", "--node-ip=10.0.0.1", "--node-label=example.com/rack=r1")
    assert host.read(NODE_CONF["path"]) == "a 10.0.0.1 r1 ${HOME} ${nodes} $node.name\n"
    described = {**node("b", {"example.com/rack": "${node.name}"}), "status": {"addresses": [
        {"type": "ExternalIP", "address": "192.0.2.1"}, {"type": "InternalIP", "address": "10.0.0.2"}]}}
    assert "--node-name" in host.apply(config, described, node("c"), status=1).stderr
    host.apply(config, QUIET, described, node("c"), "--node-name=b")
    assert host.read(NODE_CONF["path"]).startswith("b 10.0.0.2 ${node.name} ${HOME}")


def test_a_secret_is_written_and_never_shown(make_host, tmp_path):
    host, twin = make_host(), make_host()
    config = host_config({**TOKEN, "mode": "0644"})
    assert "--secret app/token=FILE" in host.apply(config, status=1).stderr
    assert "has no key token" in host.ctl("validate", config, host_secret(other="x"), status=1).stderr
    # Whatever is derived from the value would differ between these.
    assert host.plan(config, host_secret(token="pin-1")) == twin.plan(config, host_secret(token="pin-2"))

    (tmp_path / "value").write_bytes(b"pin-2\0\xff")
    results = [host.apply(config, QUIET, host_secret(token="pin-1")),
               host.ctl("plan", config, host_secret(token="pin-2")),
               host.ctl("plan", host_config({"path": TOKEN["path"], "text": "public"})),
               host.ctl("plan", host_config()),
               host.apply(config, QUIET, f"--secret=app/token={tmp_path}/value")]
    assert host.path(TOKEN["path"]).read_bytes() == b"pin-2\0\xff"
    encoded = {**host_secret(), "data": {"token": base64.b64encode(b"pin-2\0\xff").decode()}}
    assert "No changes" in host.apply(config, QUIET, encoded).stdout
    history = json.loads(host.ctl("history", "--json").stdout)
    assert len({entry["target"] for entry in history}) == len(history) == 2
    assert not any("digest" in entry for entry in history)
    results.append(host.ctl("rollback"))
    assert host.read(TOKEN["path"]) == "pin-1"
    assert not any("pin-" in result.stdout + result.stderr for result in results)


def test_what_a_command_quotes_of_a_secret_stays_in_a_file_for_root(host):
    kept = "/var/lib/refit/command-output"
    tools = ["--tool=visudo=sh -c 'for file; do :; done; ! grep -s pin- $file' -",
             "--tool=show=cat $REFIT_ROOT/etc/app/token; false"]
    hook = quiet_policy(hooks={"afterApply": [{"name": "quote", "command": ["show"]}]})
    for path, value in ("/etc/sudoers.d/app", "pin-1"), (TOKEN["path"], "pin-2"):
        result = host.apply(host_config({**TOKEN, "path": path}), host_secret(token=value), hook, *tools, status=1)
        said = result.stdout + result.stderr + json.dumps(host.journal())
        assert "pin-" not in said and kept in said
        assert value in host.read(kept) and mode(host, kept) == 0o600
    host.apply(host_config(), QUIET)
    assert host.read(kept) == ""


def test_the_gpu_worker_example_applies(host):
    example = TOP / "examples/gpu-worker"
    report = host.ctl("validate", example).stdout
    assert report.count(": ok") == 3 and "kubelet can set" not in report
    config = yaml.safe_load((example / "host-config.yaml").read_text())
    del config["spec"]["kernelArguments"]  # this host has no boot loader
    host.write("/etc/cron.daily/plocate", "stock")
    host.apply(config, host_secret("gpu-licence", token="x"), "--node-name=gpu-1", "--node-ip=10.0.0.1",
               "--node-label=example.com/rack=r12")
    assert 'node="gpu-1",ip="10.0.0.1",rack="r12"' in host.read("/var/lib/prometheus/node-exporter/placement.prom")
    assert host.read("/etc/cron.daily/plocate") is None and "gpu-ops:" in host.read("/etc/passwd")


@pytest.mark.parametrize("spec, words", [
    ({"files": [{"path": "/a", "text": "", "template": ""}]}, "spec.files[0] has both text and template"),
    ({"files": [{"path": "/a", "txt": "x"}]}, "spec.files[0].txt is not a known key"),
    ({"files": [{"path": "/a"}]}, "spec.files[0] says nothing"),
    ({"files": [{"path": "/a", "text": 5}]}, "spec.files[0].text must be a string"),
    ({"files": [{"path": "/a", "text": ""}, {"path": "/b/../c", "text": ""}]}, "spec.files[1]: /b/../c: the path"),
    ({"files": [{"path": "/a", "text": ""}] * 2}, "spec.files lists /a twice"),
    ({"files": [{"path": "/a", "mode": 420}]}, "spec.files[0].mode must be octal digits in quotes"),
    ({"files": [{"path": "/a", "mode": "0999"}]}, "spec.files[0].mode must be octal"),
    ({"files": [{"path": "/a", "owner": -1}]}, "spec.files[0].owner must be a name"),
    ({"files": [{"path": "/a", "state": "gone"}]}, "spec.files[0].state is"),
    ({"files": [{"path": "/a", "state": "absent", "mode": "0644"}]}, "spec.files[0].mode does not go with"),
    ({"files": [{"path": "/a", "state": "absent"}, {"path": "/a/b", "text": ""}]}, "which the config makes absent"),
    ({"files": [{"path": "/a", "secret": {"name": "app"}}]}, "spec.files[0].secret has no key"),
    ({"files": [{"path": "/a", "secret": {"name": "a/b", "key": "k"}}]}, "spec.files[0].secret.name"),
    ({"files": [{"path": "/a", "template": "\n${node.rack}"}]}, "spec.files[0].template: line 2: ${node.rack} is not"),
    ({"files": [{"path": "/a", "template": "${node.name"}]}, "has no closing }"),
    ({"files": [{"path": "/a", "template": '${node.labels["a"]}'}]}, "is not a label key"),
    ({"units": [{"name": "app"}]}, "spec.units[0]: \"app\" is not a unit name"),
    ({"units": [{"name": "a.service", "text": ""}]}, "spec.units[0].text is empty"),
    ({"users": [{"name": "a:b"}]}, "spec.users[0]: user a:b"),
    ({"kernelArguments": ['a="b']}, "spec.kernelArguments: "),
    ({"packages": [{"name": "a"}, {"name": "ethtool=1"}]}, 'spec.packages[1].name "ethtool=1" is not a package name'),
    ({"packages": [{"name": "a", "version": 1.10}]}, "spec.packages[0].version must be a string"),
    ({"packages": [{"name": "a", "version": ""}]}, "is not one exact version"),
    ({"packages": [{"name": "a", "version": None}]}, "spec.packages[0].version is empty"),
    ({"packages": [{"name": "a", "version": "1.*"}]}, "is not one exact version"),
    ({"packages": [{"name": "a", "version": "1", "state": "absent"}]}, "version does not go with state: absent"),
    ({"kernel": {"package": "--purge"}}, "spec.kernel.package"),
    ({"upgrade": {"exclude": ["a*"]}}, "spec.upgrade has no revision"),
    ({"upgrade": {"revision": "1", "exclude": ["nvidia-.*"]}}, "write a glob"),
])
def test_bad_input_is_refused_with_its_object_and_field(host, spec, words):
    for command in ("validate", "apply"):
        message = host.ctl(command, host_config(**spec), status=1).stderr
        assert "HostConfig 60-test" in message and words in message


def test_likely_slips_are_named(host):
    report = host.ctl("validate", host_config(
        {"path": "/a", "text": "${node.name}"}, {"path": "/b", "template": "{{ inventory_hostname }}"},
        {"path": "/c/*.conf", "state": "absent"})).stdout
    assert all(words in report for words in ("/a: ${node...} stays", "/b: a template replaces only", "is no pattern"))
    assert "every config in the files counts" in host.ctl("plan", pool(), host_config()).stderr
    encrypted = {**host_secret(token="ENC[AES256_GCM,data:x]"), "sops": {"version": "3"}}
    assert "decrypt it first" in host.apply(host_config(TOKEN), encrypted, status=1).stderr
    host.write("/secret.yaml", "stringData:\n  token: *pin-1\n")
    assert "pin-1" not in host.ctl("validate", host.path("/secret.yaml"), status=1).stderr


def test_neither_kind_passes_for_the_other(host):
    misspelt = {**host_config(TOKEN), "kind": "Hostconfig"}
    assert "not HostConfig" in host.apply(misspelt, machine_config(), status=1).stderr
    posing = machine_config(files=[{"path": "/a", "contents": {"source": "refit-secret:app/token"}}])
    assert "only a HostConfig" in host.apply(posing, host_secret(token="x"), status=1).stderr
