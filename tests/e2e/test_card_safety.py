# SPDX-License-Identifier: Apache-2.0
"""A card is never reset under its installer, never left stopped, and never called ready when it is not."""
import contextlib
import subprocess

import pytest

from lab.bluefield.image import write_bfb
from lab.cards import await_cards, image, pushes
from lab.objects import dpu_set, flavor
from lab.support import BUILD, run, wait_for

VFS = {"nvconfig": [{"parameters": ["NUM_OF_VFS=46"]}]}
MOTD = {"configFiles": [{"path": "/etc/motd", "raw": "hello"}]}
BMC_LOGIN = ["BMC_USER=root", "BMC_PASSWORD=secret"]
WRITING = "Installing OS image"


def harmed(host):
    return any(card.count("installer cut short") for card in host.cards)


def card_log(host):
    return host.read(f"/var/lib/refit/logs/{host.cards[0]['serial']}.log") or ""


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def installing(host, tmp_path, *options):
    return running(BUILD / "refitctl", f"--root={host.root}", "dpu", "install", write_bfb(tmp_path / "a.bfb"), *options)


@pytest.mark.parametrize("line, noticed", [
    ("ERR[MISC]: DPU Golden Image installation failed", True), ("ERR[MISC]: Failed to upload certificates", True),
    ("ERR[MISC]: Failed to access BMC", True), ("ERR[MISC]: Failed to add noble0 boot entry. Retrying...", False),
    ("INFO[MISC]: my hook: Installation failed last time, CRITICAL ERROR, before Linux up", False),
])
def test_an_error_that_the_installer_gets_over_resets_nothing(make_host, install, line, noticed):
    host = make_host(cards=[{"says": [line], "install_time": 0.5}])
    assert (line in install(host)) == noticed
    assert pushes(host) == [1] and not harmed(host)


@pytest.mark.parametrize("traits, arguments, message", [
    ({"faults": ["flavor"]}, {"spec": MOTD}, "the flavor was not applied"),
    ({"says": ["ERR[MISC]: Failed to update CEC firmware"]}, {}, "CEC firmware"),
    ({"says": ["ERR[MISC]: Failed to add noble0 boot entry."]}, {}, "boot entry"),
    ({"says": ["ERR[MISC]: Something that no source lists"]}, {}, "no source lists"),
    ({"says": ["ERR[MISC]: Failed to get BMC token. Check BMC user/password"]},
     {"spec": {"bfcfgParameters": BMC_LOGIN}}, "BMC token"),
    ({"says": ["ERR[MISC]: DPU Golden Image installation failed"]},
     {"spec": {"bfcfgParameters": ["UPDATE_DPU_GOLDEN_IMAGE=yes"]}}, "Golden Image"),
    ({"says": ["WARN[MISC]: NIC Firmware files were not found"]}, {"nic_firmware": "32.40.1000"}, "were not found"),
    ({"says": ["INFO[MISC]: Invalid bf.cfg"]}, {}, "Invalid bf.cfg"),
    ({"psid": "BD_0000000004", "rdma": False}, {}, "did not write the operating system"),
    ({"mode": "nic", "faults": ["reboot"]}, {}, "did not finish"),
    ({"faults": ["boot-loop"]}, {}, "keeps restarting"),
])
def test_a_failure_that_the_installer_goes_on_after_is_one_and_waits_for_its_end(make_host, install, traits, arguments,
                                                                                 message):
    host = make_host(cards=[{**traits, "always": True}])
    assert message in install(host, status=1, **arguments)
    assert not harmed(host) and "install" not in host.journal()["cards"][host.cards[0]["serial"]]


def test_an_install_may_take_longer_than_the_limit_while_it_makes_progress(make_host, install):
    host = make_host(cards=[{"says": [f"INFO[MISC]: step {step}" for step in range(10)], "install_time": 1.8}])
    install(host, "--dpu-timeout=2s")
    assert pushes(host) == [1]


