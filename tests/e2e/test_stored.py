# SPDX-License-Identifier: Apache-2.0
"""What each release has stored, on a host and in a cluster, opens whole."""
import base64
import gzip
import json
import re
import shutil

import pytest

from lab.bluefield.bmc import Bmc
from lab.cards import await_cards, pushes
from lab.debs import AptHost
from lab.host import Host, snapshot
from lab.objects import host_config, machine_config, motd, policy, pool, quiet_policy
from lab.others import append, displaced, useradd
from lab.pki import Authority
from lab.requests import await_rest, await_stage, end
from lab.support import BUILD, TOP, free_port, run, wait_for
from stored import record_fleet
from stored.archive import unpack
from stored.record_cards import CARD
from stored.record_host import config, furnish
from stored.record_packages import STOCK

FIRST = TOP / "tests/stored/0.1.0"
# The entries that today's Refit reads otherwise than that release did.
NEW_READINGS = {FIRST: {"ssh.service", "sshd.service", "alias.service", "real.service", "moved.service", "x.conf",
                        "subuid"}}


def releases_with(recording, slow=lambda release: False):
    return pytest.mark.parametrize("release", [
        pytest.param(path.parent, id=path.parent.name, marks=[pytest.mark.slow] * slow(path.parent))
        for path in sorted(TOP.glob(f"tests/stored/*/{recording}"))])


def is_later(release):
    """A restore takes ten seconds, so CI opens only the oldest release's exports."""
    return release != FIRST


@releases_with("export.jsonl", is_later)
def test_a_rollout_that_an_earlier_release_began_is_finished_and_can_be_undone(bare_fleet, release):
    fleet = bare_fleet
    host = fleet.hosts["host-1"] = Host(fleet.directory / "host-1", "host-1", cards=[{}])
    pristine = snapshot(host.root)
    unpack(host, release / "host.tar.gz")
    fleet.ctl("restore", release / "export.jsonl")
    target = fleet.target()

    fleet.set_ready(host.name, True)
    # Where the open update's health check looks for it.
    host.start_agent(shutil.copy(fleet.plane.node_kubeconfig(host.name), "/run"))
    fleet.start_coordinator()
    fleet.await_target(target, [host.name])
    await_cards(fleet)
    fleet.await_condition("DPUSet", "cards", "Ready")
    assert (fleet.target(), host.read("/etc/motd"), host.reboots(), pushes(host)) == (target, "two", 0, [0])
    assert not fleet.nodes[host.name].unschedulable and fleet.nodes[host.name].labels["tier"] == "gpu"
    assert target in host.ctl("history").stdout

    fleet.roll(policy(), machine_config())
    fleet.await_node(host.name, lambda node: "tier" not in node.labels)
    assert {path: entry for path, entry in snapshot(host.root).items() if not path.startswith("/home")} == pristine
    assert host.path("/home/ops").is_dir() and host.read("/home/ops/.ssh/authorized_keys") is None


def connect_a_bmc(fleet, card):
    authority = Authority(fleet.directory / "bmc-pki")
    bmc = Bmc(card, authority.issue("bmc"))
    fleet.closers.append(bmc.stop)
    fleet.api.patch("Secret", "refit-bmc", {"stringData": {"ca.crt": authority.certificate.read_text()}})
    fleet.api.patch("DPUDevice", "mthost1x0", {"spec": {"bmcPort": bmc.port}})


@releases_with("cards-rshim.jsonl", is_later)
@pytest.mark.parametrize("interface", ["rshim", "redfish"])
def test_upgrading_neither_flashes_nor_resets_a_card_even_under_repair(bare_fleet, release, interface):
    fleet = bare_fleet
    host = fleet.hosts["host-1"] = Host(fleet.directory / "host-1", "host-1", cards=[CARD])
    unpack(host, release / f"cards-{interface}.tar.gz")
    fleet.ctl("restore", release / f"cards-{interface}.jsonl")
    if interface == "redfish":
        connect_a_bmc(fleet, host.cards[0])
    fleet.api.apply(quiet_policy(drift="Repair"))
    fleet.set_ready(host.name, True)
    host.start_agent(fleet.plane.node_kubeconfig(host.name), *host.vendor_tools())
    fleet.start_coordinator(f"--dpu-install-interface={interface}", f"--listen=127.0.0.1:{free_port()}",
                            f"--image-cache={fleet.directory}/cache")
    # An update of the host plans its cards anew.
    fleet.roll(pool(), motd("one"))
    await_cards(fleet)
    fleet.await_quiet()
    fleet.await_condition("DPUSet", "cards", "Ready")
    assert (host.cards[0]["events"], host.reboots(), fleet.drains(host.name)) == ([], 0, 0)


