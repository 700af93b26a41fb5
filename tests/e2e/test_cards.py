# SPDX-License-Identifier: Apache-2.0
"""Installs, settings and resets on one host, against the simulator."""
import os
import pty
import subprocess

import pytest

from lab.bluefield.image import write_bfb
from lab.support import BUILD, run, wait_for

VFS = {"nvconfig": [{"device": "*", "parameters": ["NUM_OF_VFS=46", "SRIOV_EN=1", "LINK_TYPE_P1=eth"]}]}


def pushes(host):
    return [card.count("push") for card in host.cards]


def test_all_cards_get_the_image_and_bfcfg_once(make_host, install):
    host = make_host(cards=[{}, {}])
    spec = {"bfcfgParameters": ["ubuntu_PASSWORD='$6$topsecret'"]}
    output = install(host, spec=spec, size=1000003)
    assert "cannot be undone" in output and "topsecret" not in output
    assert [(card["os"], card["bfcfg"]) for card in host.cards] == [("4.9.0", "ubuntu_PASSWORD='$6$topsecret'\n")] * 2
    assert [(card["level"], card["clear_on_read"]) for card in host.cards] == [(0, 0)] * 2
    assert "DPU is ready" in host.read(f"/var/lib/refit/logs/{host.cards[0]['serial']}.log")

    assert "No changes" in install(host, spec=spec, size=1000003)
    install(host, "--force", "--dpu=04:00", spec=spec, size=1000003)
    assert pushes(host) == [1, 2] and host.reboots() == 0


def test_a_terminal_gets_a_progress_bar(make_host, tmp_path):
    host = make_host(cards=[{}])
    terminal, other_end = pty.openpty()
    subprocess.run([BUILD / "refitctl", f"--root={host.root}", "dpu", "install",
                    write_bfb(tmp_path / "a.bfb", size=1 << 20)], stderr=other_end, stdout=subprocess.DEVNULL,
                   check=True)
    assert b"[###########.............] Pushing 49%" in os.read(terminal, 1 << 16)


def damage(path, how):
    content = path.read_bytes()
    path.write_bytes({"flip": content[:-20] + bytes([content[-20] ^ 1]) + content[-19:], "cut": content[:-8],
                      "cut at an image": content[:24 + 1008], "html": b"<html>" * 100,
                      "tail": content + b"x" * 24}[how])
    return path


@pytest.mark.parametrize("how, message",
                         [("flip", "fails its CRC"), ("cut", "truncated"), ("cut at an image", "truncated"),
                          ("html", "not a BFB file"), ("tail", "no image header")])
def test_a_corrupt_image_never_reaches_a_card(make_host, install, tmp_path, how, message):
    host = make_host(cards=[{}])
    assert message in install(host, image=damage(write_bfb(tmp_path / "a.bfb"), how), status=1)
    assert pushes(host) == [0]


@pytest.mark.parametrize("traits, arguments, message", [
    ({}, {"generation": 2}, "WrongImage: card MTHOSTX1: the image is for BlueField-2"),
    ({}, {"bundle": False}, "holds no operating system"),
    ({"owner": "bmc"}, {}, "the card's BMC holds rshim"),
    ({"owner": "bmc-forced"}, {}, "drop mode"),
    ({}, {"spec": {"bfcfgParameters": ["A=1", "PASSWORD='secret"]}}, "bf.cfg is not valid bash at line 2"),
    ({"memory": 16}, {"spec": {"grub": {"kernelParameters": ["hugepagesz=2048kB", "hugepages=6144"]}}},
     "reserves 12.0 GiB of hugepages on a card with 16 GiB"),
    ({}, {"spec": {"nvconfig": [{"parameters": ["NO_SUCH=1"]}]}}, "doesn't support NO_SUCH"),
    ({}, {"spec": {"nvconfig": [{"parameters": ["NO_SUCH=1"]}]}}, "InvalidTarget: card MTHOSTX0: nvconfig"),
    ({}, {"spec": {"nvconfig": [{"parameters": ["SRIOV_EN=maybe"]}]}}, "InvalidTarget: card MTHOSTX0: nvconfig"),
    ({"privilege": "Restricted"}, {"spec": {"nvconfig": [{"parameters": ["NUM_OF_VFS=8"]}]}}, "host to Privileged"),
    ({}, {"spec": {"nvconfig": [{"parameters": ["READ_ONLY_KNOB=1"]}]}}, "read-only"),
])
def test_what_can_fail_early_does_and_no_card_is_touched(make_host, install, traits, arguments, message):
    only_one_fits = {"generation": 2} if "generation" in arguments else {}
    host = make_host(cards=[only_one_fits, traits])
    output = install(host, *host.vendor_tools(), status=1, **arguments)
    assert message in output and "secret" not in output
    assert [card["events"] for card in host.cards] == [[], []]


