# SPDX-License-Identifier: Apache-2.0
"""A HostConfig's packages and upgrade with the real apt and dnf, on an offline root whose boots are simulated."""
import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from lab import catalog
from lab.debs import AptHost, build_deb
from lab.host import snapshot
from lab.objects import host_config, policy, pool, rule
from lab.rpms import DnfHost
from lab.support import BUILD, TOP, run, wait_for

STOCK = ["app-1", "lib-1", "nvidia-a-1", "other-1"]
NEWER = ["app-2", "lib-2", "helper-1", "nvidia-a-2", "other-2"]
UNHEALTHY = "--tool=check=test -e \"$REFIT_ROOT/usr/share/app/only-in-1\"", policy(
    health={"timeout": "0", "commands": [["check"]]})
BOOKKEEPING = ("var", "root", "proc")
on_apt = pytest.mark.parametrize("system", ["deb"], indirect=True)
on_both = pytest.mark.parametrize("system", ["deb", "rpm"], indirect=True)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


class System:
    """A host with STOCK installed. It has the members of an AptHost or a DnfHost too."""

    def __init__(self, kind, host, server, built):
        self.kind, self.host, self.built = kind, host, built
        self.manager = (AptHost if kind == "deb" else DnfHost)(host, server, built)
        self.install(*STOCK)
        self.stock = self.installed()

    def __getattr__(self, name):
        return getattr(self.manager, name)

    def build(self, labels):
        for label in labels:
            if not (self.built / f"{label}.{self.kind}").exists():
                catalog.build(self.kind, self.built, label)
        return labels

    def install(self, *labels):
        self.manager.install(*self.build(labels))

    def publish(self, *labels):
        self.withdraw()
        self.manager.publish(*self.build(labels))

    def version(self, number):
        return f"{number}-1" if self.kind == "rpm" else str(number)

    def words(self):
        return (*self.options, "--reboot", f"--reboot-command={self.host.reboot_command}")

    def apply(self, *arguments, **options):
        return self.host.apply(*self.words(), *arguments, **options)

    def start(self, config, **options):
        return subprocess.Popen([BUILD / "refitctl", f"--root={self.host.root}", "apply", *self.words(),
                                 self.host.save(config)], **options)

    def refusal(self, *arguments):
        before = self.installed(), self.host.reboots()
        said = self.apply(*arguments, status=1).stderr
        assert (self.installed(), self.host.reboots()) == before
        return said

    def plan(self, *arguments):
        return self.host.plan(*self.options, *arguments)

    def state(self):
        return self.installed(), self.automatic(), snapshot(self.host.root, BOOKKEEPING)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return tmp_path_factory.mktemp("packages")


@pytest.fixture(params=["deb", slow("rpm")])
def system(request, host, files, built):
    return System(request.param, host, files, built)


def packages(*entries, files=(), **spec):
    """An entry is "NAME", "NAME=VERSION", "-NAME" for an absent one, or a mapping."""
    def spell(entry):
        name, _, version = entry.lstrip("-").partition("=")
        return {"name": name, **({"version": version} if version else {}),
                **({"state": "absent"} if entry[0] == "-" else {})}
    return host_config(*files, packages=[spell(each) if isinstance(each, str) else each for each in entries], **spec)


def changes(plan):
    return sorted(f"{each['change']} {each['detail']}" for each in plan["changes"]
                  if each.get("subject") == "package")


def meanwhile(command, **spec):
    """Runs COMMAND between the downloads and the changes, where a cluster would drain."""
    return f"--tool=meanwhile={command}", policy(
        hooks={"beforeApply": [{"name": "meanwhile", "command": ["meanwhile"]}]}, **spec)


def test_the_plan_lists_every_change_from_version_to_version_and_changes_nothing(system):
    system.publish(*NEWER)
    before, one, two = system.state(), system.version(1), system.version(2)
    plan = system.plan(packages("app=2", "-other"))
    assert changes(plan) == [f"change app {one} -> {two}", f"change lib {one} -> {two}", f"install helper {one}",
                             f"remove other {one}"]
    assert plan["action"] == "drain, reboot" and system.state() == before
    assert not list(system.host.root.rglob("refit-plan-*")) and not system.host.path("/var/cache/refit").exists()


