# SPDX-License-Identifier: Apache-2.0
"""DPUSets, from the manifest to the cards."""
import hashlib
import json
import shutil
import signal

import pytest

from lab import objects
from lab.bluefield.image import write_bfb
from lab.bluefield.tools import firmware_image
from lab.cards import await_cards, image, pushes
from lab.objects import bfb, dpu_set, flavor, machine_config, manifest, motd, pool, quiet_policy
from lab.support import wait_for

DPF = "provisioning.dpu.nvidia.com/"
SET = "DPUSet", "cards"


def await_ready(fleet):
    fleet.await_quiet()
    fleet.await_condition(*SET, "Ready")


def dpus(fleet):
    return {item["metadata"]["name"]: item for item in fleet.api.list("DPU")}


def phases(fleet):
    return [item.get("status", {}).get("phase") for item in dpus(fleet).values()]


def test_a_config_and_cards_share_one_drain_and_nothing_is_downloaded_during_it(fleet):
    hosts = fleet.add_hosts(3, cards=[{}, {}])
    fleet.api.apply(pool(), machine_config(files={"/etc/x": ""}), image(fleet), flavor(), dpu_set())
    await_cards(fleet)
    await_ready(fleet)
    assert [(fleet.drains(host.name), host.reboots()) for host in hosts] == [(1, 1)] * 3
    assert pushes(*hosts) == [1] * 6 and fleet.most_out() == 1
    assert len(fleet.files.requests) == 1 + 3 and any(view.next for view in fleet.history)
    last_cordon = max(view.seen for view in fleet.history if view.unschedulable and not view.lastAppliedDrain)
    assert all(request[0] < last_cordon for request in fleet.files.requests)

    wait_for(lambda: fleet.api.get(*SET)["status"]["dpuStatistics"] == {"Ready": 6}, "the statistics")
    dpu = dpus(fleet)["host-1-mthost1x0"]
    assert (dpu["spec"]["pciAddress"], dpu["spec"]["bfb"], dpu["status"]["bfbVersion"]) == ("0000-03-00", "image",
                                                                                            "4.9.0")
    assert len(fleet.api.list("DPUDevice")) == 6
    status = fleet.api.get("BFB", "image")["status"]
    assert (status["phase"], status["versions"]) == ("Ready", {"bsp": "4.9.0"})


@pytest.mark.sampled
@pytest.mark.parametrize("budget, hosts_out", [(1, 1), (3, 1), (4, 2), ("51%", 2)])
def test_the_budget_counts_cards_and_one_whole_host_may_always_go(fleet, budget, hosts_out):
    fleet.add_hosts(3, cards=[{"install_time": 0.5}] * 2)
    fleet.api.apply(image(fleet), flavor(), dpu_set(budget=budget))
    await_cards(fleet)
    assert fleet.most_out() == hosts_out


def test_targets_are_compared_by_content(fleet):
    host = fleet.add_host("host-1", cards=[{}], tools=True)
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    await_cards(fleet)
    fleet.api.apply(image(fleet, name="renamed"), flavor("renamed"), dpu_set(image="renamed", flavor="renamed"))
    await_ready(fleet)
    wait_for(lambda: [item["spec"]["bfb"] for item in dpus(fleet).values()] == ["renamed"], "the DPU to follow")
    assert (pushes(host), fleet.drains("host-1")) == ([1], 1)

    fleet.api.apply(flavor("vfs", nvconfig=[{"parameters": ["NUM_OF_VFS=8"]}]),
                    dpu_set(image="renamed", flavor="vfs", effect={"noEffect": True}))
    wait_for(lambda: host.cards[0]["current"]["NUM_OF_VFS"] == "8", "the setting")
    await_ready(fleet)
    assert (pushes(host), fleet.drains("host-1")) == ([1], 1)


def test_on_delete_changes_only_the_card_whose_dpu_is_deleted(fleet):
    host = fleet.add_host("host-1", cards=[{}, {}])
    fleet.api.apply(image(fleet), flavor(), dpu_set(strategy="OnDelete"))
    await_cards(fleet)
    wait_for(lambda: phases(fleet) == ["Ready"] * 2, "the DPUs")
    fleet.api.apply(image(fleet, "5", "next"), dpu_set(image="next", strategy="OnDelete", effect={"noEffect": True}))
    fleet.await_condition(*SET, "Ready", "False", "Outdated: 2 DPUs")
    fleet.api.delete("DPU", "host-1-mthost1x1")
    fleet.await_condition(*SET, "Ready", "False", "Outdated: 1 DPUs")
    assert [card["os"] for card in host.cards] == ["4.9.0", "5"] and fleet.drains("host-1") == 1


