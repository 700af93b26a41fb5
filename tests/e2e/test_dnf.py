# SPDX-License-Identifier: Apache-2.0
"""extensions and kernelType with the real dnf and rpm, on an offline root whose boots are simulated."""
import pytest

from lab.host import rebooting, snapshot
from lab.objects import machine_config, motd, policy, quiet_policy
from lab.rpms import TOOL_OPTIONS, DnfHost, build_kernel, build_rpm

STOCK, REALTIME = "5.14.0-9.1.el9.x86_64", "5.14.0-10.x86_64+rt"
HELPER = "a-helper-whose-name-is-so-long-that-a-table-of-eighty-columns-has-to-break-its-row"
REALTIME_PACKAGES = ["kernel-rt-1", "kernel-rt-modules-1", "kernel-rt-modules-extra-1"]
UNHEALTHY = policy(health={"timeout": "0", "commands": [["check"]]})


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rpms")
    for name in (HELPER, "sysstat", *(each.removesuffix("-1") for each in REALTIME_PACKAGES)):
        build_rpm(directory, name)
    for version in "12":
        build_rpm(directory, "tool", version, f"Requires: {HELPER}")
    build_rpm(directory, "theirs", fields=f"Requires: {HELPER}")
    build_rpm(directory, "kmod", fields="Requires: kernel-core = 2")
    build_rpm(directory, "conf", files={"/etc/conf.conf": "theirs"}, attributes="%config(noreplace) ")
    build_rpm(directory, "broken", scripts='%pre -p <lua>\nerror("broken")')
    build_rpm(directory, "successor", fields="Obsoletes: sysstat")
    build_kernel(directory, "kernel-core", "1", STOCK)
    build_kernel(directory, "kernel-core", "2", "5.14.0-10.x86_64")
    build_kernel(directory, "kernel-rt-core", "1", "5.14.0-8.x86_64+rt", "init=/bin/false")
    build_kernel(directory, "kernel-rt-core", "2", REALTIME)
    return directory


@pytest.fixture
def dnf(host, files, built):
    host.write("/boot/grub2/grubenv", "")
    host.write("/etc/sysconfig/kernel", "UPDATEDEFAULT=yes\nDEFAULTKERNEL=kernel-core\n")
    host.write("/proc/sys/kernel/osrelease", STOCK)
    dnf = DnfHost(host, files, built)
    dnf.install("kernel-core-1", "sysstat-1")
    return dnf


def apply(host, *arguments, **options):
    return host.apply(*TOOL_OPTIONS, *rebooting(host), *arguments, **options)


def before_apply(command):
    """Runs COMMAND between the downloads and the changes, where a cluster would drain."""
    return f"--tool=meanwhile={command}", policy(
        hooks={"beforeApply": [{"name": "meanwhile", "command": ["meanwhile"]}]})


@pytest.mark.slow
def test_an_extension_needs_no_repository_after_its_download_and_leaves_with_what_came_along(host, dnf, files):
    dnf.publish("tool-1", f"{HELPER}-1", "sysstat-1")
    stock = dnf.installed()
    apply(host, *before_apply(f"rm {files.directory}/*.* && {dnf.shell_command('dnf')} clean all"),
          machine_config(extensions=["tool", "sysstat"]))
    assert dnf.installed() == sorted([*stock, f"{HELPER}-1", "tool-1"])
    apply(host, machine_config())
    assert dnf.installed() == stock


def test_a_rollback_brings_back_the_version_that_left_and_others_keep_what_they_need(host, dnf, files):
    dnf.publish("tool-1", f"{HELPER}-1")
    apply(host, machine_config(extensions=["tool"]))
    dnf.install("theirs-1")
    dnf.publish("tool-2")
    dnf.run("dnf", "--setopt=cachedir=/var/cache/refit/dnf clean expire-cache")
    before = dnf.installed()
    result = apply(host, '--tool=check=test -e "$REFIT_ROOT/usr/share/tool"', UNHEALTHY, machine_config(), status=1)
    assert "Unhealthy" in result.stderr and f"The package {HELPER} stays" in result.stdout
    assert dnf.installed() == before and "tool-1" in before


def test_a_package_that_fails_takes_the_others_of_its_update_along(host, dnf):
    dnf.publish("broken-1", "tool-1", f"{HELPER}-1")
    assert "CommandFailed" in apply(host, machine_config(extensions=["broken", "tool"]), status=1).stderr
    assert dnf.installed() == ["kernel-core-1", "sysstat-1"]


