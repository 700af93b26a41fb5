# SPDX-License-Identifier: Apache-2.0
"""Seeded random configs."""
import json
import os
import random

import pytest

from lab.host import snapshot
from lab.ignition import allow_ignition, run_ignition
from lab.objects import data_url, file, machine_config

PATHS = ["/etc/motd", "/etc/a", "/etc/a/b", "/etc/a/b/c", "/etc/a.b", "/etc/link", "/etc/link/x", "/opt", "/opt/x",
         "/lib/x", "/usr/lib/x", "/usr/lib/vendor", "/etc/systemd/system/own.service", "/home/u1/file"]
UNIT = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"


def furnish(host):
    host.write("/usr/lib/vendor", "vendor", 0o755)
    host.write("/usr/lib/systemd/system/vendor.service", UNIT)
    host.write("/etc/systemd/system/own.service", UNIT)
    host.write("/root/.ssh/authorized_keys", "ssh-rsa own\n", 0o600)
    host.path("/etc/systemd/system/multi-user.target.wants").mkdir()
    host.path("/etc/systemd/system/multi-user.target.wants/vendor.service").symlink_to(
        "/lib/systemd/system/vendor.service")
    host.path("/lib").symlink_to("usr/lib")
    host.path("/etc/link").symlink_to("../usr/lib")
    os.setxattr(host.path("/usr/lib/vendor"), "user.x", b"1")


def random_config(rng):
    def some(**choices):
        return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.4}

    parts = {"files": [], "directories": [], "links": []}
    for path in rng.sample(PATHS, rng.randrange(5)):
        owner = some(user=[{"id": 1}, {"name": "daemon"}], group=[{"id": 4}])
        kind, entry = rng.choice([
            ("files", file(path, rng.choice(["", "one", "two"]), **some(mode=[0o600, 0o4755]))),
            ("files", {"path": path, "append": [{"source": data_url("more")}]}),
            ("directories", {"path": path, "overwrite": True, **some(mode=[0o700, 0o2775])}),
            ("links", {"path": path, "target": rng.choice(["motd", "/usr"]), "overwrite": True}),
            ("links", {"path": path, "target": "/usr/lib/vendor", "hard": True, "overwrite": True})])
        parts[kind].append({**entry, **owner})
    units = [{"name": name, **some(contents=[UNIT], enabled=[True, False], mask=[True, False, False],
                                   dropins=[[{"name": "x.conf", "contents": "[Unit]\n"}]])}
             for name in rng.sample(["own.service", "vendor.service", "new.service"], rng.randrange(3))]
    users = [{"name": name, **some(passwordHash=["a", "b"], groups=[["adm"], ["sudo", "adm"]], shell=["/bin/zsh"],
                                   sshAuthorizedKeys=[["ssh-rsa own"], ["ssh-rsa a", "ssh-rsa b"]])}
             for name in rng.sample(["root", "u1", "u2"], rng.randrange(3))]
    return machine_config(units=units, users=users, **parts)


def identities(root):
    return {path: (status.st_ino, status.st_ctime_ns) for path in root.rglob("*") for status in [path.lstat()]}


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(int(os.environ.get("REFIT_SEEDS", 12))))
def test_any_sequence_of_configs_and_then_none_restores_the_tree_and_applying_twice_writes_nothing(host, seed):
    rng = random.Random(seed)
    furnish(host)
    original, applied = snapshot(host.root), 0
    while applied < 6:
        config, before = random_config(rng), snapshot(host.root)
        result = host.apply(config, status=None)
        if result.returncode:
            assert result.stderr.split(":")[0] in ("InvalidConfig", "PathConflict", "UnknownUnit",
                                                   "UnsafePath"), result.stderr
            assert snapshot(host.root) == before
            continue
        applied += 1
        written = identities(host.root)
        assert host.apply(config).stdout == "No changes.\n", json.dumps(config)
        assert identities(host.root) == written
    # A key of the host's own that a later config has revoked comes back only when it is listed again.
    host.apply(machine_config(users=[{"name": "root", "sshAuthorizedKeys": ["ssh-rsa own"]}]))
    host.apply(machine_config())
    homes = {path: entry for path, entry in snapshot(host.root).items() if path in ("/home", "/home/u1", "/home/u2")}
    assert snapshot(host.root) == {**original, **homes}


@pytest.mark.parametrize("seed", range(5))
def test_ignition_gives_the_same_tree(make_host, tmp_path, seed):
    rng = random.Random(seed)
    ours, theirs = make_host(), make_host()
    for host in ours, theirs:
        allow_ignition(host)
    owners = [{}, {"user": {"id": 1}}, {"user": {"name": "daemon"}, "group": {"name": "adm"}}]
    config = machine_config(
        version="3.3.0",
        files=[file(f"/etc/d{rng.randrange(3)}/f{number}", rng.randbytes(rng.randrange(50)), overwrite=True,
                    mode=rng.choice([0o600, 0o644, 0o755]), **rng.choice(owners)) for number in range(10)] +
        [{"path": "/etc/motd", "append": [{"source": "data:,more"}]}, {"path": "/etc/empty"},
         file("/etc/os-release", "replaced", overwrite=True)],
        directories=[{"path": "/etc/d1", "mode": 0o750, **rng.choice(owners)}, {"path": "/srv/plain"}],
        links=[{"path": "/etc/soft", "target": "d0"}, {"path": "/srv/hard", "target": "/etc/empty", "hard": True}],
        units=[{"name": "a.service", "contents": UNIT, "dropins": [{"name": "x.conf", "contents": "[Unit]\n"}]},
               {"name": "b.service", "mask": True}])
    ours.apply(config)

    (tmp_path / "config.ign").write_text(json.dumps(config["spec"]["config"]))
    run_ignition(theirs, tmp_path / "config.ign")
    expected = snapshot(theirs.root)
    del expected["/etc/.ignition-result.json"]
    assert snapshot(ours.root) == expected
