# SPDX-License-Identifier: Apache-2.0
"""The limits of docs/limits.md, under a cap on memory and CPU time: what is within them works, the rest is refused."""
import base64
import gzip
import json

import pytest

from lab import objects
from lab.capped import capped, capped_in_cluster, start_capped_coordinator
from lab.instant_agents import InstantAgents
from lab.objects import host_config, host_secret, motd, pool
from lab.requests import maintenance
from lab.support import in_parallel, wait_for

LONGEST_NAME = "--node-name=" + "n" * 253


def files(count, **content):
    return [{"path": f"/etc/many/{number}", **content} for number in range(count)]


def named(count, pattern="p{}", **fields):
    return [{"name": pattern.format(number), **fields} for number in range(count)]


def secret_file(number, key="token", name=None):
    return {"path": f"/etc/secret/{number}", "secret": {"name": name or f"s{number}", "key": key}}


def excluding(part, count):
    return host_config(name=f"part-{part}", upgrade={"revision": "r", "exclude": [
        f"*-{part}-{number}-*" for number in range(count)]})


TOO_LARGE = {
    "files": ("more than 50000 files", lambda: [host_config(*files(50001, text=""))]),
    "units": ("more than 50000 files", lambda: [host_config(units=named(50001, "u{}.service", enabled=True))]),
    "users": ("more than 2000 users", lambda: [host_config(users=named(2001))]),
    "packages": ("more than 10000 entries", lambda: [host_config(packages=named(10001))]),
    "merged packages": ("more than 10000 entries", lambda: [
        host_config(name=f"part-{part}", packages=named(1000, f"p{part}-{{}}")) for part in range(20)]),
    "merged exclusions": ("exclude has more than", lambda: [excluding(part, 1000) for part in range(100)]),
    "one template": ("more than 32 MiB", lambda: [host_config(*files(1, template="${node.name}" * (1 << 20)))]),
    "all templates": ("more than 32 MiB", lambda: [host_config(*files(1000, template="${node.name}" * 1000))]),
    "one Secret in many files": ("more than 32 MiB", lambda: [
        host_secret(token="x" * (1 << 20)), host_config(*[secret_file(number, name="app") for number in range(1000)])]),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_a_host_config_past_a_limit_is_refused_with_that_limit(host, case):
    message, manifests = TOO_LARGE[case]
    status, output = capped(host, "plan", LONGEST_NAME, *manifests())
    assert status == 1 and "LimitExceeded" in output and message in output, output


def test_templates_with_too_many_variables_are_refused(host):
    status, output = capped(host, "validate", host_config(*[
        {"path": f"/{number}", "template": f"${{node.labels[a{number}]}}"} for number in range(65)]))
    assert status == 1 and "more than 64 of a node's values" in output, output


def test_a_thousand_templates_and_five_hundred_secrets_are_applied(host):
    secrets = [host_secret(f"s{number}", token=f"{number:2000}") for number in range(500)]
    config = host_config(*files(1000, template="${node.name} " * 50), *map(secret_file, range(500)))
    status, output = capped(host, "apply", LONGEST_NAME, config, *secrets)
    assert status == 0, output
    assert host.read("/etc/many/999") == ("n" * 253 + " ") * 50 and host.read("/etc/secret/499") == f"{499:2000}"


@pytest.mark.parametrize("spec, last", [
    ({"users": named(2000, sshKeys=["ssh-ed25519 AAAA"])}, "/home/p1999/.ssh/authorized_keys"),
    ({"units": named(5000, "u{}.service", enabled=True, text="[Install]\nWantedBy=a.target\n")}, "u4999.service"),
    ({"files": files(20000, template="${node.name}")}, "/etc/many/19999")], ids=["users", "units", "templates"])
def test_a_host_config_with_thousands_of_entries_is_planned(host, spec, last):
    status, output = capped(host, "plan", "--output=json", LONGEST_NAME, host_config(**spec))
    assert status == 0 and last in output, output[-1000:]


def apt(host, count, simulate="", database=None):
    """Stand-ins for a host with COUNT packages at version 1. Each needs the one whose number is half of its own."""
    host.write("/var/cache/status", "".join(
        f"Package: p{number}\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1\n"
        f"Depends: p{number // 2}\n\n" for number in range(count)))
    host.write("/var/cache/simulation", simulate)
    return ["--tool=dpkg=echo amd64 #", f"--tool=dpkg-query={database or 'cat $REFIT_ROOT/var/cache/status'} #",
            '--tool=apt-get=case "$*" in *update) touch "${3%/settings/*}/lists/a_Packages";; '
            '*) ! grep ^E: $REFIT_ROOT/var/cache/simulation && cat $REFIT_ROOT/var/cache/simulation;; esac #']


def upgrades(count):
    return "".join(f"Inst p{number} [1] (2 Debian [amd64])\n" for number in range(count))


def test_the_most_packages_are_planned(host):
    status, output = capped(host, "plan", "--output=json", *apt(host, 10000, upgrades(10000)),
                            host_config(packages=named(10000, version="2")))
    assert status == 0 and "p9999 1 -> 2" in output, output[-1000:]


def test_an_upgrade_of_thousands_of_packages_with_the_most_exclusions_is_planned(host):
    status, output = capped(host, "plan", "--output=json", *apt(host, 3000, upgrades(3000)), excluding(0, 1000))
    assert status == 0 and "p2999 1 -> 2" in output, output[-1000:]


def test_one_version_that_does_not_exist_among_thousands_is_named(host):
    status, output = capped(host, "plan", *apt(host, 3000, "E: Version '2' for 'p7' was not found\n"),
                            host_config(packages=named(2000, version="2")))
    assert status == 1 and "'p7' was not found" in output, output[-1000:]


def test_the_start_of_a_long_answer_is_not_lost(host):
    database = "cat $REFIT_ROOT/var/cache/status; echo Description: a; yes ' '$(printf %0999d 0) | head -c 20000000"
    status, output = capped(host, "plan", *apt(host, 1, "Remv p0 [1]\n", database),
                            host_config(packages=named(1, state="absent")))
    assert status == 0 and "remove" in output, output


def test_an_answer_that_is_too_long_to_keep_is_refused(host):
    status, output = capped(host, "plan", *apt(host, 1, database="head -c 300000000 /dev/zero"),
                            host_config(packages=named(1, state="absent")))
    assert status == 1 and "LimitExceeded: dpkg-query printed more than 128 MiB" in output, output


@pytest.mark.parametrize("filler", [" ", "\n", "a", "0:"])
def test_a_device_report_takes_any_long_run_in_a_tools_answer(make_host, tmp_path, filler):
    host = make_host(cards=[{}])
    answer = tmp_path / "answer"
    answer.write_text("first\n" + filler * 100000 + "!\nBase MAC: 0123456789ab\n")
    _, output = capped(host, "doctor", f"--report={tmp_path / 'report'}", f"--tool=mstflint=cat {answer} #")
    shown = json.loads((tmp_path / "report").read_text())["cards"][0]["answers"]["mstflint"]
    assert shown.startswith("first") and shown.endswith("Base MAC: MASKED"), output


def test_a_history_that_unpacks_to_millions_of_values_is_refused(bare_fleet):
    bare_fleet.api.create(objects.node("odd"))
    packed = base64.b64encode(gzip.compress(b'{"history":[' + b"{}," * 7000000 + b"{}]}")).decode()
    assert len(packed) < 32768
    bare_fleet.annotate("odd", updates=packed)
    status, output = capped_in_cluster(bare_fleet, "history", "odd")
    assert status == 1 and "refit.dev/updates" in output and "limit" in output, output


@pytest.mark.parametrize("names, message", [(["a"] * 1000, "more than 32 MiB"), (["a", "b", "c"], "more than 1 MiB")])
def test_a_pool_with_too_much_from_secrets_is_not_rendered(bare_fleet, names, message):
    bare_fleet.api.apply(*[host_secret(name, token="x" * (1 << 19)) for name in set(names)], pool(),
                         host_config(*[secret_file(number, name=name) for number, name in enumerate(names)]))
    start_capped_coordinator(bare_fleet)
    bare_fleet.await_condition("MachineConfigPool", "worker", "RenderDegraded", containing=message)


def test_a_secret_with_thousands_of_keys_is_rendered(bare_fleet):
    bare_fleet.api.apply(host_secret(**{f"k{number}": f"{number:200}" for number in range(4000)}), pool(),
                         host_config(*[secret_file(number, f"k{number}", "app") for number in range(4000)]))
    start_capped_coordinator(bare_fleet)
    assert len(wait_for(lambda: bare_fleet.target() and bare_fleet.api.get(
        "Secret", bare_fleet.target(), "refit-targets"), "the target's values")["data"]) == 4000


def ready_message(fleet, name):
    return fleet.condition("NodeMaintenance", name, "Ready").get("message", "")


@pytest.mark.parametrize("spec, message", [
    ({"podSelector": "a," * 2048 + "a"}, "longer than 4096 bytes"),
    ({"podEvictionFilters": [{"byResourceNameRegex": "a"}] * 33}, "32 patterns of 256 bytes"),
    ({"podEvictionFilters": [{"byResourceNameRegex": "a" * 257}]}, "32 patterns of 256 bytes")])
def test_a_node_maintenance_past_a_limit_says_which(bare_fleet, spec, message):
    start_capped_coordinator(bare_fleet)
    bare_fleet.api.create(maintenance("a", drainSpec=spec))
    wait_for(lambda: message in ready_message(bare_fleet, "a"), message)


@pytest.mark.slow
@pytest.mark.parametrize("count, spec", [(1000, {}), (150, {"podSelector": "a," * 2047 + "a", "podEvictionFilters": [
    {"byResourceNameRegex": f"((a|{number}){{1,60}}){{1,40}}"} for number in range(32)]})], ids=["plain", "largest"])
def test_many_requests_for_one_node_hold_up_no_other(bare_fleet, count, spec):
    InstantAgents(bare_fleet, ["a", "b"])
    bare_fleet.annotate("a", hold="true")
    in_parallel(lambda first: [bare_fleet.api.create(maintenance("a", f"r{number}", drainSpec=spec))
                               for number in range(first, count, 4)], range(4))
    start_capped_coordinator(bare_fleet)
    bare_fleet.await_target(bare_fleet.render(pool(maxUnavailable=2), motd("new")), ["b"])
    wait_for(lambda: "comes first" in ready_message(bare_fleet, f"r{count - 1}"), "the last request's status", 120)
