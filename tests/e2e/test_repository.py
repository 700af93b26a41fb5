# SPDX-License-Identifier: Apache-2.0
"""A directory of manifests is read whole, and what else a repository holds does no harm."""
import json
import os

import pytest

from lab.objects import bfb, dpu_set, file, machine_config, manifest, pool

OTHERS = {
    "README.md": "kind: MachineConfig",
    "renovate.json": '{"extends": ["config:base"]}',
    ".github/workflows/ci.yaml": "on: [",
    "apps/list.yaml": "- a\n- b\n",
    "apps/web.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}}",
    "apps/allow.yaml": "{apiVersion: example.com/v1, kind: AllowList, metadata: {name: a}, items: [a, b]}",
    "apps/namesakes.yaml": "{apiVersion: example.com/v1, kind: RolloutPolicy, metadata: {name: a}, spec: {steps: 1}}\n"
                           "---\n{apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {name: a}}\n",
    "chart/Chart.yaml": "apiVersion: v2\nname: web\n",
    "chart/values.yaml": "replicas: 1\n",
    "chart/templates/web.yaml": "{{- if .Values.on }}\nkind: Service\n{{- end }}\n",
    "kustomization.yaml": "namespace: web\nresources: [a.yaml, deep]\npatches: [{path: ops.yaml}, {path: patch.yaml}]\n"
                          "configMapGenerator: [{name: c, files: [x=data.yaml]}]\n",
    "ops.yaml": "- {op: remove, path: /spec/replicas}\n",
    "patch.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}",
    "data.yaml": "not: [yaml",
}


def put(top, path, content):
    (top / path).parent.mkdir(parents=True, exist_ok=True)
    (top / path).write_text(content if isinstance(content, str) else json.dumps(content))


def config(name, **more):
    return machine_config(name, files=[file(f"/etc/{name}", name)], **more)


@pytest.fixture
def repository(tmp_path):
    top = tmp_path / "checkout/fleet"
    put(top, "a.yaml", config("a"))
    put(top, "deep/er/b.YML", config("b"))
    return top


def names(host, *paths):
    return [each["name"] for each in json.loads(host.ctl("validate", "-ojson", *paths).stdout)]


def test_subdirectories_count_and_other_files_do_no_harm(host, repository):
    for path, text in OTHERS.items():
        put(repository, path, text)
    assert names(host, repository) == names(host, *sorted(repository.glob("[akop]*.yaml"))) == ["a", "b"]
    host.ctl("apply", repository)
    assert (host.read("/etc/a"), host.read("/etc/b")) == ("a", "b")


@pytest.mark.parametrize("kustomization, message", [
    ("resources: [a.yaml]", "b.YML has a MachineConfig, but a kustomization above it leaves it out"),
    ("resources: [deep]\npatches: [{path: a.yaml}]", "a.yaml is kustomize's patch for a MachineConfig"),
    ("resources: [a.yaml, deep]\nnamePrefix: prod-", "changes the objects that it lists"),
], ids=["unlisted", "patched", "renamed"])
def test_files_that_kustomize_would_change_are_checked_but_never_applied(host, repository, kustomization, message):
    put(repository, "kustomization.yaml", kustomization)
    put(repository, "deep/kustomization.yaml", "resources: [er/b.YML]")
    assert message in host.ctl("validate", repository).stderr
    for command in ["apply"], ["plan"], ["plan", "--cluster"], ["wait"], ["validate", "-oobjects"]:
        refused = host.ctl(*command, repository, status=1)
        assert message in refused.stderr and "kubectl kustomize" in refused.stderr and not refused.stdout
    assert not (host.root / "etc/b").exists()


def test_a_hidden_config_is_named_and_a_resource_that_is_also_a_generators_file_is_read(host, repository):
    put(repository, ".old/c.yaml", config("c"))
    put(repository, "..data/a.yaml", config("a"))
    put(repository, "kustomization.yaml", "resources: [a.yaml]\nconfigMapGenerator: [{name: c, files: [a.yaml]}]")
    assert names(host, repository) == ["a", "b"]
    warnings = host.ctl("validate", repository).stderr
    assert ".old/c.yaml is hidden" in warnings and "..data" not in warnings


def test_links_are_followed_once_and_never_upwards(host, repository):
    put(repository.parent, "shared/c.json", config("c"))
    put(repository.parent, "beside.yaml", config("beside"))
    for link, target in {"deep/loop": "..", "up": "..", "root": "/", "again": "deep", "self": "self", "gone": "no",
                         "shared": "../shared", "twin.yaml": "a.yaml"}.items():
        (repository / link).symlink_to(target)
    assert names(host, repository, repository / "a.yaml") == ["a", "b", "c"]


def test_a_kustomization_brings_its_base(host, repository):
    put(repository.parent, "overlay/kustomization.yaml", "resources: [../fleet]\nnamePrefix: prod-\n")
    assert names(host, repository.parent / "overlay") == ["a", "b"]
    assert "kubectl kustomize" in host.ctl("validate", repository.parent / "overlay").stderr


@pytest.mark.parametrize("path, content, message", [
    ("deep/c.yaml", "a: [", "deep/c.yaml"),
    ("deep/c.yaml", "kind: MachineConfig\nmetadata: {name: {{ .Values.name }}\n", "deep/c.yaml"),
    ("deep/c.yaml", {key: value for key, value in config("c").items() if key != "kind"}, "has no kind"),
    ("deep/c.yaml", {**config("c"), "apiVersion": "openshift.io/v1"}, "the apiVersion of a MachineConfig"),
    ("deep/c.yaml", {"apiVersion": "refit.dev/v1alpha1", "kind": "RolloutPolcy"}, "not HostConfig or RolloutPolicy"),
    ("deep/c.yaml", {**pool(), "kind": "MachineconfigPool"}, "not MachineConfigPool"),
    ("deep/c.yaml", {**dpu_set(), "kind": "DpuSet"}, "not DPUSet"),
    ("deep/c.yaml", {**bfb("https://example.com/a.bfb"), "kind": "Bfb"}, "not BFB"),
    ("deep/c.yaml", {**manifest("MachineConfig", "c", {"kernelArguments": ["a"]}), "kind": "M"}, "not MachineConfig"),
    ("deep/c.yaml", {"apiVersion": "v1", "kind": "list", "items": [config("c")]}, "not List"),
    ("deep/c.yaml", machine_config("a"), "MachineConfig a is defined twice"),
    ("deep/kustomization.yaml", "resources: [missing.yaml]", "cannot open"),
    ("d/" * 33 + "c.yaml", config("c"), "more than 32 directories deep"),
    ("deep/c.yaml", os.mkfifo, "not a regular file"),
    ("deep/c.yaml", lambda path: path.symlink_to("gone"), "cannot open"),
], ids=range(15))
def test_what_may_be_a_config_and_cannot_be_read_stops_every_command(host, repository, path, content, message):
    if callable(content):
        content(repository / path)
    else:
        put(repository, path, content)
    for command in "validate", "plan", "apply":
        assert message in host.ctl(command, repository, status=1).stderr
    assert not (host.root / "etc/a").exists()


def test_configs_are_merged_by_pool_and_one_that_no_pool_selects_is_named(host, repository):
    put(repository, "pool.yaml", pool())
    put(repository, "c.yaml", machine_config("c", role="wroker", files=[file("/etc/a/c", "c")]))
    assert "no pool in these files selects it (its role is wroker)" in host.ctl("validate", repository).stdout


def test_a_name_that_a_cluster_refuses_is_named(host):
    assert "a cluster refuses this name" in host.ctl("validate", machine_config("50_Motd")).stdout