def configure(host, archive):
    """Makes HOST one that an earlier release has configured, and returns what it was before that."""
    furnish(host)
    pristine = snapshot(host.root)
    shutil.rmtree(host.path("/etc"))
    unpack(host, archive)
    return pristine


def without_homes(tree):
    return {path: entry for path, entry in tree.items() if not path.startswith("/home")}


@releases_with("entries.tar.gz")
def test_upgrading_changes_nothing_and_every_entry_can_still_leave(host, release):
    pristine = configure(host, release / "entries.tar.gz")
    before, new_readings = snapshot(host.root), NEW_READINGS.get(release, set())
    for _ in range(2):
        plan = host.plan(config())
        assert plan["changes"] == [] and all("this release of Refit reads" in text for text in plan["notices"])
        assert {text.split()[0].rsplit("/", 1)[1] for text in plan["notices"]} == new_readings
        assert ("this release of Refit reads" in host.ctl("doctor", status=None).stdout) == bool(new_readings)
        host.apply(config())
        assert snapshot(host.root) == before
    host.apply(machine_config())
    assert without_homes(snapshot(host.root)) == pristine and host.path("/home/ops").is_dir()


@releases_with("entries.tar.gz")
def test_what_others_wrote_under_an_earlier_release_is_theirs(host, release):
    configure(host, release / "entries.tar.gz")
    for path in ("/etc/fstab", "/etc/os-release", "/var/lib/app/db", "/opt/app/conf"):
        append(host, path, "theirs\n")
    useradd(host, "x")
    host.write("/etc/shadow", host.read("/etc/shadow").replace("$6$x", "$6$rotated"), 0o640)
    host.apply(machine_config())
    assert [host.read(path) for path in ("/etc/fstab", "/var/lib/app/db", "/opt/app/conf")] == \
        ["stock\ntheirs\n", "seedtheirs\n", "onetheirs\n"]
    assert host.read("/etc/os-release").endswith("theirs\n") and "root:$6$rotated" in host.read("/etc/shadow")
    assert host.path("/etc/os-release").stat().st_mode & 0o777 == 0o644 and "\nx:" in host.read("/etc/passwd")


@releases_with("entries-mid-update.tar.gz")
def test_an_update_that_an_earlier_release_left_open_is_undone_around_the_work_of_others(host, release):
    pristine = configure(host, release / "entries-mid-update.tar.gz")
    assert host.read("/etc/motd") == "two"
    append(host, "/opt/app/conf", " and theirs")
    append(host, "/root/.ssh/authorized_keys", "ssh-rsa THEIRS\n")
    assert "Took back" in host.ctl("rollback", "--tool=other=true").stdout
    assert [host.read(path) for path in ("/etc/motd", "/etc/hard", "/opt/app/conf")] == ["one"] * 3
    assert displaced(host, "/opt/app/conf") == ["two and theirs"]
    assert sorted(host.read("/root/.ssh/authorized_keys").splitlines()) == ["ssh-rsa OWN", "ssh-rsa THEIRS"]
    host.write("/root/.ssh/authorized_keys", "ssh-rsa OWN\n", 0o600)
    host.apply(machine_config())
    assert without_homes(snapshot(host.root)) == pristine


def test_under_repair_a_new_reading_waits_for_a_retry_and_the_node_names_it(fleet):
    host = fleet.add_host("host-1", prepare=lambda host: configure(host, FIRST / "entries.tar.gz"))
    before = snapshot(host.root)
    fleet.roll(pool(), quiet_policy(drift="Repair"), config())
    node = fleet.await_node("host-1", lambda node: node.json("progress").get("newReading"))
    assert node.state == "Done" and "multi-user.target.wants/ssh.service (present)" in node.progress
    host.write("/etc/soft.new", "")
    host.path("/etc/soft.new").rename(host.path("/etc/soft"))
    wait_for(host.path("/etc/soft").is_symlink, "a repair")
    assert (snapshot(host.root), host.reboots()) == (before, 0)

    fleet.await_node("host-1", lambda node: node.state == "Done" and node.json("progress").get("newReading"))
    fleet.ctl("retry", "worker")
    wait_for(lambda: host.reboots() == 1, "the reboot that units need")
    fleet.await_node("host-1", lambda node: node.state == "Done" and not node.slot)
    assert sorted(path.name for path in host.path("/etc/systemd/system").rglob("*.wants/*")) == \
        ["moved.service", "real.service"]
    assert host.read("/etc/systemd/system/off.service.d/x.conf") == "" and "ops:" in host.read("/etc/subuid")
    assert host.plan(config())["notices"] == []


def boot(host, apt):
    for stage in "--recover", "--resume":
        run(BUILD / "refit-agent", f"--root={host.root}", stage, *apt.options,
            f"--reboot-command={host.reboot_command}")


