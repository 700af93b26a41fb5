# SPDX-License-Identifier: Apache-2.0
"""HostConfigs in a cluster: each node's values, Secrets, and the gate."""
import base64
import hashlib
import json

import pytest

from lab.api import ApiError
from lab.objects import (UPSTREAM, WORKER, host_config, host_secret, machine_config, manifest, node, policy, pool,
                         quiet_policy)
from lab.support import TOP, wait_for

POOL = "MachineConfigPool", "worker"
RACK = "example.com/rack"
PLACE = {"path": "/etc/place", "template": "${node.name} in ${node.labels[example.com/rack]} ${HOME}"}
TOKEN = {"path": "/etc/token", "secret": {"name": "app", "key": "token"}}


def relabel(fleet, name, rack):
    fleet.api.patch("Node", name, {"metadata": {"labels": {RACK: rack}}})


def await_file(fleet, host, path, content):
    wait_for(lambda: host.read(path) == content, f"{content} in {path}")
    fleet.await_node(host.name, lambda now: now.state == "Done" and not now.slot
                     and now.currentValues == now.desiredValues and now.currentConfig == now.desiredConfig)


def test_each_node_gets_its_own_values_through_the_gate(fleet):
    first, second = fleet.add_hosts(2)
    relabel(fleet, first.name, "r1")
    fleet.api.patch("Node", first.name, {"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.1"}]}},
                    subresource="status")
    target = fleet.render(pool(), quiet_policy("/etc/motd"), machine_config(files={"/etc/motd": "beside"}),
                          host_config(PLACE))
    fleet.await_target(target, [first.name])
    assert (first.read("/etc/place"), first.read("/etc/motd")) == ("host-1 in r1 ${HOME}", "beside")
    assert RACK in fleet.await_condition(*POOL, "Blocked", containing="MissingValue")["message"]
    assert RACK in fleet.ctl("why", second.name) and fleet.order() == [first.name]
    assert fleet.condition(*POOL, "Degraded")["status"] == "False"
    relabel(fleet, second.name, "r2")
    fleet.await_condition(*POOL, "Updated")
    assert second.read("/etc/place") == "host-2 in r2 ${HOME}"

    # A label that no template uses is no change. One that is used waits like any other.
    slots = {name: now.lastSlot for name, now in fleet.nodes.items()}
    fleet.api.patch("Node", second.name, {"metadata": {"labels": {"other": "label"}}})
    assert "1 node would change" in fleet.ctl("plan", "--cluster", first.save(node(first.name, {RACK: "r9"})))
    fleet.annotate(first.name, hold="true")
    relabel(fleet, first.name, "r9")
    fleet.await_condition(*POOL, "Updated", "False")
    planned, = json.loads(fleet.ctl("plan", "--cluster", "--json", first.save(pool())))["nodes"]
    assert (planned["name"], planned["drain"]) == (first.name, True)
    assert slots == {name: now.lastSlot for name, now in fleet.nodes.items()} and "r1" in first.read("/etc/place")
    fleet.annotate(first.name, hold=None)
    await_file(fleet, first, "/etc/place", "host-1 in r9 ${HOME}")
    assert (fleet.target(), fleet.drains(first.name), fleet.drains(second.name)) == (target, 2, 1)

    # A Node that registers again is given nothing anew.
    fleet.api.delete("Node", second.name)
    fleet.api.create(node(second.name, {RACK: "r2"}))
    fleet.await_node(second.name, lambda now: now.state == "Done" and now.progress and not now.lastSlot)
    fleet.await_quiet()
    assert "Updated" in fleet.ctl("why", second.name) and not fleet.nodes[second.name].lastSlot

    fleet.render(quiet_policy(), host_config({"path": "/etc/place", "template": "${node.ip}"}))
    await_file(fleet, first, "/etc/place", "10.0.0.1")
    fleet.await_why(second.name, "${node.ip}")
    fleet.roll(host_config())
    assert not any(now.desiredValues or now.currentValues for now in fleet.nodes.values())
    assert fleet.most_out() == 1