@pytest.mark.sampled
@on_both
def test_an_update_needs_no_repository_after_its_download_and_keeps_marks_and_edits(system, files):
    system.publish(*NEWER)
    system.mark_automatic("lib")
    system.host.write("/etc/app/edited.conf", "mine")
    system.host.write("/etc/apt/apt.conf.d/50new", 'DPkg::Options {"--force-confnew";};\n')
    config = packages("app=2", "-other")
    system.apply(*meanwhile(f"rm -r {files.directory}/*"), config)
    assert system.installed() == ["app-2", "helper-1", "lib-2", "nvidia-a-1"]
    assert (system.automatic(), system.host.reboots()) == (["helper", "lib"], 1)
    assert system.host.read("/etc/app/edited.conf") == "mine" and "2" in system.host.read("/etc/app/plain.conf")
    assert system.plan(config)["changes"] == []


@pytest.mark.parametrize("system, offered", [
    ("deb", []), slow("rpm", []), slow("deb", STOCK), slow("rpm", STOCK)], indirect=["system"],
    ids=["deb-rebuilt", "rpm-rebuilt", "deb-downloaded", "rpm-downloaded"])
def test_a_rollback_restores_versions_marks_and_config_files_with_the_repository_gone(system, files, offered):
    system.publish(*NEWER, *offered)
    system.mark_automatic("lib")
    system.mark_automatic("other")
    system.host.write("/etc/app/edited.conf", "mine, and longer than it was", 0o600)
    before = system.state()
    result = system.apply(UNHEALTHY[0], *meanwhile(f"rm -r {files.directory}/*", health=UNHEALTHY[1]["spec"]["health"]),
                          packages("app=2", "-other"), status=1)
    assert "Unhealthy" in result.stderr and system.state() == before and system.host.reboots() == 2
    system.check_database()
    assert not any(system.host.path("/var/lib/refit/packages/copies").iterdir())

    # The package manager must still know which file was edited.
    system.publish(*NEWER)
    system.apply(packages("app=2", "other"))
    assert system.host.read("/etc/app/edited.conf").startswith("mine")
    assert "2" in system.host.read("/etc/app/plain.conf")


@pytest.mark.slow
def test_an_earlier_config_gets_its_version_back_with_no_repository(system):
    system.publish(*NEWER)
    system.apply(packages("other=1"))
    system.apply(packages("other=2"))
    system.withdraw()
    system.host.ctl("rollback", *system.words())
    assert system.installed() == system.stock


def test_a_package_that_needs_exactly_the_same_version_goes_back_too(system):
    system.remove("app")
    system.install("twin-1")
    system.publish("twin-2", "lib-2")
    system.apply(packages("twin=1"))
    system.apply(packages("twin=2"))
    system.withdraw()
    system.host.ctl("rollback", *system.words())
    assert system.installed() == ["lib-1", "nvidia-a-1", "other-1", "twin-1"]


def test_an_entry_that_leaves_says_that_its_package_stays(system):
    system.apply(packages("-other"))
    assert "The entry for other has left the config, and the package stays" in system.apply(host_config()).stdout


@pytest.mark.slow
def test_an_upgrade_brings_nothing_excluded_or_absent_and_names_what_it_keeps_back(system):
    system.publish("other-3", "nvidia-a-2", "nvidia-b-1", "lib-2")
    excluding = {"revision": "a", "exclude": ["nvidia-*"]}
    plan = system.plan(host_config(upgrade=excluding))
    assert [each.split()[1] for each in changes(plan)] == ["lib"]
    assert "The config keeps these from their newer versions: nvidia-a, other." in plan["notices"]
    plan = system.plan(packages("-nvidia-b", upgrade={"revision": "a"}))
    assert [each.split()[1] for each in changes(plan)] == ["lib", "nvidia-a"]
    system.apply(packages("other=3", upgrade=excluding))
    assert system.installed() == ["app-1", "lib-2", "nvidia-a-1", "nvidia-b-1", "other-3"]


