# SPDX-License-Identifier: Apache-2.0
"""Installs through the cards' BMCs, against the simulator."""
import hashlib
import urllib.error
import urllib.request

import pytest

from lab.bluefield.bmc import PASSWORD, Bmc
from lab.cards import await_cards, image
from lab.objects import dpu_set, manifest
from lab.pki import Authority, public_key_pin
from lab.redfish import Bench
from lab.support import wait_for

SET, DPU = ("DPUSet", "cards"), ("DPU", "host-1-mthost1x0")
WRITING = "Installing OS image"
TAKE_RSHIM = {"refit.dev/takeRshim": "true"}
BOARD = {"spec": {"bfcfgParameters": ["BMC_USER=root", "BMC_PASSWORD=secret"]},
         "firmware": {"BMC_FW": "25.1-3", "CEC_FW": "00.02.0199"}}


@pytest.mark.sampled
@pytest.mark.parametrize("trust", ["authority", "pin"])
def test_the_install_runs_between_the_effect_and_its_answer(bare_fleet, trust):
    bench = Bench(bare_fleet, hold=True)
    bench.start(**{"pin": public_key_pin(bench.identity[0]), "secret_name": "bmc-shared-password"}
                if trust == "pin" else {})
    wait_for(lambda: bench.card.count("push"), "the transfer")
    node = bare_fleet.await_node("host-1", lambda node: node.blockedBy.startswith("BmcInstalling"))
    assert node.unschedulable and not node.lastAppliedDrain
    bench.card.set(hold=False)
    bench.await_done()
    assert bench.card["bfcfg"] == "A=1\n" and not list(bench.host.path("/var/lib/refit/images").glob("*"))

    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen("http://" + bench.bmc.image_uris[0])
    assert PASSWORD not in bare_fleet.coordinators[0].output() + str([view.item for view in bare_fleet.history])


@pytest.mark.sampled
@pytest.mark.parametrize("mistake, message", [("password", "HTTP 401"), ("authority", "certificate"),
                                              ("pin", "public key"), ("card", "belongs to the card")])
def test_a_bmc_that_is_not_right_is_found_before_the_drain_and_asked_only_once(bare_fleet, tmp_path, mistake, message):
    bench = Bench(bare_fleet)
    stranger = Authority(tmp_path / "stranger", "stranger")
    if mistake == "card":
        bench.card.set(serial="ANOTHER")
    bench.start(**{"password": {"password": "wrong"}, "authority": {"authority": stranger},
                   "pin": {"pin": public_key_pin(stranger.certificate)}, "card": {}}[mistake])
    bare_fleet.await_node("host-1", lambda node: node.blockedBy.startswith("BmcRefused") and message in node.blockedBy)
    bare_fleet.await_condition("DPU", "host-1-mthost1x0", "Error", containing=message)
    assert bare_fleet.drains("host-1") == 0 and bench.card["events"] == [] and bench.bmc.failed_logins <= 1


@pytest.mark.slow
def test_a_wrong_password_gives_the_slot_back_and_is_not_tried_again_until_a_retry(bare_fleet):
    bench = Bench(bare_fleet)
    bench.bmc.password = "another"
    bench.start()
    bare_fleet.await_node("host-1", lambda node: node.blockedBy.startswith("BmcRefused") and not node.slot)
    assert "refitctl retry" in bare_fleet.ctl("why", "host-1")
    bench.restart_coordinator()
    card = bare_fleet.add_host("host-2", cards=[{"owner": "bmc", "install_time": 0.5}], tools=True).cards[0]
    bmc = Bmc(card, bench.identity)
    bare_fleet.closers.append(bmc.stop)
    bare_fleet.api.apply(manifest("DPUDevice", "mthost2x0",
                                  {"serialNumber": "MTHOST2X0", "bmcIp": "127.0.0.1", "bmcPort": bmc.port}))
    bare_fleet.await_condition("DPU", "host-2-mthost2x0", "Ready")
    assert (bench.bmc.failed_logins, bench.card["events"]) == (1, [])
    bench.bmc.password = PASSWORD
    bare_fleet.ctl("retry", "cards")
    bench.await_done()