@pytest.mark.sampled
@pytest.mark.parametrize("extension, said", [
    ("successor", "would remove sysstat"), ("kmod", "another version of kernel-core"),
    ("conf.noarch", "no package has the name conf.noarch; it would install conf")])
def test_what_could_not_be_undone_or_read_back_is_refused_first(host, dnf, extension, said):
    dnf.publish("successor-1", "kmod-1", "kernel-core-2", "conf-1")
    assert said in apply(host, machine_config(extensions=[extension]), status=1).stderr
    assert (dnf.installed(), host.reboots()) == (["kernel-core-1", "sysstat-1"], 0)


@pytest.mark.slow
def test_a_managed_file_stays_when_its_package_leaves(host, dnf):
    dnf.publish("conf-1")
    for extensions in (["conf"], []):
        apply(host, machine_config(files={"/etc/conf.conf": "ours"}, extensions=extensions))
    assert host.read("/etc/conf.conf") == "ours" and "conf-1" not in dnf.installed()


def test_a_package_that_someone_took_away_stays_away_in_an_unrelated_update(host, dnf):
    dnf.publish(f"{HELPER}-1")
    for text in ("one", "two"):
        apply(host, quiet_policy(), motd(text, extensions=[HELPER]))
    dnf.run("rpm", f"--erase {HELPER}")
    assert f"package {HELPER}: drift" in host.ctl("rollback", *TOOL_OPTIONS, *rebooting(host)).stdout
    assert (host.read("/etc/motd"), host.reboots(), dnf.installed()) == ("one", 1, ["kernel-core-1", "sysstat-1"])


def boot_settings(host):
    return snapshot(host.path("/boot")), host.read("/etc/sysconfig/kernel"), host.read("/proc/sys/kernel/osrelease")


def test_a_kernel_type_becomes_the_default_and_leaves_only_once_the_other_one_runs(host, dnf):
    dnf.publish(*REALTIME_PACKAGES, "kernel-rt-core-2")
    stock = dnf.installed(), boot_settings(host)
    config = machine_config(kernelType="realtime")
    apply(host, config)
    assert host.read("/proc/sys/kernel/osrelease") == REALTIME and "panic=10" in host.read("/proc/cmdline")
    assert f"saved_entry=id-{REALTIME}\n" in host.read("/boot/grub2/grubenv")
    assert host.read("/etc/sysconfig/kernel").splitlines()[-1].startswith("DEFAULTKERNEL=kernel-rt-core ")
    assert host.plan(*TOOL_OPTIONS, config)["changes"] == []

    apply(host, f'--tool=check=test -e "$REFIT_ROOT/boot/vmlinuz-{REALTIME}"', UNHEALTHY, machine_config())
    assert (dnf.installed(), boot_settings(host)) == stock


@pytest.mark.slow
def test_a_kernel_that_does_not_boot_ends_on_the_old_one_and_is_removed(host, dnf):
    dnf.publish(*REALTIME_PACKAGES, "kernel-rt-core-1")
    stock = dnf.installed(), boot_settings(host)
    result = apply(host, machine_config(kernelType="realtime"), status=1)
    assert f"NotInEffect: the host came up with the kernel {STOCK}" in result.stderr
    assert (dnf.installed(), boot_settings(host)) == stock


@pytest.mark.slow
def test_a_kernel_with_no_initramfs_is_never_booted(host, dnf):
    dnf.publish(*REALTIME_PACKAGES, "kernel-rt-core-2")
    host.write(f"/boot/initramfs-{STOCK}.img", "stock")
    stock = dnf.installed(), boot_settings(host)
    assert "has no initramfs" in apply(host, machine_config(kernelType="realtime"), status=1).stderr
    assert (dnf.installed(), boot_settings(host)) == stock and host.reboots() == 0


def test_a_kernel_of_the_type_that_the_host_has_is_chosen_and_stays_its_own(host, dnf):
    dnf.install("kernel-rt-core-2")
    host.write("/boot/vmlinuz-5.14.0-9.el9.x86_64", "older than the stock one")
    stock = dnf.installed()
    apply(host, machine_config(kernelType="realtime"))
    assert (host.read("/proc/sys/kernel/osrelease"), dnf.installed()) == (REALTIME, stock)
    apply(host, machine_config())
    assert (host.read("/proc/sys/kernel/osrelease"), dnf.installed()) == (STOCK, stock)