@pytest.mark.parametrize("mode", ["dpu", "nic"])
def test_a_silent_installer_is_not_reset_and_the_host_gets_its_ports_back(make_host, install, mode):
    host = make_host(cards=[{"faults": ["silence"], "mode": mode}])
    assert "may still be at work" in install(host, "--dpu-timeout=2s", status=1)
    assert pushes(host) == [1] and not harmed(host) and host.cards[0]["unbound"] == []


@pytest.mark.slow
def test_after_a_silent_installer_only_a_retry_resets_the_card(fleet):
    host = fleet.add_host("host-1", cards=[{"faults": ["silence"]}])
    host.agent.stop()
    host.start_agent(fleet.plane.node_kubeconfig("host-1"), "--dpu-timeout=2s")
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    fleet.await_node("host-1", lambda node: node.reason.startswith("InstallTimeout"))
    fleet.api.apply(image(fleet, "5", "next"), dpu_set(image="next"))
    fleet.await_node("host-1", lambda node: "an earlier install" in node.reason)
    assert pushes(host) == [1] and fleet.nodes["host-1"].unschedulable
    fleet.ctl("retry", "host-1")
    await_cards(fleet, "5")


@pytest.mark.sampled
@pytest.mark.parametrize("traits", [{}, {"mode": "nic"}, {"rshim_version": [2, 0, 20]}])
def test_after_a_kill_the_install_that_is_under_way_is_followed_and_not_started_again(make_host, tmp_path, traits):
    host = make_host(cards=[{"hold": WRITING, **traits}])
    with installing(host, tmp_path, *host.vendor_tools()):
        wait_for(lambda: WRITING in card_log(host), "the installer")
    assert host.cards[0]["unbound"] == ([0, 1] if traits.get("mode") else [])
    with running(BUILD / "refit-agent", f"--root={host.root}", "--resume", *host.vendor_tools()) as resumed:
        wait_for(lambda: "== resumed" in card_log(host) or pushes(host) != [1], "the resume")
        host.cards[0].set(hold=False)
        assert resumed.wait(60) == 0
    assert pushes(host) == [1] and not harmed(host) and host.cards[0]["unbound"] == []
    assert host.journal()["cards"][host.cards[0]["serial"]]["version"] == "4.9.0"


def test_an_install_that_a_power_cut_ended_starts_again(make_host, tmp_path):
    host = make_host(cards=[{"hold": WRITING}])
    with installing(host, tmp_path):
        wait_for(lambda: WRITING in card_log(host), "the installer")
    host.cards[0].reset("power")
    host.cards[0].set(hold=False)
    host.reboot()
    run(BUILD / "refit-agent", f"--root={host.root}", "--resume")
    assert (pushes(host), host.cards[0]["os"]) == ([2], "4.9.0")


@pytest.mark.parametrize("log", [None, ["INFO[MISC]: Rshim log cleared", "INFO[MISC]: Updating NIC firmware..."],
                                 ["INFO[BL2]: boot mode (rshim)", "INFO[UEFI]: exit Boot Service"]])
def test_someone_elses_install_is_waited_for_and_not_taken_for_ours(make_host, tmp_path, log):
    host = make_host(cards=[{"hold": WRITING}])
    with host.path("/dev/rshim0/boot").open("wb") as boot:
        boot.write(write_bfb(tmp_path / "theirs.bfb", "3.0").read_bytes())
    wait_for(lambda: WRITING in str(host.cards[0]["log"]), "their installer")
    host.cards[0].set(log=log or host.cards[0]["log"])
    with installing(host, tmp_path) as process:
        wait_for(lambda: (log or [WRITING])[-1] in card_log(host), "the log to be read")
        host.cards[0].set(hold=False)
        assert process.wait(60) == 0
    assert host.cards[0]["events"] == ["push", "install"] * 2 and host.cards[0]["os"] == "4.9.0"


def test_no_card_is_touched_while_bfb_install_runs(make_host, install):
    host = make_host(cards=[{}])
    host.write("/proc/4711/comm", "bfb-install\n")
    assert "bfb-install runs on this host" in install(host, "--dpu-timeout=1s", status=1) and pushes(host) == [0]