def test_canaries_and_failures_count_by_the_pools_config(fleet):
    hosts = fleet.add_hosts(3, labels={RACK: "r1"})
    fleet.render(pool(maxUnavailable=3), quiet_policy(canary={"nodes": 1, "soak": "1h"}), host_config(PLACE))
    fleet.await_why("host-3", "CanarySoaking")
    assert fleet.order() == ["host-1"]

    for host in hosts:
        host.write("/etc/taken/by", "a directory")
    fleet.render(pool(), quiet_policy(), host_config({**PLACE, "path": "/etc/taken"}))
    fleet.await_why("host-3", "TooManyFailures")
    assert [now.state for now in fleet.nodes.values()].count("Unreconcilable") == 1


def test_an_older_agent_waits_only_for_what_it_cannot_read(fleet):
    said = {"currentConfig": "adopted", "desiredConfig": "adopted", "state": "Done"}
    for name, progress in ("first", {"refit.dev/progress": '{"target":"adopted","phase":"Done"}'}), ("theirs", {}):
        item = node(name, {RACK: "r1"})
        item["metadata"]["annotations"] = {**{UPSTREAM + key: value for key, value in said.items()}, **progress}
        fleet.api.create(item)
    fleet.api.apply(host_secret(token="x"))
    for field, entry in ("template", PLACE), ("secret", TOKEN), ("state", {"path": "/etc/motd", "state": "absent"}):
        fleet.render(pool(maxUnavailable=2), host_config(entry))
        for name in fleet.nodes:
            assert "AgentTooOld" in fleet.await_why(name, f"files.{field}")
    for spec in {"packages": [{"name": "a"}]}, {"kernel": {"package": "a"}}, {"upgrade": {"revision": "a"}}:
        fleet.render(host_config(**spec))
        assert "AgentTooOld" in fleet.await_why("first", f"the field {next(iter(spec))} of the HostConfigs")
    assert fleet.order() == []
    target = fleet.render(host_config({"path": "/etc/motd", "text": "plain"}))
    for name in fleet.nodes:
        fleet.await_node(name, lambda now: now.desiredConfig == target)


