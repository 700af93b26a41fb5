# SPDX-License-Identifier: Apache-2.0
"""New kernels and a new initramfs under BLS entries, with the real dnf and rpm. Boots and dracut are simulated."""
import pytest

from lab.host import BOOT_LOADER, rebooting, snapshot
from lab.objects import WORKER, host_config, node, policy, pool, rule
from lab.rpms import TOOL_OPTIONS, DnfHost, build_kernel
from lab.support import run

OLD, PANICS, NEW = (f"{version}-1.noarch" for version in ("5.1", "5.2", "5.3"))
DRACUT = ('--tool=dracut=d() { cat "$REFIT_ROOT"/etc/modprobe.d/* >"$REFIT_ROOT$2"; }; d', "--tool=lsinitrd=true")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rpms")
    for release in (OLD, PANICS, NEW):
        build_kernel(directory, "kernel-core", release[:3], release, "init=/bin/false" * (release == PANICS) + "image")
    return directory


def prepare(host):
    host.write("/boot/grub2/grubenv", "")
    host.write("/etc/sysconfig/kernel", "UPDATEDEFAULT=yes\n")
    host.write("/proc/sys/kernel/osrelease", OLD)


@pytest.fixture
def dnf(host, files, built):
    prepare(host)
    dnf = DnfHost(host, files, built)
    dnf.install("kernel-core-5.1")
    return dnf


def apply(host, *arguments, **options):
    return host.apply(*TOOL_OPTIONS, *rebooting(host), *arguments, **options)


def next_boot(host):
    run("sh", "-c", BOOT_LOADER, env={"REFIT_ROOT": str(host.root)})
    return host.read("/proc/sys/kernel/osrelease")


def test_a_named_kernel_is_there_but_not_the_default_before_the_drain_and_one_that_panics_goes(host, dnf):
    dnf.publish("kernel-core-5.2", "kernel-core-5.3")
    before = snapshot(host.path("/boot")), host.read("/etc/sysconfig/kernel"), dnf.installed()
    look = policy(hooks={"beforeApply": [{"name": "look", "command": ["look"]}]})
    held = f'--tool=look=cd "$REFIT_ROOT/boot" && test -e vmlinuz-{PANICS} && grep -q entry=id-{OLD} grub2/grubenv'
    said = apply(host, held, look, host_config(kernel={"package": "kernel-core-5.2-1"}), status=1).stderr
    assert f"NotInEffect: the host came up with the kernel {OLD}, not with {PANICS}" in said
    assert (snapshot(host.path("/boot")), host.read("/etc/sysconfig/kernel"), dnf.installed()) == before

    apply(host, host_config(kernel={"package": "kernel-core-5.3-1"}))
    assert next_boot(host) == NEW and "UPDATEDEFAULT=no" in host.read("/etc/sysconfig/kernel")
    gone = host_config(packages=[{"name": "kernel-core", "state": "absent"}])
    assert "kernel-core" in apply(host, gone, status=1).stderr and len(dnf.installed()) == 2

    reboots = host.reboots()
    assert f"{NEW} stays the default" in apply(host, host_config()).stdout
    assert (next_boot(host), host.reboots(), host.read("/etc/sysconfig/kernel")) == (NEW, reboots, before[1])


@pytest.mark.slow
def test_a_kernel_that_an_upgrade_brings_is_tried_and_outlasts_a_rollback_while_it_runs(host, dnf):
    dnf.publish("kernel-core-5.3")
    config, seen = host_config(upgrade={"revision": "1"}), host.directory / "seen"
    apply(host, f'{rebooting(host)[1]} && ls "$REFIT_ROOT/boot" >>{seen}',
          f'--tool=check=grep -q {OLD} "$REFIT_ROOT/proc/sys/kernel/osrelease"',
          policy(health={"timeout": "0", "commands": [["check"]]}), config, status=1)
    assert seen.read_text().count(NEW) == 2 and (dnf.installed(), next_boot(host)) == (["kernel-core-5.1"], OLD)

    assert f"{OLD} -> {NEW}" in apply(host, config).stdout and "panic=10" in host.read("/proc/cmdline")
    assert next_boot(host) == NEW and host.read("/etc/sysconfig/kernel") == "UPDATEDEFAULT=yes\n"


@pytest.mark.slow
@pytest.mark.parametrize("damaged", ["early.json", pytest.param("early*.json", marks=pytest.mark.slow)])
def test_a_damaged_journal_of_the_work_before_the_drain_needs_no_login(fleet, built, damaged):
    def install(host):
        prepare(host)
        DnfHost(host, fleet.files, built).install("kernel-core-5.1")
        host.reboot_command = rebooting(host)[1].partition("=")[2]
    host = fleet.add_host("host-1", *TOOL_OPTIONS, prepare=install)
    dnf = DnfHost(host, fleet.files, built)
    dnf.publish("kernel-core-5.3")
    fleet.api.create(node("other", {WORKER: None}))
    fleet.add_pod("job", "host-1", owner=None)
    fleet.render(pool(), host_config(kernel={"package": "kernel-core-5.3-1"}))
    fleet.await_node("host-1", lambda view: "job" in view.blockedBy)
    for path in host.path("/var/lib/refit/kernel").glob(damaged):
        path.write_text("{")

    fleet.await_target(fleet.render(host_config()), ["host-1"])
    assert dnf.installed() == ["kernel-core-5.1", *["kernel-core-5.3"] * ("*" in damaged)]
    assert (next_boot(host), host.read("/etc/sysconfig/kernel")) == (OLD, "UPDATEDEFAULT=yes\n")
    fleet.api.delete("Pod", "job")
    fleet.await_target(fleet.render(host_config(kernel={"package": "kernel-core-5.3-1"})), ["host-1"])
    assert next_boot(host) == NEW


def test_a_file_that_goes_into_the_initramfs_gets_there_by_a_trial(host):
    host.write("/boot/grub2/grubenv", "# GRUB Environment Block\nsaved_entry=id\n".ljust(1024, "#"))
    host.write("/boot/loader/entries/id.conf", f"linux /vmlinuz-{OLD}\ninitrd /initramfs-{OLD}.img\noptions ro\n")
    for path in (f"/boot/vmlinuz-{OLD}", f"/boot/initramfs-{OLD}.img", "/proc/sys/kernel/osrelease"):
        host.write(path, OLD)
    before = snapshot(host.root)
    said = apply(host, *DRACUT, host_config({"path": "/etc/modprobe.d/a.conf", "text": "# init=/bin/false"}), status=1)
    assert "came up with its old initramfs" in said.stderr and snapshot(host.root) == before

    # As a package's trigger does, this one replaces the only initramfs.
    trigger = ('--tool=trigger=cd "$REFIT_ROOT"; test ! -e etc/modprobe.d/a.conf || '
               f"echo init=/bin/false >boot/initramfs-{OLD}.img")
    rebuilds = policy(disruption={"files": [rule("/etc/modprobe.d", ["trigger"], "Reboot")]})
    said = apply(host, *DRACUT, trigger, rebuilds, host_config({"path": "/etc/modprobe.d/a.conf", "text": ""}),
                 status=1)
    assert "came up with its old initramfs" in said.stderr and snapshot(host.root) == before

    setting = {"path": "/etc/modprobe.d/a.conf", "text": "blacklist nouveau"}
    apply(host, *DRACUT, host_config(setting))
    assert host.read(f"/boot/initramfs-{OLD}.img") == "blacklist nouveau"
    apply(host, "--tool=dracut=false", host_config(setting, {"path": "/etc/other", "text": "new"}))
