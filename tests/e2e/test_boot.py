# SPDX-License-Identifier: Apache-2.0
"""Kernel arguments against a stand-in for the boot. test_machine.py has real GRUB."""
import pytest

from lab.host import BOOT_LOADER, rebooting, snapshot
from lab.objects import machine_config, motd, policy, quiet_policy
from lab.support import run

HUGE_PAGES = ["hugepagesz=1G hugepages=16", "hugepagesz=2M", "hugepages=8192", 'acpi_osi="Windows 2020"', "quiet"]
GRUB_CFG = """### BEGIN /etc/grub.d/10_linux ###
menuentry 'Debian' {
\tlinux\t/boot/vmlinuz root=/dev/vda ro  quiet
}
menuentry 'Debian (recovery mode)' {
\tlinux\t/boot/vmlinuz root=/dev/vda ro single
}
### BEGIN /etc/grub.d/30_os-prober ###
menuentry 'Other' {
\tlinux /vmlinuz root=/dev/vdb
}
"""


def with_grub(host):
    host.write("/boot/grub/grub.cfg", GRUB_CFG, 0o600)
    host.write("/etc/default/grub.d/README", "")


def with_bls(host):
    host.write("/boot/efi/grubenv", "# GRUB Environment Block\nsaved_entry=id-5.14\n".ljust(1024, "#"))
    host.path("/boot/grub2").mkdir()
    host.path("/boot/grub2/grubenv").symlink_to("../efi/grubenv")
    for name in ("id-5.13", "id-5.14", "id-0-rescue"):
        host.write(f"/boot/loader/entries/{name}.conf", f"title {name}\noptions root=/dev/vda ro quiet\n")
    host.write("/etc/kernel/cmdline", "root=/dev/vda ro quiet\n")
    host.write("/etc/default/grub", 'GRUB_CMDLINE_LINUX="quiet"\n')


def boot(host):
    run("sh", "-c", BOOT_LOADER, env={"REFIT_ROOT": str(host.root)})
    return host.read("/proc/cmdline").replace('"', "")


@pytest.mark.parametrize("loader", [with_grub, with_bls])
def test_arguments_keep_their_order_and_repeats_and_leave_without_a_trace(host, loader):
    loader(host)
    before = snapshot(host.root)
    config = machine_config(kernelArguments=HUGE_PAGES)
    host.apply(*rebooting(host), config)
    assert "panic=10" in host.read("/proc/cmdline") and host.reboots() == 1
    assert boot(host) == "root=/dev/vda ro quiet " + " ".join(HUGE_PAGES).replace('"', "")
    assert host.plan(config)["changes"] == []

    host.apply(*rebooting(host), machine_config(kernelArguments=["hugepages=8192", "hugepagesz=2M"]))
    assert boot(host) == "root=/dev/vda ro quiet hugepages=8192 hugepagesz=2M"
    host.apply(*rebooting(host), machine_config())
    assert snapshot(host.root) == before


@pytest.mark.parametrize("loader", [with_grub, with_bls])
def test_a_trial_that_does_not_come_up_falls_back_with_no_further_reboot(host, loader):
    loader(host)
    before = snapshot(host.root)
    result = host.apply(*rebooting(host), machine_config(kernelArguments=["init=/bin/false"]), status=1)
    assert "NotInEffect" in result.stderr and "init=/bin/false" in result.stderr
    assert snapshot(host.root) == before and host.reboots() == 1


def test_only_this_systems_normal_entries_change_and_update_grub_would_agree(host):
    with_grub(host)
    host.apply(machine_config(kernelArguments=["a=$(reboot);`x`"]))
    assert host.read("/boot/grub/grub.cfg") == GRUB_CFG.replace("quiet", "quiet 'a=$(reboot);`x`'")
    assert run("sh", "-c", f'GRUB_CMDLINE_LINUX_DEFAULT=quiet; . {host.path("/etc/default/grub.d/zz-refit.cfg")}; '
               'printf %s "$GRUB_CMDLINE_LINUX_DEFAULT"') == "quiet 'a=$(reboot);`x`'"


def test_arguments_that_the_host_has_cost_nothing_and_stay_its_own(host):
    with_grub(host)
    assert "No changes" in host.apply(machine_config(kernelArguments=["quiet"])).stdout
    host.apply(machine_config())
    assert host.read("/boot/grub/grub.cfg") == GRUB_CFG