def test_secure_boot_and_the_system_are_read_again_though_the_host_is_trusted(bare_fleet):
    bench = Bench(bare_fleet, secure_boot=True)
    bench.start(template={"secureBoot": True})
    bench.await_done()
    bare_fleet.await_condition(*SET, "Ready")
    bench.card.set(secure_boot=False)
    bench.restart_coordinator()
    bare_fleet.await_condition(*DPU, "Error", containing="its Secure Boot is off")
    bare_fleet.await_condition(*SET, "Ready", "False")
    assert "delete the card's DPU" in bare_fleet.ctl("why", "host-1") and "1/1" not in bare_fleet.ctl("status")
    bench.card.set(secure_boot=True, os="1.0.0", os_name="by hand")
    bare_fleet.ctl("retry", "cards")
    bare_fleet.await_condition(*DPU, "Error", containing="its BSP is 1.0.0")
    bare_fleet.api.delete(*DPU)
    bare_fleet.await_condition(*SET, "Ready")
    assert (bench.card["os"], bench.card.count("install")) == ("4.9.0", 2)


def test_the_coordinator_keeps_an_image_only_while_a_card_runs_it(bare_fleet):
    bench = Bench(bare_fleet)
    bench.start()
    bench.await_done()
    for before, name, version in ("a.bfb", "image-5.0.bfb", "5.0"), ("image-5.0.bfb", "image-5.1.bfb", "5.1"):
        bench.card.set(hold=True)
        bare_fleet.api.apply(image(bare_fleet, version))
        bare_fleet.await_node("host-1", lambda node: node.blockedBy.startswith("BmcInstalling"))
        bare_fleet.await_quiet()
        assert {path.name.split(".")[0] for path in (bare_fleet.directory / "cache").iterdir()} == \
            {hashlib.sha256((bare_fleet.files.directory / each).read_bytes()).hexdigest() for each in (before, name)}
        bench.card.set(hold=False)
        await_cards(bare_fleet, version)


@pytest.mark.sampled
@pytest.mark.parametrize("fault, pushes", [("restart", 2), ("restart-later", 1), ("no-answer", 1)])
def test_a_lost_task_is_submitted_again_only_if_no_installer_runs(bare_fleet, fault, pushes):
    bench = Bench(bare_fleet, "3s", install_time=2)
    bench.bmc.faults = [fault]
    bench.start()
    bench.await_done()
    assert bench.card["events"] == ["push"] * pushes + ["install"]


@pytest.mark.sampled
@pytest.mark.parametrize("fault, message", [("stall", "Invalid FW Package"), ("fail", "runs BSP 1.0.0, not 4.9.0")])
def test_a_failed_install_is_never_taken_for_a_good_one(bare_fleet, fault, message):
    bench = Bench(bare_fleet, "2s", faults=[fault], always=True)
    bench.start()
    node = bare_fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Failed")
    assert message in node.reason and node.unschedulable and node.slot and bench.card.count("push") == 3


def test_a_successor_finishes_what_a_dead_coordinator_began(bare_fleet):
    bench = Bench(bare_fleet, hold=WRITING)
    bench.start()
    wait_for(lambda: bench.card["installing"], "the installer")
    bench.restart_coordinator()
    wait_for(lambda: "following the install" in bare_fleet.coordinators[0].output(), "the successor")
    bench.card.set(hold=False)
    bench.await_done()
    assert bench.card["events"] == ["push", "install"]


@pytest.mark.slow
def test_a_successor_follows_an_install_whose_set_has_been_edited_since(bare_fleet):
    bench = Bench(bare_fleet, hold=WRITING)
    bench.start()
    wait_for(lambda: bench.card["installing"], "the installer")
    bare_fleet.api.apply(image(bare_fleet, "5", "next"), dpu_set(image="next"))
    bare_fleet.await_condition("BFB", "next", "Ready")
    bare_fleet.await_quiet()
    bench.restart_coordinator()
    wait_for(lambda: "following the install" in bare_fleet.coordinators[0].output(), "the successor")
    bench.card.set(hold=False)
    await_cards(bare_fleet, "5")
    assert bench.card["events"] == ["push", "install"] * 2


@pytest.mark.slow
def test_the_host_activates_the_firmware_that_the_bmc_installed(bare_fleet):
    bench = Bench(bare_fleet)
    bench.start(nic_firmware="32.50.0", spec={"bfcfgParameters": ["NIC_FW_RESET=no"]})
    bench.await_done()
    assert bench.card["running"] == "32.50.0"