@releases_with("packages-mid-update.tar.gz")
def test_a_change_of_packages_that_waited_for_its_reboot_is_committed_and_can_leave(host, files, release):
    apt = AptHost(host, files, None)
    unpack(host, release / "packages-mid-update.tar.gz")
    boot(host, apt)
    assert (apt.installed(), host.reboots()) == (["helper-1", "tool-1"], 0)
    host.apply(*apt.options, host_config())
    assert "tool-1" not in apt.installed()


@releases_with("packages-cut-short.tar.gz")
def test_a_change_of_packages_that_lost_its_power_is_undone_with_no_repository(host, files, release):
    apt = AptHost(host, files, None)
    unpack(host, release / "packages-cut-short.tar.gz")
    assert "app-5:half-configured" in apt.installed()
    boot(host, apt)
    assert (apt.installed(), host.read("/etc/app/edited.conf"), host.read("/etc/motd")) == (STOCK, "theirs", "stock\n")
    assert "Interrupted" in host.ctl("history").stdout
    apt.check_database()


@releases_with("fleet.jsonl", is_later)
def test_requests_a_held_rollback_and_an_early_kernel_go_on_where_they_were(bare_fleet, release):
    def disruptions():
        return {name: (host.reboots(), fleet.drains(name)) for name, host in fleet.hosts.items()}
    fleet = bare_fleet
    fleet.ctl("restore", release / "fleet.jsonl")
    fleet.api.apply(*map(json.loads, (release / "fleet-grants.jsonl").read_text().splitlines()))
    targets = fleet.target(), fleet.target("kernel")
    for name in *record_fleet.WORKERS, "kernel":
        host = fleet.hosts[name] = Host(fleet.directory / name, name)
        host.path("/etc/motd").unlink()
        unpack(host, release / f"fleet-{name}.tar.gz")
        if name == "rebooting":
            host.reboot()
        fleet.set_ready(name, True)
        record_fleet.start_agent(host, shutil.copy(fleet.plane.node_kubeconfig(name), "/run"))
    # Restored Nodes in the middle of their work count in every budget, which would cost this one its slot.
    fleet.annotate("kernel", hold="true")
    resting = fleet.hosts["resting"]
    before = snapshot(resting.root)
    fleet.start_coordinator()

    await_rest(fleet, "rebooting")
    for name in "lent", "draining":
        await_stage(fleet, name, "Ready")
        assert fleet.nodes[name].unschedulable
        end(fleet, name)
    fleet.annotate("kernel", hold=None)
    fleet.await_target(targets[1], ["kernel"])
    # The repository is gone, so this is the kernel that was installed before.
    assert fleet.hosts["kernel"].read("/proc/sys/kernel/osrelease") == record_fleet.NEW_KERNEL
    assert disruptions()["asked"] == (0, 0)
    fleet.ctl("resume", "asked")
    wait_for(fleet.hosts["asked"].reboots, "the reboot that was asked for")
    await_rest(fleet)
    fleet.await_condition("MachineConfigPool", "worker", "Updated", containing="rolled back")
    assert disruptions() == {"resting": (0, 0), "rebooting": (1, 1), "asked": (1, 1), "lent": (0, 1),
                             "draining": (0, 1), "kernel": (1, 1)}
    assert (fleet.target(), fleet.target("kernel")) == targets and snapshot(resting.root) == before
    assert [resting.read(f"/etc/app/{name}") for name in ("text", "node", "token")] == \
        ["two", "resting in r1", "made up 2"]
    assert "/etc/app/text" in fleet.ctl("history", "resting") and "displaced" in resting.ctl("history").stdout

    resting.write("/etc/app/text", "theirs again")
    fleet.ctl("rollback", "--lift", "worker")
    wait_for(lambda: resting.read("/etc/app/text") == "bad", "the end of the rollback")
    assert displaced(resting, "/etc/app/text") == ["theirs", "theirs again"]
    fleet.await_target(fleet.render(host_config()), record_fleet.WORKERS)
    assert (resting.read("/etc/motd"), resting.path("/etc/app").exists()) == ("stock\n", False)


@releases_with("fleet.jsonl")
def test_a_recording_names_no_path_of_the_machine_that_made_it(release):
    own_paths = re.compile(rb"(?<![\w/.])/(?:tmp|root/\w|home/(?!ops))[\w/.-]*|" + re.escape(bytes(TOP / "tests")))
    for path in release.iterdir():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        secrets = [item for line in content.splitlines() if path.suffix == ".jsonl"
                   and (item := json.loads(line)).get("kind") == "Secret"]
        content += b"\n".join(base64.b64decode(value) for item in secrets for value in item["data"].values())
        assert not own_paths.findall(content), path