def test_a_secret_rotates_and_shows_nowhere(fleet):
    host = fleet.add_host("host")
    config = host_config(TOKEN)
    first = fleet.roll(pool(), quiet_policy(), config, host_secret(token="pin-1", unused="pin-0"))
    assert (host.read("/etc/token"), host.path("/etc/token").stat().st_mode & 0o777) == ("pin-1", 0o600)
    assert fleet.condition(*POOL, "SecretsExposed") == {}
    assert "No node would change" in fleet.ctl("plan", "--cluster", host.save(config))
    plan = fleet.ctl("plan", "--cluster", host.save(host_secret(token="pin-2")))
    assert "1 node would change" in plan

    fleet.api.apply(host_secret(unused="pin-00"))
    for change, words in [({"data": {"token": None}}, "Secret app has no key token"),
                          ({"metadata": {"labels": None}, "stringData": {"token": "pin-2"}}, "lacks the label")]:
        fleet.api.patch("Secret", "app", change)
        message = fleet.await_condition(*POOL, "RenderDegraded", containing=words)["message"]
        assert "HostConfig 60-test: /etc/token" in message and fleet.target() == first
    # The copy cannot be made again meanwhile, so a new node has to wait.
    fleet.api.delete("Secret", first, "refit-targets")
    late = fleet.add_host("late")
    fleet.await_quiet()
    assert fleet.order() == ["host"] and json.loads(fleet.api.get("ConfigMap", "refit-ledger")["data"]["slots"]) == {}
    fleet.api.apply(host_secret(token="pin-1"))
    await_file(fleet, late, "/etc/token", "pin-1")
    second = fleet.roll(host_secret(token="pin-2"))
    assert host.read("/etc/token") == "pin-2"
    fleet.ctl("rollback", "worker")
    for each in host, late:
        await_file(fleet, each, "/etc/token", "pin-1")

    kinds = ["MachineConfig", "MachineConfigPool", "Event", "RolloutPolicy"]
    shown = json.dumps([[fleet.api.list(kind) for kind in kinds], [view.item for view in fleet.history],
                        [item["metadata"] for item in fleet.api.list("Secret", "refit-targets")]])
    shown += plan + host.agent.output() + fleet.coordinators[0].output() + host.ctl("history", "--json").stdout
    for value in b"pin-1", b"pin-2":
        assert not any(form in shown for form in (value.decode(), base64.b64encode(value).decode()[:6],
                                                  hashlib.sha256(value).hexdigest()[:12]))
    assert len(fleet.api.get("Secret", second, "refit-targets")["data"]) == 1

    fleet.api.patch(*POOL, {"metadata": {"annotations": {"refit.dev/trustNodeLabels": "true"}}})
    fleet.api.apply(pool(nodeSelector={"matchLabels": {WORKER: "", "node.kubernetes.io/pool": "gpu"}}))
    fleet.await_condition(*POOL, "SecretsExposed", containing="node.kubernetes.io/pool")
    fleet.render(host_config())
    fleet.await_quiet()
    assert fleet.condition(*POOL, "SecretsExposed")["status"] == "True"
    open_pool = pool(nodeSelector={"matchLabels": {"a": "b"}})
    assert "which a kubelet can set" in host.ctl("validate", open_pool, config, status=1).stderr
    fleet.api.delete(*POOL)
    wait_for(lambda: [item["metadata"]["name"] for item in fleet.api.list("Secret", "refit-targets")] == [first],
             "the values that no node runs to be collected")


def test_a_rotation_ends_a_rollback_only_if_that_undid_a_rotation(fleet):
    def config(text):
        return host_config(TOKEN, {"path": "/etc/motd", "text": text})

    def rotate(value):
        fleet.api.apply(host_secret(token=value))
        fleet.await_quiet()
    good = fleet.render(pool(), config("good"), host_secret(token="1"))
    fleet.render(config("bad"))
    fleet.ctl("rollback", "worker")
    wait_for(lambda: fleet.target() == good, "the rollback")
    for value in "23":
        rotate(value)
        assert fleet.target() == good
    assert "rolled back" in fleet.ctl("why", "worker")

    fixed = fleet.render(config("fixed"))
    fleet.render(host_secret(token="bad"))
    fleet.ctl("rollback", "worker")
    wait_for(lambda: fleet.target() == fixed, "the rollback")
    assert fleet.render(host_secret(token="mended")) != fixed


def test_a_preview_needs_no_right_to_read_secrets(fleet):
    host = fleet.add_host("host")
    fleet.roll(pool(), quiet_policy(), host_config(TOKEN), host_secret(token="pin-1"))
    groups = ["machineconfiguration.openshift.io", "refit.dev", "provisioning.dpu.nvidia.com", "policy"]
    fleet.api.apply({**manifest("ClusterRole", "previewer"), "rules": [
        {"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes", "pods", "configmaps"], "verbs": ["list", "watch"]}]},
        {**manifest("ClusterRoleBinding", "previewer"), "roleRef": {"kind": "ClusterRole", "name": "previewer"},
         "subjects": [{"kind": "User", "name": "previewer"}]})
    user = fleet.plane.certificate_user(fleet.plane.authority.issue("previewer"))
    command = "plan", "--cluster", f"--kubeconfig={fleet.plane.write_kubeconfig('previewer', user)}"
    same = host.ctl(*command, host_config(TOKEN))
    assert "No node would change" in same.stdout and "taken to be there and unchanged" in same.stderr
    assert "No pool selects" in host.ctl(*command, host_config(name="stray", role="wrker")).stderr
    assert "1 node would change" in host.ctl(*command, host_config({**TOKEN, "mode": "0400"})).stdout