def test_settings_need_the_tools_and_an_image_needs_room(make_host, install):
    host = make_host(cards=[{}])
    assert "install mstflint or MFT" in install(host, spec=VFS, status=1)
    run("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", host.path("/var/lib"))
    assert "DiskFull" in install(host, status=1) and pushes(host) == [0]


@pytest.mark.sampled
@pytest.mark.parametrize("fault, message", [
    ("stall", "stopped taking the image"), ("hang", "InstallTimeout"), ("fail", "Installation failed"),
    ("overflow", "the log overflowed"), ("crash", "PANIC(BL31)"), ("firmware", "NIC firmware update failed"),
    ("silence", 'last words were "INFO[MISC]: Installing OS image"'), ("vanish", "not on the PCI bus"),
])
def test_an_install_that_keeps_failing_ends_in_time_and_says_why(make_host, install, fault, message):
    host = make_host(cards=[{"faults": [fault], "always": True}, {}])
    output = install(host, f"--dpu-timeout={'2s' if fault in ('hang', 'silence', 'vanish') else '1m'}", status=1)
    assert message in output and "may have no working system" in output
    assert 1 <= pushes(host)[0] <= 3 and host.reboots() == 0
    assert host.journal()["cards"][host.cards[0]["serial"]]["dirty"] and host.journal()["failure"]["broken"]
    assert (pushes(host)[1], host.cards[1]["os"]) == (1, "4.9.0")


@pytest.mark.sampled
@pytest.mark.parametrize("fault, expected_pushes", [("stall", 2), ("fail", 2), ("move", 1)])
def test_a_passing_fault_is_got_over(make_host, install, fault, expected_pushes):
    host = make_host(cards=[{"faults": [fault], "install_time": 1}])
    install(host)
    assert (pushes(host), host.cards[0]["os"]) == ([expected_pushes], "4.9.0")


def test_the_last_good_image_goes_back_on_and_the_cache_is_bounded(make_host, install):
    host = make_host(cards=[{}])
    for version in ("1", "2", "3"):
        install(host, version=version)
    assert len(os.listdir(host.path("/var/lib/refit/images"))) == 1
    host.cards[0].set(faults=["crash"] * 3)
    assert "The last good image is back on it" in install(host, version="4", status=1)
    assert host.cards[0]["os"] == "3" and not host.journal()["failure"].get("broken")


def test_a_card_in_flash_recovery_can_be_installed(make_host, install):
    host = make_host(cards=[{"recovery": True}])
    install(host)
    assert (host.cards[0]["os"], host.cards[0]["recovery"]) == ("4.9.0", False)


def test_nic_mode_has_its_own_preparation_and_test_of_completion(make_host, install):
    host = make_host(cards=[{"mode": "nic"}])
    install(host, bundle=False)
    assert host.cards[0]["registers"] == {"0x13000518": 1 << 32} and host.cards[0]["unbound"] == []


def test_the_mode_is_switched_before_the_install(make_host, install):
    host = make_host(cards=[{"mode": "nic"}])
    install(host, "--reboot", *host.vendor_tools(), spec={"dpuMode": "dpu"})
    assert host.cards[0]["events"] == ["set INTERNAL_CPU_OFFLOAD_ENGINE=ENABLED", "power reset", "push", "install"]


@pytest.mark.sampled
@pytest.mark.parametrize("traits, resets, reboots", [
    ({}, ["firmware"], 0),
    ({"resets": ["warm"]}, ["warm"], 1),
    ({"resets": []}, ["power"], 1),
    ({"loads_at": "power"}, ["firmware", "warm", "power"], 2),
])
def test_settings_get_the_least_reset_that_works_once_for_all_cards_and_no_install(make_host, install, traits, resets,
                                                                                   reboots):
    host = make_host(cards=[traits, traits])
    install(host)
    install(host, "--reboot", *host.vendor_tools(), spec=VFS)
    for card in host.cards:
        assert card["events"] == ["push", "install", "set NUM_OF_VFS=46 LINK_TYPE_P1=eth",
                                  *(f"{kind} reset" for kind in resets)]
        assert card["current"]["LINK_TYPE_P1"] == "ETH(2)"
    assert host.reboots() == reboots