def test_on_delete_flashes_no_card_whose_host_has_lost_its_record(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    fleet.api.apply(image(fleet), flavor(), dpu_set(strategy="OnDelete"))
    await_cards(fleet)
    await_ready(fleet)
    host.agent.stop()
    shutil.rmtree(host.path("/var/lib/refit"))
    fleet.api.delete("Node", "host-1")
    fleet.api.create(objects.node("host-1"))
    host.agent.start()
    fleet.await_node("host-1", lambda node: node.inventory and not node.currentDPUs)
    wait_for(lambda: pushes(host) != [1] or fleet.condition(*SET, "Ready").get("reason") == "Outdated", "a verdict")
    fleet.await_quiet()
    assert pushes(host) == [1]

    fleet.api.delete("DPU", "host-1-mthost1x0")
    wait_for(lambda: pushes(host) == [2], "the install")
    await_cards(fleet)
    await_ready(fleet)


@pytest.mark.sampled
@pytest.mark.parametrize("selectors", [
    {"dpuNodeSelector": {"matchLabels": {"n": "1"}}, "dpuSelector": {DPF + "dpudevice-pciAddress": "0000-04-00"}},
    {"nodeSelector": {"matchLabels": {"n": "1"}},
     "dpuDeviceSelector": {"matchExpressions": [{"key": "chosen", "operator": "Exists"}]}},
])
def test_every_spelling_of_the_selectors(fleet, selectors):
    hosts = [fleet.add_host(f"host-{n}", cards=[{}, {}], labels={"n": str(n)}) for n in (1, 2)]
    for name in ("mthost1x1", "mthost2x1"):
        wait_for(lambda: fleet.api.get("DPUDevice", name, "refit-system"), "the device")
        fleet.api.patch("DPUDevice", name, {"metadata": {"labels": {"chosen": "yes"}}}, "refit-system")
    fleet.api.apply(image(fleet), flavor(), dpu_set(**selectors))
    await_ready(fleet)
    assert pushes(*hosts) == [0, 1, 0, 0]
    assert fleet.api.get("DPUDevice", "mthost1x1")["metadata"]["labels"]["chosen"] == "yes"


def test_a_set_says_when_it_matches_nothing_overlaps_or_has_fields_that_are_not_honoured(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    fleet.api.apply(image(fleet), flavor(containerdConfig={"registryEndpoint": "x"}), dpu_set(),
                    dpu_set("none", dpuNodeSelector={"matchLabels": {"a": "b"}}), image(fleet, "5", "other"),
                    dpu_set("younger", "other"), dpu_set("secure", template={"secureBoot": True}))
    fleet.await_condition("DPUSet", "none", "Ready", "False", "NoMatch")
    fleet.await_condition("DPUSet", "younger", "Ready", "False", "older DPUSet default/cards")
    fleet.await_condition("DPUSet", "secure", "Ready", "False", "secureBoot")
    fleet.await_condition(*SET, "FieldsIgnored", containing="containerdConfig")
    await_cards(fleet)
    assert pushes(host) == [1] and "NoMatch" in fleet.ctl("why", "dpuset/none")


@pytest.mark.sampled
@pytest.mark.parametrize("fault, reason",
                         [("missing", "HTTP 404"), ("corrupt", "CorruptImage"), ("digest", "DigestMismatch")])
def test_a_bad_image_is_reported_on_its_objects_and_holds_up_no_other_work(fleet, fault, reason):
    host = fleet.add_host("host-1", cards=[{}])
    source = image(fleet)
    path = fleet.files.directory / "image-4.9.0.bfb"
    content = path.read_bytes()
    if fault == "digest":
        source = bfb(source["spec"]["url"], sha256=hashlib.sha256(b"other").hexdigest())
    else:
        path.unlink() if fault == "missing" else path.write_bytes(content[:-9] + b"?" + content[-8:])
    fleet.roll(source, flavor(), dpu_set(), pool(), machine_config(files={"/etc/x": ""}))
    fleet.await_condition("BFB", "image", "Error", containing=reason)
    fleet.await_condition(*SET, "Ready", "False", reason)
    assert pushes(host) == [0]
    if fault == "missing":
        path.write_bytes(content)
        await_cards(fleet)


@pytest.mark.sampled
@pytest.mark.parametrize("ranges", [True, False])
def test_a_host_verifies_the_image_itself_and_resumes_a_broken_download(fleet, ranges):
    host = fleet.add_host("host-1", cards=[{}, {}])
    source, paused = image(fleet, size=1 << 20), {"refit.dev/paused": "true"}
    fleet.api.apply(source, flavor(), dpu_set(annotations=paused))
    fleet.await_condition("BFB", "image", "Ready")
    write_bfb(fleet.files.directory / "image-4.9.0.bfb", "6.6.6", size=1 << 20)
    fleet.ctl("resume", "cards")
    fleet.await_node("host-1", lambda node: node.reason.startswith("DigestMismatch"))
    assert (pushes(host), fleet.drains("host-1")) == ([0, 0], 0)
    wait_for(lambda: phases(fleet) == ["Error"] * 2, "the DPUs' phase")

    image(fleet, size=1 << 20)
    fleet.files.requests.clear()
    fleet.files.cut_after, fleet.files.ranges = 400000, ranges
    fleet.ctl("retry", "cards")
    if not ranges:
        fleet.await_node("host-1", lambda node: node.reason.startswith("DownloadFailed"))
        fleet.files.cut_after = None
    await_cards(fleet)
    assert fleet.files.requests[1][2]["Range"] and (not ranges or sum(each[3] for each in fleet.files.requests) < 1.3e6)


def test_downloads_go_through_a_proxy(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    host.agent.stop()
    host.start_agent(fleet.plane.node_kubeconfig("host-1"), environment={"http_proxy": fleet.files.url("")})
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    await_cards(fleet)
    assert fleet.files.requests[-1][1].startswith("http://")


@pytest.mark.slow
def test_nic_firmware_is_burned_only_if_it_differs_and_never_across_psids(fleet):
    host = fleet.add_host("host-1", cards=[{}, {"running": "32.50.0"}], tools=True)

    def firmware(name, psid):
        url = fleet.files.publish(name, firmware_image("32.50.0", psid))
        return flavor(name, {"refit.dev/nicFirmware": url}), dpu_set(flavor=name)
    fleet.api.apply(image(fleet), *firmware("foreign", "MT_0000000539"))
    fleet.await_node("host-1", lambda node: "is for PSID MT_0000000539" in node.reason)
    assert fleet.drains("host-1") == 0
    fleet.api.apply(*firmware("own", "MT_0000000884"))
    await_cards(fleet)
    assert [card["events"][2:] for card in host.cards] == [["burn", "firmware reset"], []]
    assert host.cards[0]["running"] == "32.50.0"


def test_a_card_that_stays_broken_keeps_its_host_out_until_a_retry_mends_it(fleet):
    first, second = fleet.add_hosts(2, cards=[{}, {"faults": ["crash"] * 3}])
    second.cards[1].set(faults=[])
    target = fleet.render(pool(), machine_config(files={"/etc/x": ""}), image(fleet), flavor(), dpu_set())
    fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Failed")
    fleet.await_condition(*SET, "Degraded", containing="PANIC")
    node = fleet.nodes["host-1"]
    assert node.reason.startswith("InstallFailed") and node.unschedulable and node.slot and first.read("/etc/x") is None
    wait_for(lambda: phases(fleet) == ["Node Effect", "Error", "Pending", "Pending"], "the DPUs' phases")
    fleet.ctl("retry", "host-1")
    fleet.await_target(target)
    assert pushes(first, second) == [1, 4, 1, 1] and fleet.drains("host-1") == 1


def test_restarting_the_agent_does_not_interrupt_a_push(fleet):
    host = fleet.add_host("host-1", cards=[{"push_rate": 1 << 20}])
    fleet.api.apply(image(fleet, size=2 << 20), flavor(), dpu_set())
    wait_for(lambda: pushes(host) == [1], "the push")
    host.agent.restart()
    await_cards(fleet)
    assert pushes(host) == [1]


def test_after_a_power_cut_the_install_starts_again_without_the_network(fleet):
    host = fleet.add_host("host-1", cards=[{"hold": True}])
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    wait_for(lambda: phases(fleet) == ["OS Installing"] and pushes(host) == [1], "the install")
    host.agent.stop(signal.SIGKILL)
    host.kill_worker()
    host.reboot()
    (fleet.files.directory / "image-4.9.0.bfb").unlink()
    host.start_agent(fleet.plane.node_kubeconfig("host-1", server="https://127.0.0.1:1"))
    wait_for(lambda: pushes(host) == [2], "another push")
    host.cards[0].set(hold=False)
    wait_for(lambda: "WaitingForApi" in host.journal()["transaction"].get("waiting", ""), "the end of the install")
    assert host.cards[0]["os"] == "4.9.0"
    host.agent.stop()
    host.start_agent(fleet.plane.node_kubeconfig("host-1"))
    await_cards(fleet)


def test_deleting_a_set_cuts_no_flash_starts_no_other_and_leaves_no_cordon(fleet):
    hosts = fleet.add_hosts(2, cards=[{"hold": True}])
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    wait_for(lambda: pushes(*hosts) == [1, 0] and fleet.api.get(*SET)["metadata"].get("finalizers"), "the push")
    fleet.api.delete(*SET)
    wait_for(lambda: list(dpus(fleet)) == ["host-1-mthost1x0"], "the idle DPU to go")
    assert fleet.api.get(*SET)
    hosts[0].cards[0].set(hold=False)
    wait_for(lambda: not fleet.api.get(*SET), "the finalizer")
    await_cards(fleet, hosts=hosts[:1])
    assert pushes(*hosts) == [1, 0] and not any(node.unschedulable for node in fleet.nodes.values())


@pytest.mark.sampled
@pytest.mark.parametrize("adopt", ["false", "true"])
def test_a_replaced_card_is_noticed_and_never_adopted(fleet, adopt):
    host = fleet.add_host("host-1", cards=[{"serial": "OLD1"}])
    fleet.api.apply(image(fleet), flavor(), dpu_set(annotations={"refit.dev/adopt": adopt}))
    await_ready(fleet)
    host.agent.stop()
    host.cards[0].plug(serial="NEW2", os="1.0.0")
    host.agent.start()
    wait_for(lambda: list(dpus(fleet)) == ["host-1-new2"] and phases(fleet) == ["Ready"], "the new DPU")
    wait_for(lambda: [item["metadata"]["name"] for item in fleet.api.list("DPUDevice")] == ["new2"], "the new device")
    assert host.cards[0]["os"] == "4.9.0"


def test_a_serial_that_two_nodes_claim_is_flashed_on_neither(fleet):
    hosts = fleet.add_hosts(2, cards=[{"serial": "TWIN"}, {}])
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    wait_for(lambda: sorted(map(str, phases(fleet))) == ["Error", "Error", "Ready", "Ready"], "the others")
    fleet.await_condition(*SET, "Blocked", containing="DuplicateSerial")
    assert pushes(*hosts) == [0, 1, 0, 1]


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["annotation", "dpf"])
def test_adoption_flashes_nothing_until_the_target_changes(fleet, how):
    host = fleet.add_host("host-1", cards=[{}])
    annotations = {"refit.dev/adopt": "true"} if how == "annotation" else {}
    if how == "dpf":
        fleet.api.create(manifest("DPU", "host-1-mthost1x0",
                                  {"bfb": "image", "dpuFlavor": "flavor", "dpuNodeName": "host-1",
                                   "serialNumber": "MTHOST1X0"},
                                  finalizers=[DPF + "dpu-protection"]))
        fleet.api.patch("DPU", "host-1-mthost1x0", {"status": {"phase": "Ready"}}, subresource="status")
    fleet.api.apply(image(fleet), flavor(), dpu_set(annotations=annotations))
    await_ready(fleet)
    assert (pushes(host), fleet.drains("host-1")) == ([0], 0)
    fleet.api.apply(image(fleet, "5", "next"), dpu_set(image="next", annotations=annotations))
    await_cards(fleet, "5")
    wait_for(lambda: [item["spec"]["bfb"] for item in dpus(fleet).values()] == ["next"], "the DPU to follow")


@pytest.mark.parametrize("effect, expected", [
    ({"noEffect": True, "force": True}, (False, [], "old")),
    ({"drain": {"automaticNodeReboot": True}}, (True, [], "old")),
    ({"taint": {"key": "dpu", "value": "busy", "effect": "NoSchedule"}}, (False, ["dpu"], "old")),
    ({"customLabel": {"state": "busy", "more": "x"}}, (False, [], "busy")),
])
def test_an_effect_is_in_force_during_the_install_and_gone_after(fleet, effect, expected):
    host = fleet.add_host("host-1", cards=[{"hold": True}], labels={"state": "old"})
    before = fleet.nodes["host-1"].labels
    fleet.api.apply(image(fleet), flavor(), dpu_set(effect=effect))
    node = fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Flashing")
    assert (node.unschedulable, node.taints, node.labels["state"]) == expected
    host.cards[0].set(hold=False)
    await_cards(fleet)
    node = fleet.nodes["host-1"]
    assert (node.unschedulable, node.taints, node.labels) == (False, [], before)


def test_a_config_that_needs_a_drain_outranks_a_weaker_effect(fleet):
    fleet.add_host("host-1", cards=[{}])
    fleet.roll(pool(), machine_config(files={"/etc/x": ""}), image(fleet), flavor(), dpu_set(effect={"noEffect": True}))
    assert fleet.drains("host-1") == 1


def test_a_hold_and_additional_requestors(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    requestors, maintenance = "nodeMaintenanceAdditionalRequestors", ("DPUNodeMaintenance", "host-1-hold")
    fleet.api.apply(image(fleet), flavor(), dpu_set(effect={"hold": True, requestors: ["a", "b"]}))
    fleet.await_node("host-1", lambda node: node.blockedBy.startswith("EffectHeld"))
    wait_for(lambda: phases(fleet) == ["Node Effect"], "the DPU's phase")
    assert pushes(host) == [0]
    fleet.api.patch(*maintenance, {"metadata": {"annotations": {DPF + "wait-for-external-nodeeffect": "false"}}})
    fleet.await_node("host-1", lambda node: node.blockedBy.startswith("WaitingForRequestors: a, b"))

    fleet.api.apply(dpu_set(effect={"hold": True, requestors: ["a", "c"]}))
    wait_for(lambda: fleet.api.get(*maintenance)["spec"]["requestor"] == ["a", "c"], "the change in place")
    fleet.api.patch(*maintenance, {"spec": {"requestor": []}})
    await_cards(fleet)
    assert pushes(host) == [1] and not fleet.api.get(*maintenance)


def test_a_custom_action_must_succeed_first(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    fleet.plane.kubectl("create", "rolebinding", "action", "--clusterrole=refit-custom-action",
                        "--serviceaccount=refit-system:refit-coordinator")
    fleet.api.apply({**manifest("ConfigMap", "act", namespace="default"),
                     "data": {"pod.yaml": "spec:\n  containers: [{name: a, image: b}]\n"}},
                    image(fleet), flavor(), dpu_set(effect={"customAction": "act"}))
    pod, = wait_for(lambda: fleet.api.list("Pod"), "the pod")
    assert pod["spec"]["containers"][0]["env"] == [{"name": "DPUNODE_NAME", "value": "host-1"}]
    fleet.api.patch("Pod", pod["metadata"]["name"], {"status": {"phase": "Failed"}}, subresource="status")
    wait_for(lambda: phases(fleet) == ["Error"], "the DPU's phase")
    assert pushes(host) == [0]

    fleet.ctl("retry", "host-1")
    again, = wait_for(lambda: fleet.pods() - {pod["metadata"]["name"]}, "another pod")
    fleet.api.patch("Pod", again, {"status": {"phase": "Succeeded"}}, subresource="status")
    await_cards(fleet)
    wait_for(lambda: again not in fleet.pods(), "the pod to be deleted")


@pytest.mark.sampled
@pytest.mark.parametrize("with_effect", [False, True])
def test_node_labels_change_in_place(fleet, with_effect):
    host = fleet.add_host("host-1", cards=[{}])

    def labelled(**labels):
        return dpu_set(effect={"drain": True, "applyOnLabelChange": with_effect},
                       template={"cluster": {"nodeLabels": labels}})
    fleet.api.apply(image(fleet), flavor(), labelled(a="1", b="1"))
    await_cards(fleet)
    fleet.api.create(objects.manifest("Node", "host-1-mthost1x0", labels={"own": "x"}))
    fleet.await_node("host-1-mthost1x0", lambda node: node.labels == {"own": "x", "a": "1", "b": "1"})
    fleet.api.apply(labelled(a="2"))
    fleet.await_node("host-1-mthost1x0", lambda node: node.labels == {"own": "x", "a": "2"})
    await_ready(fleet)
    assert (pushes(host), fleet.drains("host-1")) == ([1], 1 + with_effect)


def test_images_in_use_are_listed_and_outlast_their_objects_and_the_history(fleet):
    fleet.add_hosts(2, cards=[{}])
    fleet.api.apply(image(fleet), flavor(), dpu_set(), objects.policy())
    await_cards(fleet)
    first = fleet.nodes["host-2"].json("currentDPUs")["MTHOST2X0"]["target"].split("/")[1]
    fleet.annotate("host-2", hold="true")
    for number in range(7):
        before = fleet.api.get(*SET)["metadata"]["annotations"]["refit.dev/target"]
        fleet.api.apply(dpu_set(annotations={"refit.dev/paused": str(number < 6).lower()}), image(fleet, f"5.{number}"))
        wait_for(lambda: fleet.api.get(*SET)["metadata"]["annotations"]["refit.dev/target"] != before, "a target")
    await_cards(fleet, "5.6", [fleet.hosts["host-1"]])
    wait_for(lambda: len(fleet.api.list("Secret", "refit-targets")) == 2 * 7, "the unused target to be collected")
    assert fleet.api.get("Secret", first, "refit-targets")

    def listed():
        images = fleet.api.get("RolloutPolicy", "default")["status"]["images"]
        return [(each["kind"], each["version"], each["count"]) for each in images]
    wait_for(lambda: listed() == [("BFB", "4.9.0", 1), ("BFB", "5.6", 1)], "the images in the policy's status")
    wait_for(lambda: "image-4.9.0.bfb on 1 card, " in fleet.ctl("status"), "the images in the overview")


def test_refitctl_checks_an_image_and_foretells_and_reports_what_it_does_to_the_cards(fleet):
    host = fleet.add_host("host-1", cards=[{}, {}])
    manifests = image(fleet), flavor(), dpu_set()
    assert "ok, for BlueField-3, BF3_BSP 4.9.0" in host.ctl("validate", *fleet.files.directory.iterdir()).stdout
    node, = json.loads(fleet.ctl("plan", "--cluster", "--json", host.save(*manifests)))["nodes"]
    assert (node["cards"], node["drain"], pushes(host)) == ([card["serial"] for card in host.cards], True, [0, 0])

    fleet.api.apply(*manifests)
    await_cards(fleet)
    assert "No node would change" in fleet.ctl("plan", "--cluster", host.save(*manifests))
    status = json.loads(fleet.ctl("status", "--json"))
    assert (status["dpuSets"][0]["updated"], status["nodes"][0]["standing"]) == (2, "Updated")


@pytest.mark.sampled
@pytest.mark.parametrize("template", [{"dpuFlavorTemplate": "each"}, {"blueFieldSoftware": {"name": "bf4"}},
                                      {"astraEnabled": True}, {"dpuFlavour": "misspelt"}])
def test_a_field_that_would_change_the_result_stops_the_set(fleet, template):
    host = fleet.add_host("host-1", cards=[{}])
    fleet.api.apply(image(fleet), flavor(), dpu_set(template=template))
    fleet.await_condition(*SET, "Ready", "False", f"{next(iter(template))} is not honoured")
    fleet.await_quiet()
    assert pushes(host) == [0]
    fleet.api.apply(dpu_set(template={"astraEnabled": False, "secureBoot": False}))
    await_cards(fleet)


def test_a_cards_target_that_has_been_collected_holds_no_config_up(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    fleet.roll(pool(), quiet_policy(), motd("one"), image(fleet), flavor(), dpu_set())
    await_cards(fleet)
    [secret] = {name.split("#")[0] for name in fleet.nodes["host-1"].json("desiredDPUs").values()}
    namespace, name = secret.split("/")
    fleet.api.delete("DPUSet", "cards")
    wait_for(lambda: not fleet.api.get("DPUSet", "cards"), "the set to go")
    fleet.plane.kubectl("delete", "secret", "--ignore-not-found", "-n", namespace, name)
    fleet.roll(motd("two"))
    assert (host.read("/etc/motd"), pushes(host)) == ("two", [1])
