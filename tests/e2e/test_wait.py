# SPDX-License-Identifier: Apache-2.0
"""refitctl wait."""
import json
import signal

import pytest

from lab.cards import image
from lab.instant_agents import InstantAgents
from lab.objects import (dpu_set, flavor, host_config, host_secret, machine_config, manifest, motd, policy, pool,
                         quiet_policy)
from lab.support import BUILD, Process, wait_for


class Waiter(Process):
    def await_line(self, text):
        wait_for(lambda: text in self.output() or not self.is_running(), text)
        assert text in self.output() and self.is_running(), self.output()

    def await_end(self, status, text=""):
        wait_for(lambda: not self.is_running(), "the end")
        assert self.child.returncode == status and text in self.output(), self.output()


@pytest.fixture
def wait(bare_fleet, tmp_path):
    def start(*manifests, options=()):
        name = tmp_path / f"wait-{len(bare_fleet.closers)}"
        name.with_suffix(".yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
        waiter = Waiter([BUILD / "refitctl", f"--kubeconfig={bare_fleet.plane.kubeconfig}", "wait", *options,
                         name.with_suffix(".yaml")], name)
        bare_fleet.closers.append(waiter.stop)
        return waiter
    return start


def test_it_passes_only_once_the_files_are_applied_rendered_and_on_every_node(fleet, wait):
    agents = InstantAgents(fleet, ["n0", "n1"])
    fleet.roll(pool(), machine_config(files={"/etc/motd": "one", "/etc/other": ""}))
    # It only takes something away.
    waiter = wait(pool(), motd("one"))
    waiter.await_line("MachineConfig/50-test differs from its file in spec.config.storage.files")
    agents.stalled.add("n1")
    fleet.api.apply(motd("one"))
    waiter.await_line("pool/worker 1/2: n1")
    assert "AgentSilent" not in waiter.output()
    fleet.ctl("pause", "worker")
    fleet.fail_over()
    fleet.ctl("resume", "worker")
    assert waiter.is_running()
    agents.release()
    waiter.await_end(0, "pool/worker: 2 of 2 nodes run " + fleet.target())


def test_it_waits_for_a_deletion_that_the_coordinator_has_not_seen(fleet, wait):
    agents = InstantAgents(fleet, ["n0"])
    before = fleet.roll(pool(), motd("one"), machine_config("60-other", {"/etc/other": ""}))
    fleet.await_output("1 updated", "status")
    agents.stalled.add("n0")
    fleet.coordinators[0].child.send_signal(signal.SIGSTOP)
    try:
        fleet.api.delete("MachineConfig", "60-other")
        waiter = wait(motd("one"))
        waiter.await_line("the coordinator has yet to see that MachineConfig/60-other is gone")
    finally:
        fleet.coordinators[0].child.send_signal(signal.SIGCONT)
    waiter.await_line("pool/worker 0/1")
    agents.release()
    waiter.await_end(0)
    assert fleet.target() != before and fleet.target() in waiter.output()


def test_it_fails_at_once_where_waiting_cannot_help(fleet, wait):
    agents = InstantAgents(fleet, ["n0"])
    fleet.roll(pool(), motd("one"))
    hopeless = {"no pool selects MachineConfig/70-typo": [machine_config("70-typo", role="wroker")],
                "60-bad": [pool("other"), machine_config("60-bad", {"relative": ""}, role="other")],
                "policy/bad": [policy("bad", nodeSelector={"matchLabels": {"a": "b"}}, windows=[
                    {"start": "01:00", "end": "02:00", "timeZone": "No/Where"}])],
                "no card": [image(fleet), flavor(), dpu_set()]}
    fleet.api.apply(*(each for manifests in hopeless.values() for each in manifests))
    for text, waiter in {text: wait(*manifests) for text, manifests in hopeless.items()}.items():
        waiter.await_end(1, text)
    fleet.api.delete("MachineConfigPool", "other")

    agents.stalled.add("n0")
    fleet.render(motd("two"))
    overtaken, timed = wait(motd("two")), wait(motd("two"), options=["--timeout=1s"])
    timed.await_end(1, "the --timeout has passed")
    overtaken.await_line("pool/worker 0/1")
    fleet.render(motd("three"))
    overtaken.await_end(1, "MachineConfig/50-test was applied, but has been changed since")
    fleet.ctl("rollback", "worker")
    wait(motd("three")).await_end(1, "rolled back")
    wait(host_secret(labelled=False)).await_end(1, "nothing to wait for")
    wait(motd("one"), options=["--timeout=soon"]).await_end(2, "takes a duration")


def test_it_fails_with_a_node_and_passes_with_the_fix_and_a_new_secret(fleet, wait):
    host = fleet.add_host("host-1")
    bad = pool(), quiet_policy(), machine_config(files={"/etc/motd/below": ""})
    waiter = wait(*bad)
    fleet.api.apply(*bad)
    waiter.await_end(1, "host-1: PathConflict")

    config = host_config({"path": "/etc/token", "secret": {"name": "app", "key": "token"}})
    fleet.api.apply(host_secret(token="first"), config, motd("fixed"))
    wait(pool(), quiet_policy(), motd("fixed"), config).await_end(0)
    waiter = wait(host_secret(token="second"))
    waiter.await_line("Secret/refit-system/app differs from its file in data.token")
    fleet.api.apply(host_secret(token="second"))
    waiter.await_end(0)
    assert (host.read("/etc/motd"), host.read("/etc/token")) == ("fixed", "second")


@pytest.mark.parametrize("how", [(), pytest.param(("--server-side",), marks=pytest.mark.slow)])
def test_a_field_that_an_apply_would_remove_counts_and_one_that_a_patch_has_added_does_not(bare_fleet, wait, how):
    def apply(item):
        bare_fleet.plane.kubectl("apply", *how, "-f", "-", input=json.dumps(item))
    apply(pool(maxUnavailable=3))
    bare_fleet.ctl("pause", "worker")
    bare_fleet.api.apply(motd("one"))
    bare_fleet.start_coordinator()
    waiter = wait(pool())
    waiter.await_line("differs from its file in spec.maxUnavailable")
    apply(pool())
    waiter.await_end(0)


def test_the_labels_by_which_flux_and_argo_cd_track_an_object_are_no_difference(fleet, wait, tmp_path):
    def labelled(item, labels):
        item["metadata"].setdefault("labels", {}).update(labels)
        return json.dumps(item)
    fleet.plane.kubectl("apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-",
                        input=labelled(pool(), {"kustomize.toolkit.fluxcd.io/name": "fleet"}))
    fleet.plane.kubectl("apply", "-f", "-", input=labelled(motd("one"), {"app.kubernetes.io/instance": "fleet"}))
    wait(pool(), motd("one")).await_end(0)
    (tmp_path / "files.json").write_text(json.dumps(pool()) + "\n" + json.dumps(motd("one")))
    assert json.loads(fleet.ctl("plan", "--cluster", "--json", tmp_path / "files.json"))["objects"] == []

    fleet.plane.kubectl("apply", "-f", "-", input=labelled(motd("one"), {"tier": "a"}))
    wait(motd("one")).await_line("differs from its file in metadata.labels.tier")


def test_with_prune_it_waits_for_a_deletion_that_is_yet_to_be_applied(fleet, wait):
    agents = InstantAgents(fleet, ["n0"])
    ours, theirs = machine_config("60-ours", {"/etc/ours": ""}), motd("theirs")
    ours["metadata"]["labels"]["repository"] = "ours"
    before = fleet.roll(pool(), theirs, ours)
    fleet.await_condition("MachineConfigPool", "worker", "Updated")
    options = ["--prune", "-l", "repository=ours"]
    wait(ours, machine_config("70-unlabelled"), options=options).await_end(1, "--selector does not select its file")
    wait(manifest("ConfigMap", "other"), options=options).await_end(1, "--allow-empty")

    # Nothing that is left in the files names the pool.
    waiter = wait(manifest("ConfigMap", "other"), options=[*options, "--allow-empty"])
    waiter.await_line("MachineConfig/60-ours is not in the files; waiting for it to be deleted")
    agents.stalled.add("n0")
    fleet.api.delete("MachineConfig", "60-ours")
    waiter.await_line("pool/worker 0/1")
    agents.release()
    waiter.await_end(0)
    assert fleet.target() != before


@pytest.mark.parametrize("part, key", [("labels", "kustomize.toolkit.fluxcd.io/name"), pytest.param(
    "annotations", "argocd.argoproj.io/tracking-id", marks=pytest.mark.slow)])
def test_it_waits_for_flux_or_argo_cd_to_apply_a_commit_that_only_deletes(fleet, wait, part, key):
    def synced(item, application="fleet"):
        suffix = f":{item['metadata']['name']}" if part == "annotations" else ""
        item["metadata"].setdefault(part, {})[key] = application + suffix
        return item
    InstantAgents(fleet, ["n0"])
    before = fleet.roll(pool(), synced(motd("one")), synced(machine_config("60-gone", {"/etc/gone": ""})),
                        synced(machine_config("70-theirs", {"/etc/theirs": ""}), "theirs"))
    waiter = wait(motd("one"))
    waiter.await_line("MachineConfig/60-gone is not in the files")
    wait(motd("one"), options=["--no-prune"]).await_end(0)
    assert waiter.is_running()
    fleet.api.delete("MachineConfig", "60-gone")
    waiter.await_end(0)
    assert fleet.target() != before and fleet.target() in waiter.output()
