# SPDX-License-Identifier: Apache-2.0
"""Whatever a step relies on is on the disk before that step, by the rules of POSIX and so on any file system."""
import pytest

from lab import catalog, disk_trace
from lab.debs import AptHost
from lab.disk_trace import is_below
from lab.objects import file, host_config, machine_config, policy, rule

STORE = "/var/lib/refit"
JOURNAL = f"{STORE}/journal.json"
LOCKS = {f"{STORE}/lock", "/etc/.pwd.lock"}
OLD = machine_config(files={"/etc/changed": "1", "/etc/edited": "1", "/etc/gone/file": "1", "/etc/motd": "1"})
NEW = machine_config(files=[file("/etc/changed", "2"), file("/etc/edited", "2"), file("/etc/os-release", "2"),
                            file("/etc/new/below", "2")], users=[{"name": "root", "passwordHash": "$6$x"}])


def traced_apply(host, *arguments, **options):
    log = host.directory / "trace"
    # The leak checker cannot run under strace.
    host.apply(*arguments, prefix=("env", "LSAN_OPTIONS=detect_leaks=0", *disk_trace.strace(log)), **options)
    return list(disk_trace.changes(log, host.root))


@pytest.mark.parametrize("healthy", [True, False], ids=["commit", "rollback"])
def test_the_journal_is_never_ahead_of_the_files_nor_the_files_ahead_of_the_journal(host, healthy):
    host.apply(OLD)
    host.write("/etc/edited", "someone else's")
    checked = policy(disruption={"files": [rule("/", "None")]}, health={"timeout": "0", "commands": [["check"]]})
    check = "true" if healthy else 'grep -q 1 "$REFIT_ROOT/etc/changed"'
    changes = traced_apply(host, f"--tool=check={check}", NEW, checked, status=0 if healthy else 1)
    assert host.read("/etc/edited") == ("2" if healthy else "someone else's")

    saves = [at_risk for path, at_risk in changes if path == JOURNAL]
    switches = {path: at_risk for path, at_risk in reversed(changes) if is_below(path, "/etc")}
    assert len(saves) >= 2 and {"/etc/edited", "/etc/gone", "/etc/new"} <= set(switches)
    for at_risk in saves:
        assert at_risk - LOCKS == set()
    for path, at_risk in switches.items():
        assert not [each for each in at_risk - LOCKS if is_below(each, STORE)], path
    assert JOURNAL not in changes[-1][1]


def test_the_journal_is_never_ahead_of_a_packages_files(host, files, tmp_path):
    apt = AptHost(host, files, tmp_path)
    catalog.build("deb", tmp_path, "other-1")
    apt.publish("other-1")
    changes = traced_apply(host, *apt.options, host_config(packages=[{"name": "other"}]))
    assert any(is_below(path, "/usr/share/other") for path, _ in changes)
    assert not [each for path, at_risk in changes if path == JOURNAL for each in at_risk if is_below(each, "/usr")]