def test_an_install_that_may_have_lost_its_bfcfg_to_a_kill_is_done_again(make_host, tmp_path):
    host = make_host(cards=[{"faults": ["full-fifo"], "hold": WRITING}])
    with installing(host, tmp_path, f"--flavor={host.save(flavor(**MOTD))}"):
        wait_for(lambda: host.cards[0].count("bf.cfg waits"), "the end of the image")
    wait_for(lambda: host.cards[0]["installing"], "the installer")
    host.cards[0].set(hold=False)
    run(BUILD / "refit-agent", f"--root={host.root}", "--resume")
    assert pushes(host) == [2] and "/etc/motd" in host.cards[0]["bfcfg"] and not harmed(host)


def test_a_bundle_from_before_doca_2_6_installs(make_host, install):
    host = make_host(cards=[{"says_completed": False}])
    install(host)
    assert pushes(host) == [1]


@pytest.mark.parametrize("traits, harmful, mended, message", [
    ({"psid": "BD_0000000005"}, [], "FORCE_UPDATE_DPU_OS=yes", "would erase the card's system"),
    ({}, ["BMC_PASSWORD='0penBmc'"], "NEW_BMC_PASSWORD=secret", "to its factory state"),
])
def test_what_would_wipe_the_card_or_its_bmc_is_refused(make_host, install, traits, harmful, mended, message):
    host = make_host(cards=[traits])
    assert message in install(host, spec={"bfcfgParameters": harmful}, status=1) and pushes(host) == [0]
    install(host, spec={"bfcfgParameters": harmful + [mended]})


@pytest.mark.parametrize("line", ["Failed to get BMC token. Check BMC user/password",
                                  "Failed to change BMC root password."])
def test_a_password_that_the_bmc_refuses_is_not_tried_again(make_host, install, line):
    host = make_host(cards=[{"says": ["ERR[MISC]: " + line]}])
    output = install(host, spec={"bfcfgParameters": BMC_LOGIN}, status=1)
    assert "BmcRefused" in output and "may still be at work" not in output and pushes(host) == [1]


def test_a_reset_that_fails_does_not_count_for_what_cannot_be_read_back(make_host, install):
    host = make_host(cards=[{"refuses": ["firmware"]}])
    install(host, "--reboot", *host.vendor_tools(), spec={"nvconfig": [{"parameters": ["PF_TOTAL_SF=30"]}]})
    assert (host.cards[0]["current"]["PF_TOTAL_SF of arm 0"], host.cards[0]["events"][-1]) == ("30", "warm reset")


def test_a_reboot_does_not_count_as_a_power_cycle(make_host, install):
    host = make_host(cards=[{"cec_running": "00.02.0100"}])

    def go_on():
        return install(host, "--reboot", *host.vendor_tools(power_cycle=False), spec={"bfcfgParameters": BMC_LOGIN},
                       firmware={"CEC_FW": "00.02.0199"})
    assert "PowerCycleRequired" in go_on()
    host.reboot()
    run(BUILD / "refit-agent", f"--root={host.root}", "--resume", *host.vendor_tools(power_cycle=False))
    assert "PowerCycleRequired" in host.ctl("why").stdout
    host.cards[0].reset("power")
    host.reboot()
    assert "PowerCycleRequired" not in go_on() and pushes(host) == [1]


def test_what_was_installed_in_nic_mode_is_not_good_enough_for_dpu_mode(make_host, install):
    host = make_host(cards=[{"mode": "nic"}])
    options = "--reboot", *host.vendor_tools()
    install(host, *options, os=False, spec={**MOTD, "dpuMode": "nic"})
    assert "only firmware" in install(host, *options, os=False, spec={**MOTD, "dpuMode": "dpu"}, status=1)
    assert host.cards[0]["mode"] == "nic"


def test_only_the_ports_that_were_bound_are_bound_again_however_often_it_takes(make_host, install):
    host = make_host(cards=[{"mode": "nic", "unbound": [1], "refused_binds": 3}])
    install(host)
    assert (host.cards[0]["unbound"], host.cards[0]["refused_binds"]) == ([1], 0)


