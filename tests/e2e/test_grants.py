# SPDX-License-Identifier: Apache-2.0
"""What each node's own identity can read, under the chart's RBAC."""
import functools
import hashlib
import json

import pytest
import yaml

from lab.api import Api, ApiError
from lab.cards import await_cards, image
from lab.control_plane import GRANT_KINDS, ControlPlane
from lab.fleet import Fleet
from lab.network import ADDRESS
from lab.objects import UPSTREAM, WORKER, dpu_set, flavor, host_config, host_secret, motd, node, pool, quiet_policy
from lab.support import TOOLS, TOP, run, wait_for

GPU = "node-role.kubernetes.io/gpu"
TOKEN = {"path": "/etc/token", "secret": {"name": "app", "key": "token"}}


@functools.cache
def client(plane, name):
    return Api(plane.address, plane.port, plane.authority.certificate, plane.node_identity(name))


def readable(fleet, name):
    """Of all MachineConfigs and all Secrets, as "Secret NAME"."""
    found = set()
    for kind in "MachineConfig", "Secret":
        for item in (each["metadata"] for each in fleet.api.list(kind)):
            try:
                if client(fleet.plane, name).get(kind, item["name"], item.get("namespace")):
                    found.add("Secret " * (kind == "Secret") + item["name"])
            except ApiError as error:
                assert error.status == 403
    return found


def await_readable(fleet, name, *targets):
    try:
        wait_for(lambda: readable(fleet, name) == set(targets), f"{name} to read just {targets}", 30, 0.1)
    except TimeoutError:
        assert readable(fleet, name) == set(targets)


def grants(fleet):
    return [item for kind, _ in GRANT_KINDS for item in fleet.api.list(kind)
            if "refit.dev/grant" in item["metadata"].get("labels", {})]


def never_failed(fleet):
    return not any(view.reason for view in fleet.history)


def test_a_node_reads_its_pools_targets_and_keeps_only_what_it_runs_when_it_moves(fleet):
    fleet.add_host("plain")
    mover = fleet.add_host("mover", labels={GPU: ""})
    fleet.api.create(node("outside", {WORKER: None}))
    plain = fleet.render(pool(), pool("gpu"), quiet_policy(), motd("all"), host_config(TOKEN, role="gpu"),
                         host_secret(token="one"))
    first = wait_for(lambda: fleet.target("gpu"), "the other pool's target")
    fleet.await_target(first, ["mover"])
    second = fleet.render(host_secret(token="two"), pool="gpu")
    fleet.await_target(second, ["mover"])
    fleet.await_target(plain, ["plain"])
    assert readable(fleet, "mover") == {first, second, f"Secret {first}", f"Secret {second}"}

    # What a Node's annotations name gives it nothing.
    fleet.annotate("outside", currentConfig=second, desiredConfig=second, state="Done",
                   desiredDPUs=f'{{"MT1":"refit-targets/{second}"}}')
    fleet.await_quiet()
    assert (readable(fleet, "plain"), readable(fleet, "outside")) == ({plain}, set())

    fleet.annotate("mover", hold="true")
    fleet.api.patch("Node", "mover", {"metadata": {"labels": {GPU: None}}})
    await_readable(fleet, "mover", plain, second, f"Secret {second}")
    fleet.fail_over()
    third = fleet.render(host_secret(token="three"), pool="gpu")
    fleet.await_quiet()
    assert readable(fleet, "mover") == {plain, second, f"Secret {second}"} and third != second
    fleet.annotate("mover", hold=None)
    await_readable(fleet, "mover", plain)
    assert mover.read("/etc/token") is None and never_failed(fleet)

    for name in "plain", "mover":
        fleet.hosts[name].stop()
        fleet.api.delete("Node", name)
    for name in "worker", "gpu":
        fleet.api.delete("MachineConfigPool", name)
    wait_for(lambda: not grants(fleet), "the grants to go")


def test_a_pool_that_a_node_can_join_by_its_own_labels_gives_it_no_secret(fleet):
    own_label = {"matchLabels": {"example.com/tier": "gpu"}}
    host = fleet.add_host("host", labels=own_label["matchLabels"])
    first = fleet.roll(pool(), quiet_policy(), host_config(TOKEN), host_secret(token="one"))
    fleet.api.apply(pool(nodeSelector=own_label))
    fleet.await_condition("MachineConfigPool", "worker", "RenderDegraded", containing="the label example.com/tier")

    joiner = fleet.add_host("joiner", labels={WORKER: None})
    client(fleet.plane, "joiner").patch("Node", "joiner", {"metadata": {"labels": own_label["matchLabels"]}})
    assert "refit.dev/trustNodeLabels" in fleet.await_why("joiner", "InvalidPool")
    fleet.api.apply(host_secret(token="two"))
    fleet.await_quiet()
    await_readable(fleet, "joiner", first)
    await_readable(fleet, "host", first, f"Secret {first}")
    assert fleet.target() == first and fleet.order() == ["host"]

    fleet.roll(host_config({"path": "/etc/motd", "text": "no secret"}))
    assert joiner.read("/etc/motd") == "no secret"
    trusting = pool(nodeSelector=own_label)
    trusting["metadata"]["annotations"] = {"refit.dev/trustNodeLabels": "true"}
    fleet.roll(trusting, host_config(TOKEN))
    assert host.read("/etc/token") == joiner.read("/etc/token") == "two"
    fleet.await_condition("MachineConfigPool", "worker", "SecretsExposed")