def test_an_upgrade_with_no_repository_is_refused(system):
    system.host.write("/etc/apt/sources.list" if system.kind == "deb" else "/etc/dnf/dnf.conf",
                      "" if system.kind == "deb" else "[main]\nreposdir=\n")
    assert "repositor" in system.refusal(host_config(upgrade={"revision": "a"}))


@pytest.mark.slow
@on_apt
def test_a_package_that_someone_left_half_configured_is_found_before_the_drain(system):
    system.publish(*NEWER)
    with pytest.raises(RuntimeError):
        system.install("broken-1")
    assert "PackageConflict: an earlier install has left broken half" in system.refusal(packages("other=2"))
    system.apply("--tool=check=test -e \"$REFIT_ROOT/usr/share/broken\"", UNHEALTHY[1], packages("-broken"), status=1)
    assert "broken-1:half-configured" in system.installed() and "Unhealthy" in system.host.ctl("history").stdout
    system.apply(packages("other=2", "-broken"))
    system.check_database()


@pytest.mark.parametrize("entry", ["app=3", slow("clingy")])
def test_a_script_that_fails_undoes_the_whole_update(system, entry):
    system.publish("app-3", "lib-2", "helper-1", "clingy-1", "other-2")
    before = system.state()
    result = system.apply("--tool=check=test ! -e \"$REFIT_ROOT/usr/share/clingy\"", UNHEALTHY[1],
                          packages(entry, "other=2"), status=1)
    assert ("Unhealthy" if entry == "clingy" else "CommandFailed") in result.stderr and "\\x" not in result.stderr
    assert system.state() == before
    system.check_database()