def test_a_port_that_cannot_be_bound_again_keeps_the_host_out(make_host, install):
    host = make_host(cards=[{"mode": "nic", "refused_binds": 1000}])
    assert "cannot bind 0000:03:00." in install(host, "--dpu-timeout=2s", status=1)
    assert host.journal()["failure"]["broken"]
    host.cards[0].set(refused_binds=0)
    install(host)
    assert host.cards[0]["unbound"] == [] and pushes(host) == [1]


@pytest.mark.slow
@pytest.mark.parametrize("refuses, broken", [(["warm"], False), (["warm", "start"], True)])
def test_after_a_failed_warm_reset_every_arm_is_started_or_the_host_stays_out(make_host, install, refuses, broken):
    host = make_host(cards=[{"resets": ["warm"], "refuses": refuses}] * 2)
    install(host)
    assert "MFRL" in install(host, "--reboot", "--dpu-timeout=2s", *host.vendor_tools(), spec=VFS, status=1)
    assert [card["boot_state"] for card in host.cards] == ["LowPowerStandby" if broken else "OsIsRunning"] * 2
    assert host.journal()["failure"].get("broken", False) == broken


def test_a_card_that_does_not_shut_down_leaves_no_other_off_and_is_not_reset(make_host, install):
    host = make_host(cards=[{"resets": ["warm"]}, {"resets": ["warm"], "refuses": ["shutdown"]}])
    install(host)
    output = install(host, "--reboot", "--dpu-timeout=2s", *host.vendor_tools(), spec=VFS, status=1)
    assert "did not shut down" in output
    assert [(card["boot_state"], card.count("arm reset")) for card in host.cards] == [("OsIsRunning", 1),
                                                                                      ("OsIsRunning", 0)]


def test_a_card_is_ready_only_once_the_links_that_were_up_are_up_again(make_host, tmp_path):
    host = make_host(cards=[{"cabled": [True, False], "hold": WRITING}])
    with installing(host, tmp_path) as process:
        wait_for(lambda: WRITING in card_log(host), "the installer")
        host.cards[0].set(hold=False, forwards=False)
        wait_for(lambda: "Connecting" in host.ctl("why").stdout or process.poll() is not None, "the wait for the link")
        assert process.poll() is None
        host.cards[0].set(forwards=True)
        assert process.wait(60) == 0


def test_a_link_that_stays_down_keeps_the_host_out(make_host, tmp_path):
    host = make_host(cards=[{"hold": WRITING}])
    with installing(host, tmp_path, "--dpu-timeout=3s") as process:
        wait_for(lambda: WRITING in card_log(host), "the installer")
        host.cards[0].set(hold=False, cabled=[True, False])
        assert process.wait(60) == 1
    failure = host.journal()["failure"]
    assert "0000:03:00.1 was up" in failure["error"]["message"] and failure["broken"] and pushes(host) == [1]


@pytest.mark.parametrize("arguments, message", [
    ({"spec": {"bfcfgParameters": ["UPDATE_DPU_OS=no"], **MOTD}}, "UPDATE_DPU_OS"),
    ({"spec": {"bfcfgParameters": ["A=1\nexport UPDATE_DPU_OS='no'"], "sysctl": {"parameters": ["a=1"]}}},
     "UPDATE_DPU_OS"),
    ({"spec": MOTD, "os": False}, "only firmware"),
    ({"spec": {"bfcfgParameters": ["custom_install_os_image() { :; }"], **MOTD}}, "must call bfb_modify_os"),
])
def test_a_flavor_that_no_installer_would_apply_is_refused(make_host, install, arguments, message):
    host = make_host(cards=[{}])
    assert message in install(host, status=1, **arguments) and pushes(host) == [0]


@pytest.mark.sampled
@pytest.mark.parametrize("arguments", [{"os": False}, {"spec": {"bfcfgParameters": ["UPDATE_DPU_OS=no"]}}])
def test_firmware_alone_installs_as_such_and_the_record_keeps_the_system(make_host, install, arguments):
    host = make_host(cards=[{}])
    install(host)
    install(host, version="5.0", nic_firmware="32.50.0", **arguments)
    record = host.journal()["cards"][host.cards[0]["serial"]]
    assert (host.cards[0]["running"], host.cards[0]["os_name"]) == ("32.50.0", "bf-bundle-4.9.0")
    assert record["version"] == record["good"]["image"]["versions"]["BF3_BSP"] == "4.9.0"


