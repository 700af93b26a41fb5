# SPDX-License-Identifier: Apache-2.0
"""examples/gitops, as its pipeline runs it."""
import json
import os
import shutil
import subprocess

import pytest

from lab.accounts import account, refitctl
from lab.objects import flavor, host_config
from lab.support import BUILD, TOOLS, TOP, wait_for

MODULES = "/etc/modprobe.d/60-no-floppy.conf"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def repository(tmp_path):
    return shutil.copytree(TOP / "examples/gitops", tmp_path / "repository")


@pytest.fixture
def pipeline(fleet, repository, tmp_path):
    def run(stage, status=0, **variables):
        result = subprocess.run([repository / "pipeline", stage], capture_output=True, text=True, env={
            **os.environ, "PATH": f"{BUILD}:{TOOLS}/bin:{os.environ['PATH']}", "HOME": str(tmp_path),
            "KUBECONFIG": str(fleet.plane.kubeconfig), "TIMEOUT": "3m", **variables})
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + (result.stderr if status else "")
    return run


def test_a_good_change_a_failed_canary_a_revert_and_a_deletion(fleet, repository, pipeline):
    motd = repository / "cluster/configs/50-motd.yaml"
    edit(repository / "cluster/policy.yaml", "soak: 10m", "soak: 1s")
    other, canary = fleet.add_host("host-1"), fleet.add_host("host-2", labels={"canary": "yes"})

    def state():
        return [(host.read("/etc/motd"), host.read(MODULES), host.reboots()) for host in (other, canary)]

    assert "first update" in pipeline("deploy")
    assert state() == [("This host is managed from Git.\n", "blacklist floppy\n", 1)] * 2
    assert fleet.order() == ["host-2", "host-1"]

    edit(motd, "from Git", "by a pipeline")
    viewer = account(fleet, "pull-requests", ("Role", "refit-viewer"), ("ClusterRole", "refit-viewer"))
    wait_for(lambda: refitctl(viewer, "plan", "--cluster", motd).returncode == 0, "the bindings")
    comment = pipeline("plan", FAIL_ON="drain", KUBECONFIG=str(viewer))
    assert comment.startswith("**Refit: 2 nodes would change, in 2 waves: 0 drains, 0 reboots, 0 flashes.**")
    assert "\n-This host is managed from Git.\n+This host is managed by a pipeline.\n" in comment
    pipeline("deploy", FAIL_ON="drain")
    good = [("This host is managed by a pipeline.\n", "blacklist floppy\n", 1)] * 2
    assert state() == good

    # The hosts have a file where this needs a directory.
    edit(motd, "  files:\n", "  files:\n    - {path: /etc/os-release/extra, text: x}\n")
    spared = fleet.api.get("Node", "host-1")["metadata"]["annotations"]["refit.dev/lastSlot"]
    failure = pipeline("deploy", status=1)
    assert "host-2" in failure.splitlines()[-1] and "PathConflict" in failure and state() == good
    assert fleet.api.get("Node", "host-1")["metadata"]["annotations"]["refit.dev/lastSlot"] == spared

    edit(motd, "    - {path: /etc/os-release/extra, text: x}\n", "")
    assert "No node would change" in pipeline("deploy")
    assert state() == good and "Degraded" not in str(fleet.api.get("Node", "host-2")["metadata"]["annotations"])

    (repository / "cluster/configs/60-modules.yaml").unlink()
    assert "2 reboots" in pipeline("plan", KUBECONFIG=str(viewer))
    refusal = pipeline("deploy", status=1, FAIL_ON="reboot")
    assert "delete  HostConfig 60-modules" in refusal and "2 reboots" in refusal and "The waves take about" in refusal
    assert fleet.api.get("HostConfig", "60-modules")
    pipeline("deploy")
    assert state() == [("This host is managed by a pipeline.\n", None, 2)] * 2


def test_it_applies_and_deletes_just_what_it_has_planned(fleet, repository, pipeline):
    def ours(item):
        item["metadata"].setdefault("labels", {})["app.kubernetes.io/part-of"] = "fleet"
        return item
    cluster = repository / "cluster"
    (cluster / "configs").rename(repository / "shared")
    (cluster / "configs").symlink_to("../shared")
    (cluster / ".old.json").write_text(json.dumps(ours(host_config(name="70-old"))))
    (cluster / "kustomization.yaml").write_text("resources: [policy.yaml, configs, pools, new.json]")
    (cluster / "new.json").write_text("")
    # kubectl prunes neither what it has not applied, nor in a namespace that the files do not name.
    fleet.api.create(ours(host_config(name="70-by-hand")))
    fleet.api.create(ours(flavor()))
    log = pipeline("deploy")
    assert log.index("rolloutpolicy.refit.dev/") < log.index("hostconfig.refit.dev/")
    assert [each["metadata"]["name"] for each in fleet.api.list("HostConfig")] == ["50-motd", "60-modules"]
    assert not fleet.api.list("DPUFlavor")

    for slip in host_config(name="70-new"), ours(host_config(name="70-new", role="wroker")):
        (cluster / "new.json").write_text(json.dumps(slip))
        assert "--strict" in pipeline("plan", status=1)
    (cluster / "new.json").write_text(json.dumps(ours(host_config(name="70-new"))))
    edit(cluster / "pools/worker.yaml", "maxUnavailable", "maxUnavailible")
    assert "maxUnavailible" in pipeline("deploy", status=1) and not fleet.api.get("HostConfig", "70-new")