@pytest.mark.slow
def test_an_export_brings_values_and_secrets_back_and_disturbs_no_host(fleet, tmp_path):
    host = fleet.add_host("host", labels={RACK: "r1"})
    certificate = {**host_secret(**{"tls.crt": "", "tls.key": "", "token": "pin-1"}), "type": "kubernetes.io/tls"}
    target = fleet.roll(pool(), policy(), host_config(PLACE, TOKEN), certificate)
    fleet.ctl("export", tmp_path / "export")
    fleet.coordinators[-1].stop()
    fleet.plane.start_afresh()
    fleet.rewatch()
    fleet.ctl("restore", tmp_path / "export")
    fleet.start_coordinator()
    fleet.await_quiet()
    fleet.await_target(target)
    fleet.await_condition(*POOL, "Updated")
    assert (fleet.target(), host.reboots(), fleet.drains("host")) == (target, 1, 1)
    fleet.roll(host_secret(token="pin-2"))
    assert host.read("/etc/token") == "pin-2"


@pytest.mark.slow
def test_pools_go_on_while_the_crd_is_not_installed(bare_fleet):
    fleet, definition = bare_fleet, TOP / "deploy/chart/crds/hostconfigs.yaml"
    fleet.plane.kubectl("delete", "-f", definition)
    try:
        fleet.start_coordinator()
        host = fleet.add_host("host")
        fleet.roll(pool(), quiet_policy(), machine_config(files={"/etc/motd": "as before"}))
        assert "No node would change" in fleet.ctl("plan", "--cluster", host.save(pool()))
    finally:
        fleet.plane.kubectl("apply", "-f", definition)
        fleet.plane.kubectl("wait", "--for=condition=Established", "-f", definition)
    fleet.roll(host_config({"path": "/etc/motd", "text": "plain"}))
    assert host.read("/etc/motd") == "plain"


def test_the_api_server_refuses_what_a_schema_can(control_plane):
    for spec, words in [
            ({"files": [{"path": "/a", "text": "", "template": ""}]}, "spec.files[0]: Invalid value"),
            ({"files": [{"path": "/a"}]}, "give either"),
            ({"files": [{"path": "/a", "state": "absent", "text": ""}]}, "give either"),
            ({"files": [{"path": "/a", "text": ""}] * 2}, "Duplicate value"),
            *(({"files": [{"path": path, "text": ""}]}, "spec.files[0].path") for path in ("a", "/a/../b", "/a/", "/")),
            *(({"files": [{"path": "/a", "mode": mode}]}, "spec.files[0].mode") for mode in (420, "0999", "rw")),
            ({"files": [{"path": "/a", "owner": -1}]}, "spec.files[0].owner"),
            ({"files": [{"path": "/a", "secret": {"name": "app"}}]}, "spec.files[0].secret.key"),
            ({"units": [{"name": "app"}]}, "spec.units[0].name"), ({"users": [{"name": "a:b"}]}, "spec.users[0].name"),
            ({"packages": [{"name": "ethtool-"}]}, "spec.packages[0].name"),
            ({"packages": [{"name": "a", "version": "1", "state": "absent"}]}, "version does not go with"),
            ({"kernel": {}}, "spec.kernel.package"), ({"upgrade": {"revision": "a b"}}, "spec.upgrade.revision")]:
        with pytest.raises(ApiError) as refusal:
            control_plane.api.create(host_config(name="bad", **spec))
        assert words in str(refusal.value), spec
    control_plane.api.create(host_config({"path": "/.a/..b/c.", "owner": 0, "group": "adm"}, name="good",
                                         units=[{"name": "mnt-a\\x2db.mount"}, {"name": "a@b.timer"}]))