def test_arguments_that_someone_took_away_stay_away_in_an_unrelated_update(host):
    with_grub(host)
    for text in ("one", "two"):
        host.apply(*rebooting(host), quiet_policy(), motd(text, kernelArguments=["a=1"]))
    host.write("/boot/grub/grub.cfg", GRUB_CFG)
    assert "kernel arguments: drift" in host.ctl("rollback", *rebooting(host)).stdout
    assert (host.read("/etc/motd"), host.reboots(), host.read("/boot/grub/grub.cfg")) == ("one", 1, GRUB_CFG)


@pytest.mark.parametrize("path", ["/etc/default/grub", "/etc/kernel/cmdline"])
def test_a_template_for_new_kernels_that_the_config_has_as_a_file_stays_as_written(host, path):
    with_bls(host)
    config = machine_config(files={path: "# ours\n"}, kernelArguments=["a=1"])
    assert f"{path} is a file of the config" in host.ctl("plan", config).stdout
    host.apply(*rebooting(host), config)
    assert boot(host).endswith("a=1") and host.read(path) == "# ours\n"
    assert sum("a=1" in host.read(each) for each in ("/etc/default/grub", "/etc/kernel/cmdline")) == 1
    assert host.plan(config)["changes"] == []


def with_raid(host, loader):
    """Returns the option that makes GRUB's probe say so."""
    loader(host)
    if loader is with_bls:
        host.write("/boot/grub2/grub.cfg", "blscfg\n")
    tool = "grub2-probe" if loader is with_bls else "grub-probe"
    return f'--tool={tool}=answer() {{ [ $1 = --target=fs ] && echo ext2 || echo diskfilter mdraid1x; }}; answer'


@pytest.mark.sampled
@pytest.mark.parametrize("loader", [with_grub, with_bls])
def test_where_grub_can_write_nowhere_the_plan_says_so_and_the_arguments_apply_and_roll_back(host, loader):
    probe = with_raid(host, loader)
    before = snapshot(host.root)
    config = machine_config(kernelArguments=["a=1"])
    assert "There is no trial boot" in host.ctl("plan", probe, config).stdout

    checked = policy(health={"timeout": "0", "commands": [["check"]]})
    result = host.apply(probe, *rebooting(host), '--tool=check=! grep -q a=1 "$REFIT_ROOT/proc/cmdline"', checked,
                        config, status=1)
    assert "Unhealthy" in result.stderr and host.reboots() == 2 and snapshot(host.root) == before

    host.apply(probe, *rebooting(host), config)
    assert host.read("/proc/cmdline") == boot(host) == "root=/dev/vda ro quiet a=1"


@pytest.mark.parametrize("loader", [with_grub, with_bls])
def test_on_raid_the_flag_of_a_trial_is_on_the_efi_partition_and_goes_with_it(host, loader):
    probe = with_raid(host, loader)
    host.path("/boot/efi/EFI").mkdir(parents=True)
    before = snapshot(host.root)
    config = machine_config(kernelArguments=["a=1"])
    assert host.plan(probe, config)["notices"] == []
    armed = host.directory / "armed"
    reboot = f'--reboot-command=cp -a "$REFIT_ROOT/boot" {armed} && {host.reboot_command}'
    result = host.apply(probe, "--reboot", reboot, config, status=1)
    assert "refit_trial=1" in (armed / "efi/refit-trial.env").read_text()
    texts = "".join(path.read_text() for path in armed.rglob("*") if path.is_file())
    assert "next_entry" not in texts and "rd.shell=0 rd.emergency=reboot" in texts
    assert "NotInEffect" in result.stderr and snapshot(host.root) == before


def test_a_probe_that_fails_stops_the_update(host):
    with_bls(host)
    result = host.apply("--tool=grub2-probe=false", machine_config(kernelArguments=["a=1"]), status=1)
    assert "cannot tell whether GRUB can write" in result.stderr


@pytest.mark.parametrize("config, said", [('set default="0"\nblscfg\n', "GRUB_DEFAULT=saved"),
                                          ("menuentry a {\n\tlinux /vmlinuz\n}\n", "GRUB_ENABLE_BLSCFG")])
def test_boot_entries_that_grub_would_not_follow_are_refused(host, config, said):
    with_bls(host)
    host.write("/boot/grub2/grub.cfg", config)
    assert said in host.ctl("plan", machine_config(kernelArguments=["a=1"]), status=1).stderr