def test_a_label_that_a_policy_sets_is_as_weak_as_that_policys_selector(fleet):
    fleet.api.apply(pool("gpu"), host_config(TOKEN, role="gpu"), host_secret(token="one"),
                    quiet_policy(nodeSelector={"matchLabels": {"tier": "gpu"}}, nodeMetadata={"labels": {GPU: ""}}))
    fleet.await_condition("MachineConfigPool", "gpu", "RenderDegraded", containing="RolloutPolicy default gives")
    assert fleet.api.list("Secret", "refit-targets") == []


def test_a_node_reads_no_other_hosts_cards(fleet):
    hosts = [fleet.add_host(name, cards=[{}], labels={"set": name}) for name in ("a", "b")]
    fleet.add_host("none", labels={"set": "a"})
    fleet.api.apply(image(fleet), *(flavor(name, bfcfgParameters=[f"ubuntu_PASSWORD={name}"]) for name in "ab"),
                    *(dpu_set(name, flavor=name, dpuNodeSelector={"matchLabels": {"set": name}}) for name in "ab"))
    await_cards(fleet, hosts=hosts)
    for name in "ab":
        target = fleet.api.get("DPUSet", name)["metadata"]["annotations"]["refit.dev/target"]
        assert readable(fleet, name) == {f"Secret {target}", f"Secret {target}-adopt"}
    assert readable(fleet, "none") == set() and never_failed(fleet)


def test_a_copied_manifest_brings_no_right_to_the_originals_targets(fleet):
    fleet.add_host("gpu", labels={GPU: ""})
    fleet.add_host("plain", cards=[{}])
    theirs = fleet.render(pool("gpu"), host_config(TOKEN, role="gpu"), host_secret(token="one"), pool="gpu")
    history = {"refit.dev/history": json.dumps([theirs])}
    copy = pool(configuration={"name": theirs})
    copy["metadata"]["annotations"] = history
    fleet.api.apply(copy, quiet_policy(), dpu_set(annotations={**history, "refit.dev/target": theirs}))
    fleet.await_condition("MachineConfigPool", "worker", "RenderDegraded")
    fleet.await_quiet()
    assert readable(fleet, "plain") == set() and "plain" not in fleet.order()
    fleet.api.delete("DPUSet", "cards")
    own = fleet.render(motd("own"))
    fleet.await_target(own, ["plain"])
    assert readable(fleet, "plain") == {own}


def test_an_agent_of_the_first_release_is_given_only_what_it_can_read(fleet):
    def add(name, labels, card):
        item = node(name, labels)
        item["metadata"]["annotations"] = {
            **{UPSTREAM + key: "rendered-gone-1" for key in ("currentConfig", "desiredConfig")},
            UPSTREAM + "state": "Done", "refit.dev/desiredDPUs": (dpus := f'{{"{card}":"refit-targets/dpu-1"}}'),
            "refit.dev/currentDPUs": json.dumps({card: {"target": "refit-targets/dpu-1"}}),
            "refit.dev/inventory": json.dumps({"dpus": [{"serial": card, "updatable": True}]}),
            "refit.dev/progress": json.dumps({"phase": "Done", "target": "rendered-gone-1+dpus-" + hashlib.sha256(
                dpus.encode()).hexdigest()[:12]})}
        fleet.api.create(item)
    add("without-set", {}, "MT1")
    add("without-pool", {WORKER: None, "set": "a"}, "MT2")
    target = fleet.render(pool(), motd("new"), image(fleet), flavor(),
                          dpu_set(dpuNodeSelector={"matchLabels": {"set": "a"}}))
    assert not fleet.await_node("without-set", lambda now: now.desiredConfig == target).desiredDPUs
    fleet.await_condition("DPUSet", "cards", "Blocked", containing="AgentTooOld")
    assert fleet.order() == ["without-set"]


def test_the_coordinator_can_write_no_role_but_its_own(control_plane):
    with pytest.raises(RuntimeError, match="may write only roles and bindings"):
        control_plane.kubectl("delete", "clusterrolebinding", "refit-agent", "--dry-run=server",
                              "--as=system:serviceaccount:refit-system:refit-coordinator")