def test_settings_that_never_take_effect_end_without_a_reboot_loop(make_host, install):
    host = make_host(cards=[{"loads_at": "never"}])
    output = install(host, "--reboot", *host.vendor_tools(), spec=VFS, status=1)
    assert "NUM_OF_VFS=46 LINK_TYPE_P1=eth is still not in effect after a power cycle" in output and host.reboots() == 2


def test_without_a_power_cycle_command_it_waits_visibly(make_host, install):
    host = make_host(cards=[{"loads_at": "power"}])
    options = "--reboot", *host.vendor_tools(power_cycle=False)
    assert "PowerCycleRequired" in install(host, *options, nic_firmware="32.50.0")
    assert "PowerCycleRequired" in host.ctl("why").stdout and host.reboots() == 0
    host.cards[0].reset("power")
    host.reboot()
    install(host, *options, nic_firmware="32.50.0")
    assert (host.cards[0]["running"], pushes(host), host.journal()["transaction"]["phase"]) == ("32.50.0", [1], "None")


def test_firmware_that_the_installer_burned_is_read_back_and_activated(make_host, install):
    host = make_host(cards=[{"resets": ["live", "firmware"], "loads_at": "live"}])
    install(host, *host.vendor_tools(), nic_firmware="32.50.0", spec={"bfcfgParameters": ["NIC_FW_RESET=no"]})
    assert host.cards[0]["events"][-1] == "live reset" and host.cards[0]["running"] == "32.50.0"


def test_tries_are_capped_across_crashes(make_host, tmp_path):
    host = make_host(cards=[{"hold": True}])
    command = [BUILD / "refitctl", f"--root={host.root}", "dpu", "install", write_bfb(tmp_path / "a.bfb")]
    for attempt in (1, 2, 3):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            wait_for(lambda: pushes(host) == [attempt], "the push")
            process.kill()
        command = [BUILD / "refit-agent", f"--root={host.root}", "--resume"]
    run(*command)
    assert pushes(host) == [3] and "cut short" in host.journal()["failure"]["error"]["message"]


def test_a_flavors_files_stay_data_in_bfcfg(make_host, install, tmp_path):
    host = make_host(cards=[{}])
    nasty = "'$(touch /mnt/hacked)' `touch /mnt/hacked`\nEOF\n\"\\"
    install(host, spec={
        "bfcfgParameters": ["bfb_modify_os() { touch /mnt/own-hook; }"], "sysctl": {"parameters": ["a.b=1"]},
        "grub": {"kernelParameters": ["iommu=pt"]}, "ovs": {"rawConfigScript": nasty},
        "configFiles": [{"path": "/etc/a b/$(touch hacked)'", "raw": nasty, "permissions": "0600"},
                        {"path": "/etc/log", "raw": "2", "operation": "append"}]})
    system = tmp_path / "system"
    (system / "etc").mkdir(parents=True)
    (system / "etc/log").write_text("1")
    (tmp_path / "bf.cfg").write_text(host.cards[0]["bfcfg"])
    output = run("unshare", "--mount", "bash", "-c", 'mount --bind "$0" /mnt && cd /mnt && log() { echo "$@"; } && '
                 'chroot() { echo "$@"; } && . "$1" && bfb_modify_os', system, tmp_path / "bf.cfg")
    assert "grub-mkconfig" in output and "failed" not in output
    written = system / "etc/a b/$(touch hacked)'"
    assert (written.read_text(), written.stat().st_mode & 0o777) == (nasty, 0o600)
    assert [(system / path).read_text() for path in ("etc/log", "etc/sysctl.d/99-refit.conf", "opt/refit/ovs.sh")] == \
        ["12", "a.b=1\n", nasty]
    assert "iommu=pt" in (system / "etc/default/grub").read_text()
    assert (system / "own-hook").exists() and not (system / "hacked").exists()