def test_nic_firmware_that_the_installer_failed_to_burn_is_a_failure(bare_fleet):
    bench = Bench(bare_fleet, faults=["firmware"])
    bench.start(nic_firmware="32.50.0")
    assert "NIC firmware 32.40.1000, not 32.50.0" in bench.await_failure().reason


@pytest.mark.sampled
@pytest.mark.parametrize("os_name, faults, tries", [
    ("other", [], 1), ("bf-bundle-4.9.0", [], 1), ("other", ["fail"], 2),
    ("bf-bundle-4.9.0", ["fail"], 2)])
def test_an_image_with_the_cards_own_bsp_needs_other_proof(bare_fleet, os_name, faults, tries):
    bench = Bench(bare_fleet, "2s", os="4.9.0", os_name=os_name, faults=faults)
    bench.start()
    bench.await_done()
    assert bench.card["events"] == ["push"] * tries + ["install"]


@pytest.mark.slow
@pytest.mark.parametrize("mode, has_system", [("nic", True), ("dpu", False)])
def test_where_no_new_system_starts_the_installer_has_to_report(bare_fleet, mode, has_system):
    bench = Bench(bare_fleet, "2s", mode=mode, os="4.9.0", faults=["fail"], install_time=2)
    bench.start(os=has_system)
    bench.await_done()
    assert bench.card["events"] == ["push", "push", "install"]


@pytest.mark.slow
def test_a_file_that_the_installer_could_not_write_fails_the_try(bare_fleet):
    bench = Bench(bare_fleet, "2s", faults=["flavor"])
    bench.start(spec={"configFiles": [{"path": "/etc/a", "raw": "a"}]})
    bench.await_done()
    assert bench.card["events"] == ["push", "install"] * 2


@pytest.mark.slow
def test_an_arm_side_setting_that_the_installer_could_not_write_fails_the_try(bare_fleet):
    bench = Bench(bare_fleet, "2s", faults=["setting"])
    bench.start(spec={"nvconfig": [{"parameters": ["PF_TOTAL_SF=20"]}]})
    bench.await_done()
    assert (bench.card.count("install"), bench.card["current"]["PF_TOTAL_SF of arm 0"]) == (2, "20")


@pytest.mark.slow
def test_in_nic_mode_the_installers_own_boot_is_not_the_end(bare_fleet):
    bench = Bench(bare_fleet, mode="nic", os="4.9.0", install_time=2)
    bench.start()
    bench.await_done()
    assert bench.card["events"] == ["push", "install"] and not bench.card["installing"]


@pytest.mark.slow
def test_a_silent_installer_gets_no_other_image_until_a_retry(bare_fleet):
    bench = Bench(bare_fleet, "2s", faults=["silence"])
    bench.start()
    assert "may still be at work" in bench.await_failure().reason
    bare_fleet.api.apply(image(bare_fleet, "5", "next"), dpu_set(image="next"))
    bare_fleet.await_node("host-1", lambda node: "an earlier install" in node.blockedBy)
    assert bench.card["events"] == ["push"]
    bare_fleet.ctl("retry", "host-1")
    await_cards(bare_fleet, "5")


@pytest.mark.slow
def test_tries_are_counted_across_coordinators_and_then_the_last_good_image_goes_back_on(bare_fleet):
    bench = Bench(bare_fleet, "2s")
    bench.start()
    bench.await_done()
    bench.card.set(faults=["stall", "fail", "stall"])
    bare_fleet.api.apply(image(bare_fleet, "5", "next"), dpu_set(image="next"))
    wait_for(lambda: bench.card.count("push") == 3, "the second try")
    bench.restart_coordinator()
    assert "The last good image is back on it" in bench.await_failure().reason
    assert bench.card["events"] == ["push", "install"] + ["push"] * 4 + ["install"] and bench.card["os"] == "4.9.0"


@pytest.mark.sampled
@pytest.mark.parametrize("mode", ["dpu", "nic"])
def test_a_bluefield_2(bare_fleet, mode):
    bench = Bench(bare_fleet, generation=2, mode=mode, owner="host")
    bench.start(generation=2, annotations=TAKE_RSHIM)
    bench.await_done()