def test_grants_that_others_change_are_put_right_and_a_rollout_writes_one(fleet):
    fleet.add_host("host")
    for number in range(40):
        fleet.api.create(node(f"idle-{number}"))
    first = fleet.render(pool(), quiet_policy(), motd("first"))
    fleet.await_target(first, ["host"])
    role = "refit:pool:worker"
    bindings = [item["metadata"]["name"] for item in grants(fleet) if "roleRef" in item]
    fleet.api.patch("ClusterRole", role, {"rules": [
        {"apiGroups": [UPSTREAM.strip("/")], "resources": ["machineconfigs"], "verbs": ["get"]}]})
    fleet.api.patch("ClusterRoleBinding", bindings[0], {"subjects": [{"kind": "Group", "name": "system:nodes"}]})
    fleet.api.patch("ClusterRoleBinding", bindings[1], {"metadata": {"labels": None}, "subjects": []})
    fleet.api.delete("ClusterRoleBinding", bindings[2])
    wanted = sorted(f"system:node:{name}" for name in fleet.nodes)
    wait_for(lambda: sorted(each["name"] for item in grants(fleet) for each in item.get("subjects", [])) == wanted,
             "the bindings")
    await_readable(fleet, "host", first)

    mark = fleet.plane.audit_mark()
    fleet.await_target(fleet.render(motd("second")), ["host"])
    assert [each["objectRef"]["name"] for each in fleet.plane.requests_since(mark, "refit-coordinator")
            if each["objectRef"].get("apiGroup") == "rbac.authorization.k8s.io"] == [role]


def test_without_a_grant_the_agent_names_the_charts_value(bare_fleet):
    host = bare_fleet.add_host("host")
    bare_fleet.api.apply(quiet_policy(), motd("new"))
    bare_fleet.annotate("host", desiredConfig="50-test")
    bare_fleet.await_node("host", lambda now: "agent.readAllConfigs" in now.reason)
    assert "agent.readAllConfigs" in host.ctl("doctor", f"--kubeconfig={bare_fleet.plane.node_kubeconfig('host')}",
                                              status=1).stdout
    bare_fleet.plane.let_nodes_read_all_configs()
    bare_fleet.await_target("50-test")


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["helm", "kubectl"])
def test_an_upgrade_from_the_first_releases_roles_leaves_no_gap(tmp_path, tool):
    def helm(chart):
        run(TOOLS / "bin/helm", f"--kubeconfig={plane.kubeconfig}", "upgrade", "--install", "refit", chart,
            "--take-ownership", "--force-conflicts", "--skip-crds")

    def upgrade():
        if tool == "helm":
            return helm(TOP / "deploy/chart")
        run("env", f"PATH={TOOLS}/bin:/usr/bin:/bin", TOP / "deploy/apply-crds", f"--kubeconfig={plane.kubeconfig}",
            f"--cache-dir={tmp_path}/cache")
        return plane.kubectl("apply", "-k", TOP / "deploy")
    old = tmp_path / "old"
    (old / "templates").mkdir(parents=True)
    (old / "Chart.yaml").write_text("{apiVersion: v2, name: refit, version: 0.1.0}")
    (old / "templates/roles.yaml").write_text((TOP / "tests/stored/0.1.0/rbac-agent.yaml").read_text())
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", ADDRESS, durable=False) as plane, Fleet(plane, tmp_path) as fleet:
        helm(old) if tool == "helm" else plane.kubectl("apply", "-f", old / "templates")
        host = fleet.add_host("host")
        fleet.start_coordinator()
        target = fleet.roll(pool(), quiet_policy(), motd("old"), motd("theirs", name="other", role="other"))
        fleet.coordinators[0].stop()
        for kind, namespace in GRANT_KINDS:
            for item in fleet.api.list(kind):
                if item["metadata"]["name"].startswith("refit:"):
                    fleet.api.delete(kind, item["metadata"]["name"], namespace)

        upgrade()
        assert "machineconfigs" not in yaml.safe_dump(fleet.api.get("ClusterRole", "refit-agent")["rules"])
        assert not fleet.api.get("Role", "refit-agent")["rules"] and "other" in readable(fleet, "host")
        fleet.api.apply(pool("gpu"), host_config(TOKEN, role="gpu"), host_secret(token="one"))
        mark = plane.audit_mark()
        fleet.start_coordinator()
        wait_for(lambda: client(plane, "host").get("MachineConfig", target) and readable(fleet, "host") == {target},
                 "the wide read to end", interval=0)
        values = wait_for(lambda: fleet.target("gpu"), "the target with a Secret")
        writes = [(each["objectRef"]["resource"], each["objectRef"].get("name"))
                  for each in plane.requests_since(mark, "refit-coordinator")]
        assert writes.index(("rolebindings", "refit:upgrade")) < writes.index(("secrets", values))
        fleet.coordinators[-1].stop()
        upgrade()
        assert readable(fleet, "host") == {target}
        fleet.start_coordinator()
        fleet.roll(motd("new"))
        assert host.read("/etc/motd") == "new" and never_failed(fleet)