@pytest.mark.sampled
@pytest.mark.parametrize("traits", [{"generation": 2}, {"rshim_version": [2, 0, 20]}])
def test_where_rshim_does_not_show_the_mode_it_is_read_from_the_card(make_host, install, traits):
    host = make_host(cards=[{"mode": "nic", **traits}])
    arguments = {"spec": {"dpuMode": "dpu"}, "generation": host.cards[0]["generation"]}
    assert "install mstflint or MFT" in install(host, status=1, **arguments)
    install(host, "--reboot", *host.vendor_tools(), **arguments)
    assert host.cards[0]["mode"] == "dpu" and host.cards[0]["events"][1:] == ["power reset", "push", "install"]


def test_a_bluefield_2_in_nic_mode_boots_its_system_and_keeps_its_ports(make_host, tmp_path):
    host = make_host(cards=[{"generation": 2, "mode": "nic", "refused_binds": 1000}])
    host.ctl("dpu", "install", write_bfb(tmp_path / "a.bfb", generation=2), "--dpu-timeout=5s", *host.vendor_tools(),
             f"--flavor={host.save(flavor(dpuMode='nic'))}")
    assert (host.cards[0]["registers"], host.cards[0]["unbound"], pushes(host)) == ({}, [], [1])


@pytest.mark.sampled
@pytest.mark.parametrize("traits", [{"mode": "nic"}, {}])
def test_firmware_that_awaits_a_reset_is_found_on_the_card_whatever_the_log_says(make_host, install, traits):
    host = make_host(cards=[{"faults": ["terse"], **traits}])
    install(host, *host.vendor_tools(), nic_firmware="32.50.0", spec={"bfcfgParameters": ["NIC_FW_RESET=no"]})
    assert (host.cards[0]["running"], host.cards[0]["events"][-1]) == ("32.50.0", "firmware reset")


@pytest.mark.parametrize("cec, own_lines, running_afterwards, reboots", [
    ("00.02.0182", [], ("BF-25.1", "00.02.0199"), 0),
    ("00.02.0100", [], ("BF-25.1", "00.02.0199"), 1),
    ("00.02.0182", ["BMC_REBOOT=no", "CEC_REBOOT=no"], ("BF-24.10-10", "00.02.0182"), 0),
])
def test_bmc_and_cec_firmware_is_activated_unless_the_flavor_says_not_to(make_host, install, cec, own_lines,
                                                                         running_afterwards, reboots):
    host = make_host(cards=[{"cec_running": cec}])
    output = install(host, "--reboot", *host.vendor_tools(), spec={"bfcfgParameters": BMC_LOGIN + own_lines},
                     firmware={"BMC_FW": "BF-25.1", "CEC_FW": "00.02.0199"})
    assert (host.cards[0]["bmc_running"], host.cards[0]["cec_running"]) == running_afterwards
    assert host.reboots() == reboots and ("BMC restart is required" in output) == bool(own_lines)


def test_firmware_that_could_not_be_read_back_is_not_installed(make_host, install):
    host = make_host(cards=[{"rdma": False}])
    assert "could not be read back" in install(host, nic_firmware="32.50.0", status=1) and pushes(host) == [0]
    install(host, *host.vendor_tools(), nic_firmware="32.50.0")


def test_rshim_is_taken_from_the_bmc_only_if_the_set_says_so(fleet):
    host = fleet.add_host("host-1", cards=[{"owner": "bmc-forced"}], tools=True)
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    fleet.await_node("host-1", lambda node: "refit.dev/takeRshim" in node.reason)
    assert (host.cards[0]["owner"], fleet.drains("host-1")) == ("bmc-forced", 0)
    fleet.api.apply(dpu_set(annotations={"refit.dev/takeRshim": "true"}))
    await_cards(fleet)