def test_rshim_is_taken_from_the_host_only_if_the_set_says_so(bare_fleet):
    bench = Bench(bare_fleet, owner="host")
    bench.start()
    bare_fleet.await_node("host-1", lambda node: "refit.dev/takeRshim" in node.reason)
    assert (bare_fleet.drains("host-1"), bench.bmc.changes) == (0, [])
    bare_fleet.api.apply(dpu_set(annotations=TAKE_RSHIM))
    bench.await_done()
    assert bench.card["host_rshim_next"] == "Disabled"


def test_a_card_leaves_nic_mode_before_it_is_installed(bare_fleet):
    bench = Bench(bare_fleet, mode="nic")
    bench.start(spec={"dpuMode": "dpu"})
    await_cards(bare_fleet)
    assert bench.card["events"][1:] == ["power reset", "push", "install"]


def test_a_cec_that_still_runs_its_old_firmware_gets_a_power_cycle(bare_fleet):
    bench = Bench(bare_fleet, cec_running="00.02.0100")
    bench.start(**BOARD)
    bench.await_done()
    assert (bench.card["cec_running"], bench.card["events"]) == ("00.02.0199", ["push", "install", "power reset"])


@pytest.mark.slow
def test_a_cec_that_the_power_cycle_leaves_on_its_old_firmware_is_not_ready(bare_fleet):
    bench = Bench(bare_fleet, faults=["cec"])
    bench.start(**BOARD)
    bare_fleet.await_condition(*DPU, "Error", containing="its CEC firmware is 00.02.0182")
    bare_fleet.await_condition(*SET, "Ready", "False")


def test_bmc_firmware_that_the_installer_failed_to_write_is_a_failure(bare_fleet):
    bench = Bench(bare_fleet, faults=["bmc"])
    bench.start(**BOARD)
    assert "BMC firmware is BF-24.10-10, not 25.1-3" in bench.await_failure().reason and bench.card.count("push") == 1


def test_a_bluefield_4_is_not_taken_for_a_3(bare_fleet):
    bench = Bench(bare_fleet, chassis="BlueField-4 Card")
    bench.start()
    bare_fleet.await_node("host-1", lambda node: "is a BlueField-4" in node.blockedBy)
    assert bare_fleet.drains("host-1") == 0 and bench.card["events"] == []


def test_a_card_that_is_off_is_started_first(bare_fleet):
    bench = Bench(bare_fleet)
    bench.card.set(boot_state="LowPowerStandby")
    bench.start()
    bench.await_done()
    assert bench.card["events"] == ["arm reset", "push", "install"]


@pytest.mark.sampled
@pytest.mark.parametrize("before, wanted, restarts", [(False, True, 2), (True, False, 2), (True, True, 0)])
def test_secure_boot_is_set_before_the_install(bare_fleet, before, wanted, restarts):
    bench = Bench(bare_fleet, secure_boot=before)
    bench.start(template={"secureBoot": wanted})
    bench.await_done()
    assert (bench.card["secure_boot"], bench.card["events"]) == (wanted, ["arm reset"] * restarts + ["push", "install"])


@pytest.mark.slow
def test_secure_boot_that_does_not_take_effect_stops_the_install(bare_fleet):
    bench = Bench(bare_fleet, "2s")
    bench.bmc.obeys_secure_boot = False
    bench.start(template={"secureBoot": True})
    assert "Secure Boot is still off" in bench.await_failure().reason and not bench.card.count("push")


@pytest.mark.slow
def test_a_devices_own_secret_has_no_fallback_and_serves_no_other(bare_fleet):
    bench = Bench(bare_fleet)
    bench.bmc.password, own = "its-very-own", {"bmcCredentialSecretName": "own"}
    bare_fleet.api.apply(manifest("DPUDevice", "other", {"serialNumber": "OTHER", **own}))
    bench.start(device=own)
    bare_fleet.await_node("host-1", lambda node: "the DPUDevice other names it too" in node.blockedBy)
    bare_fleet.api.delete("DPUDevice", "other")
    bare_fleet.ctl("retry", "host-1")
    bare_fleet.await_node("host-1", lambda node: node.blockedBy.startswith("NotFound"))
    secret = {"password": "its-very-own", "ca.crt": bench.authority.certificate.read_text()}
    bare_fleet.api.apply({**manifest("Secret", "own"), "stringData": secret})
    bench.await_done()
    assert bench.bmc.failed_logins == 0