def descendants(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return [pid, *(each for child in children for each in descendants(child))]


@pytest.mark.parametrize("version", ["4", slow("5")], ids=["unpacking", "configuring"])
def test_a_power_cut_inside_the_package_manager_ends_wholly_old(system, version):
    host = system.host
    system.publish(f"app-{version}", "lib-2", "helper-1")
    before = system.state()
    os.mkfifo(host.path("/gate"))
    config = packages(f"app={version}", "-other", files=[{"path": "/etc/app/plain.conf", "text": "ours"}])
    with system.start(config) as ctl:
        def open_gate():
            assert ctl.poll() is None
            try:
                return os.open(host.path("/gate"), os.O_WRONLY | os.O_NONBLOCK)
            except OSError:
                return None
        gate = wait_for(open_gate, "a script to reach the gate")
        for pid in descendants(ctl.pid):
            os.kill(pid, signal.SIGKILL)
    os.close(gate)
    host.path("/gate").unlink()
    assert system.installed() != system.stock

    host.reboot()
    for stage in ("--recover", "--resume"):
        run(BUILD / "refit-agent", f"--root={host.root}", stage, *system.options,
            f"--reboot-command={host.reboot_command}")
    assert system.state() == before and "Interrupted" in host.ctl("history").stdout
    assert host.reboots() == 2, "services have started among half-installed packages"
    system.check_database()


def test_what_nobody_asked_for_is_refused_by_name(system):
    system.publish(*NEWER, "rival-1", "tool-1")
    assert "PackageConflict: the update would remove other," in system.refusal(packages("rival"))
    assert "would remove app," in system.refusal(packages("-lib"))
    for entries in (["app=2", "lib=1"], ["tool", "-helper"]):
        said = system.refusal(packages(*entries))
        assert "Package" in said and entries[1].strip("-").split("=")[0] in said
    for entry in ("nowhere", "app=9"):
        said = system.refusal(packages(entry))
        assert "PackageUnavailable" in said and entry.split("=")[0] in said
    system.apply(packages("rival", "-other"))
    assert system.installed() == ["app-1", "lib-1", "nvidia-a-1", "rival-1"]


@pytest.mark.slow
def test_a_hold_is_respected_unless_the_entry_ignores_it_and_stays(system):
    system.publish(*NEWER)
    system.hold("lib")
    for entry in ("lib=2", "-lib"):
        assert "lib has to change, but this host holds it" in system.refusal(packages(entry))
    assert "ignoreHold" in system.refusal(packages("app=2"))
    system.apply(host_config(upgrade={"revision": "1"}))
    assert system.installed() == ["app-1", "lib-1", "nvidia-a-2", "other-2"]

    config = packages({"name": "lib", "version": "2", "ignoreHold": True})
    system.apply("--tool=check=grep -q 1 -r \"$REFIT_ROOT/usr/share/lib\"", UNHEALTHY[1], config, status=1)
    assert "holds it" in system.refusal(packages("lib=2"))
    system.apply(config)
    assert "lib-2" in system.installed()
    assert system.kind == "rpm" or system.run("apt-mark", "showhold").split() == ["lib"]


def test_a_revision_upgrades_the_rest_once(system):
    def revision(name):
        return packages("other=1", upgrade={"revision": name, "exclude": ["nvidia-*"]})
    assert "DownloadFailed" in system.refusal(revision("a"))
    system.publish("lib-2", "nvidia-a-2", "other-2")
    system.apply(revision("a"))
    assert system.installed() == ["app-1", "lib-2", "nvidia-a-1", "other-1"]
    system.publish(*NEWER)
    assert system.plan(revision("a"))["changes"] == []
    system.apply(revision("b"))
    assert system.installed() == ["app-2", "helper-1", "lib-2", "nvidia-a-1", "other-1"]
    system.withdraw()
    assert "has had upgrade.revision a" in system.apply(revision("a")).stdout
    assert "the packages stay as they are" in system.apply(host_config()).stdout and system.host.reboots() == 2


@pytest.mark.slow
def test_a_tool_takes_no_drain_a_service_does_and_a_rule_says_less(system):
    system.publish(*NEWER, "tool-1", "daemon-1")
    rules = policy(disruption={"packages": [rule("oth*", "None"), rule("app", "Drain", "Restart app.service")]})
    assert [system.plan(rules, packages(entry))["action"] for entry in ("tool", "daemon", "other=2", "app=2")] == \
        ["none", "drain, reboot", "none", "drain, reboot"]
    system.apply(rules, packages("tool", "other=2"))
    assert system.host.reboots() == 0 and {"tool-1", "other-2"} < set(system.installed())


@pytest.mark.slow
def test_a_package_leaves_only_if_refit_installed_it_and_nothing_needs_it(system):
    system.publish(*NEWER, "tool-1")
    system.apply(packages("tool", "other=2"))
    system.withdraw()
    system.apply(host_config())
    assert system.installed() == ["app-1", "lib-1", "nvidia-a-1", "other-2"]
    system.publish(*NEWER, "tool-1")
    system.apply(packages("tool"))
    assert "The package helper stays" in system.apply(packages("app=2")).stdout
    assert system.installed() == ["app-2", "helper-1", "lib-2", "nvidia-a-1", "other-2"]


def test_a_package_cannot_overwrite_a_managed_file(system):
    system.publish("rude-1")
    files = [{"path": "/usr/share/rude/data", "text": "ours"}, {"path": "/etc/motd", "text": "ours"},
             {"path": "/usr/share/rude/cron", "state": "absent"}]
    config = packages("rude", files=files)
    system.apply(config)
    assert [system.host.read(each["path"]) for each in files] == ["ours", "ours", None]
    assert system.plan(config)["changes"] == []
    system.apply(packages("rude"))
    assert system.host.read("/usr/share/rude/data").strip() == "theirs"


def test_someone_elses_change_is_drift_and_is_not_rolled_back(system):
    system.publish(*NEWER)
    system.apply(packages("other=1", "-helper", "nvidia-a"))
    system.remove("other")
    system.remove("nvidia-a")
    system.install("other-2", "helper-1")
    report = system.host.ctl("doctor", *system.options, status=None).stdout
    assert all(words in report for words in (f"package other: drift (version {system.version(2)}, not 1)",
                                             "package helper: drift (installed)", "package nvidia-a: drift (missing)"))

    theirs = system.shell_command("dpkg") + " -i" if system.kind == "deb" else system.shell_command("rpm") + " -U"
    result = system.apply(*meanwhile(f"{theirs} {system.built}/lib-2.{system.kind}"), packages("app=2"), status=1)
    assert "someone else has just changed the package lib" in result.stderr
    assert system.installed() == ["app-1", "helper-1", "lib-2", "other-2"]


def test_a_hold_that_comes_after_the_plan_is_respected(system):
    system.publish(*NEWER)
    hold = f"{system.shell_command('apt-mark')} hold other" if system.kind == "deb" else \
        'mkdir -p "$REFIT_ROOT/etc/dnf/plugins"; echo "other-0:1-1.*" >"$REFIT_ROOT/etc/dnf/plugins/versionlock.list"'
    assert "just put a hold on the package other" in system.refusal(*meanwhile(hold), packages("other=2"))


def test_a_removal_does_not_take_along_a_package_that_came_after_the_plan(system):
    system.build(["tool-2"])
    theirs = system.shell_command("dpkg" if system.kind == "deb" else "rpm") + " -i"
    result = system.apply(*meanwhile(f"{theirs} {system.built}/tool-2.{system.kind}"), packages("-other"), status=1)
    assert "tool" in result.stderr and system.installed() == [*system.stock, "tool-2"]


@pytest.mark.slow
@pytest.mark.parametrize("system", ["rpm"], indirect=True)
def test_ignoring_one_hold_does_not_lift_dnfs_exclude_for_another_entry_or_a_dependency(system):
    system.publish(*NEWER)
    settings = system.host.read("/etc/dnf/dnf.conf")
    system.host.write("/etc/dnf/dnf.conf", settings.replace("[main]\n", "[main]\nexclude=lib other\n"))
    lifted = {"name": "lib", "version": "2", "ignoreHold": True}
    assert "other" in system.refusal(packages(lifted, "other=2"))
    said = system.refusal(packages({"name": "app", "version": "2", "ignoreHold": True}))
    assert "PackageConflict: ignoreHold covers only its own package" in said and "lib-2" in said
    system.apply(packages(lifted, "app=2"))
    assert system.installed() == ["app-2", "helper-1", "lib-2", "nvidia-a-1", "other-1"]


def test_a_file_of_no_package_that_a_package_overwrites_takes_a_drain_and_comes_back(system):
    system.publish("packaged-1")
    system.host.write("/usr/bin/by-hand", "from a tarball", 0o755)
    before = system.state()
    result = system.apply("--tool=check=grep -q tarball \"$REFIT_ROOT/usr/bin/by-hand\"", UNHEALTHY[1],
                          packages("packaged"), status=1)
    assert "Unhealthy" in result.stderr and system.state() == before and system.host.reboots() == 2


@pytest.mark.sampled
@pytest.mark.parametrize("healthy", [True, False], ids=["committed", "undone"])
def test_a_change_of_packages_that_the_first_release_left_open_is_finished(host, files, built, healthy):
    apt = AptHost(host, files, built)
    run("tar", "-xzf", TOP / "tests/stored/0.1.0/packages-mid-update.tar.gz", "--numeric-owner", "-C", host.root)
    if not healthy:
        apt.run("dpkg", "--remove tool")
    run(BUILD / "refit-agent", f"--root={host.root}", "--resume", *apt.options,
        f"--reboot-command={host.reboot_command}")
    assert ("NotInEffect" in host.ctl("history").stdout) != healthy
    assert apt.installed() == (["helper-1", "tool-1"] if healthy else ["other-1"])
    apt.check_database()
    host.apply(*apt.options, host_config())
    assert "tool-1" not in apt.installed() and "other-1" not in apt.installed()


def test_a_later_config_replaces_the_entry_for_a_package_and_excludes_add_up(system):
    system.publish(*NEWER)
    first = packages("-other", "lib=2", name="50-first", upgrade={"revision": "a", "exclude": ["nvidia-*"]})
    second = packages("other=2", name="60-second", upgrade={"revision": "b", "exclude": ["app"]})
    one, two = system.version(1), system.version(2)
    assert changes(system.plan(second, first)) == [f"change lib {one} -> {two}", f"change other {one} -> {two}"]


def test_a_busy_package_manager_is_waited_for(system):
    system.publish(*NEWER)
    host = system.host
    path = "/var/lib/dpkg/lock-frontend" if system.kind == "deb" else run("rpm", "--eval", "%_rpmlock_path").strip()
    with host.path(path).open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        ctl = system.start(packages("other=2"), stderr=subprocess.PIPE, text=True)
        assert any(f"Waiting for the package manager: process {os.getpid()}" in line for line in ctl.stderr)
    ctl.communicate()
    assert ctl.returncode == 0 and "other-2" in system.installed()


def test_a_full_boot_is_found_before_anything_changes(system):
    system.publish("kernel-lab-1")
    boot = system.host.path("/boot")
    boot.mkdir()
    fill = f"mount -t tmpfs -o size=3m none {boot}; cd {boot}; echo >vmlinuz-8; head -c 2M /dev/zero >initrd.img-8"
    result = system.apply(packages("kernel-lab"), status=1,
                          prefix=("unshare", "--mount", "sh", "-c", f'({fill}) && exec "$0" "$@"'))
    assert "DiskFull: the packages need 3 MiB free in /boot, which has 0 MiB" in result.stderr
    assert system.installed() == system.stock


def test_an_image_based_host_refuses_packages(host):
    host.write("/run/ostree-booted", "")
    for spec in ({"packages": [{"name": "a"}]}, {"kernel": {"package": "a"}}, {"upgrade": {"revision": "a"}}):
        assert f"Unsupported: spec.{next(iter(spec))}: " in host.apply(host_config(**spec), status=1).stderr


def sign(system, directory):
    """Signs what is published with a new key, and returns that."""
    with tempfile.TemporaryDirectory(prefix="gpg") as home:
        def gpg(*words):
            return run("gpg", "--homedir", home, "--batch", "--yes", *words)
        gpg("--passphrase=", "--quick-generate-key", "lab", "rsa2048", "sign")
        if system.kind == "deb":
            gpg("--output", directory / "InRelease", "--clearsign", directory / "Release")
        else:
            run("rpmsign", "--addsign", "-D", "_gpg_name lab", "-D", f"_gpg_path {home}", "-D",
                f"__gpg {shutil.which('gpg')}", *directory.glob("*.rpm"))
            system.manager.publish()
        key = gpg("--armor", "--export")
        run("gpgconf", "--homedir", home, "--kill", "gpg-agent")
    return key


def test_a_repository_its_key_a_package_and_its_unit_arrive_together(system, files):
    host, url = system.host, files.url("")
    system.publish("daemon-1")
    wrong = sign(system, files.directory)
    system.publish("daemon-1")
    right = sign(system, files.directory)
    host.write("/etc/apt/sources.list" if system.kind == "deb" else "/etc/dnf/dnf.conf", "")
    key, repository = {
        "deb": ("/etc/apt/keyrings/lab.asc", {"path": "/etc/apt/sources.list.d/lab.list",
                                              "text": f"deb [signed-by=/etc/apt/keyrings/lab.asc] {url} ./\n"}),
        "rpm": ("/etc/pki/rpm-gpg/lab", {"path": "/etc/yum.repos.d/lab.repo", "text": (
            f"[lab]\nbaseurl={url}\ngpgcheck=1\ngpgkey=file:///etc/pki/rpm-gpg/lab\n")})}[system.kind]

    def config(text):
        return packages("daemon", files=[repository, {"path": key, "text": text}],
                        units=[{"name": "daemon.service", "enabled": True}])
    assert "DownloadFailed" in system.refusal(config(wrong)) and host.read(key) is None
    assert system.kind == "deb" or system.run("rpm", "--query --all gpg-pubkey") == "", "a refused key is trusted"
    assert changes(system.plan(config(right))) == [f"install daemon {system.version(1)}"]
    system.apply(config(right))
    assert "daemon-1" in system.installed()
    assert host.path("/etc/systemd/system/multi-user.target.wants/daemon.service").is_symlink()


@on_apt
def test_an_error_of_apt_gives_the_cause_and_no_more(system):
    def message(*entries):
        return system.apply(packages(*entries), status=1).stderr.splitlines()[-1].partition("apt-get: ")[2]
    system.publish("app-2", "broken-1")
    assert message("nowhere") == "Unable to locate package nowhere"
    assert message("app=2") == ("app : Depends: lib (>= 2) but 1 is to be installed "
                                "Depends: helper but it is not installable")
    assert message("broken").startswith("dpkg: error processing package broken (--configure): installed broken "
                                        "package post-installation script subprocess returned error exit status 1")
    assert "Sub-process" not in message("broken")
    system.withdraw()
    assert message("other=2").startswith("Failed to fetch ") and "index files" not in message("other=2")


@on_apt
def test_apt_need_not_open_the_packages_and_runs_the_hosts_hooks_but_debconfs(system, tmp_path):
    build_deb(system.built, "epoch", "1:2~rc+")
    for ending in ("", ".deb"):
        (system.built / f"epoch-1:2~rc+{ending}").rename(system.built / f"epoch{ending}")
    system.manager.publish(*system.build(NEWER), "epoch")
    host, log = system.host, tmp_path / "log"
    host.write("/spy/dpkg-deb", f'#!/bin/sh\ntouch {tmp_path}/opened\nexec /usr/bin/dpkg-deb "$@"\n', 0o755)
    host.write("/etc/apt/apt.conf.d/70hooks", 'Debug::RunScripts true;\nDPkg::Pre-Install-Pkgs '
               f'{{"/usr/sbin/dpkg-preconfigure --apt || true"; "cat >{tmp_path}/hooked";}};\n')
    apt_get = system.shell_command("apt-get")
    system.apply(f"--tool=apt-config={apt_get.replace('apt-get', 'apt-config')}",
                 f"--tool=apt-get=exec 2>>{log}; PATH={host.root}/spy:$PATH {apt_get}", packages("app=2", "epoch"))
    assert {"app-2", "epoch-1:2~rc+"} < set(system.installed())
    assert (tmp_path / "hooked").read_text().count(".deb") == 4
    assert "hooked" in log.read_text() and "preconfigure" not in log.read_text() and not (tmp_path / "opened").exists()


@on_apt
def test_a_copy_of_a_repositorys_password_is_no_more_open_than_its_directory(system, tmp_path):
    system.publish(*NEWER)
    system.host.write("/etc/apt/auth.conf.d/lab.conf", "machine example.com login lab password secret\n")
    system.host.path("/etc/apt/auth.conf.d").chmod(0o700)
    look = f'find "$REFIT_ROOT/var/cache" -name lab.conf -printf "%m\\n" >>{tmp_path}/modes'
    system.apply(f"--tool=apt-get={look}; {system.shell_command('apt-get')}", packages("other=2"))
    assert set((tmp_path / "modes").read_text().split()) == {"600"}


@pytest.mark.slow
def test_a_pool_reports_hosts_that_ended_on_different_versions_and_drift(fleet, built):
    systems = []
    for name in ("host-1", "host-2"):
        fleet.add_host(name, *AptHost.options,
                       prepare=lambda host: systems.append(System("deb", host, fleet.files, built)))
    first, second = systems
    second.hold("other")
    first.publish("lib-2", "other-2")
    fleet.add_pod("bare", "host-1", owner=None)
    with first.host.path("/var/lib/dpkg/lock-frontend").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        target = fleet.render(pool(maxUnavailable=2), packages("app", upgrade={"revision": "a"}))
        assert f"the package manager is in use: process {os.getpid()}" in fleet.await_why("host-1", "Busy")
    fleet.await_node("host-1", lambda node: node.blockedBy and "Busy" not in node.progress)
    fleet.await_target(target, ["host-2"])
    requests = len(fleet.files.requests)
    # Someone else's change during the drain has the update resolved again, but not downloaded again.
    first.install("helper-1")
    fleet.api.delete("Pod", "bare")
    mixed = fleet.await_condition("MachineConfigPool", "worker", "VersionsDiffer")
    assert "host-1 and host-2" in mixed["message"] and len(fleet.files.requests) == requests

    second.run("apt-mark", "unhold other")
    fleet.await_target(fleet.render(packages("app", upgrade={"revision": "b"})))
    assert fleet.condition("MachineConfigPool", "worker", "VersionsDiffer")["status"] == "False"
    assert (first.host.reboots(), second.host.reboots()) == (1, 2)
    first.remove("app")
    fleet.await_node("host-1", lambda node: "package app (missing)" in (node.reason or ""))
