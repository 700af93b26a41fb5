# SPDX-License-Identifier: Apache-2.0
"""What refitctl says of a rollout that waits is true, and names a way forward."""
import datetime
import json

import pytest

from lab import objects
from lab.instant_agents import InstantAgents
from lab.objects import motd, policy, pool

UPGRADE = "nvidia.com/gpu-driver-upgrade-state"


@pytest.mark.slow
def test_a_node_that_is_out_is_explained_with_advice_that_fits(fleet):
    InstantAgents(fleet, ["n0", "n1"], lambda name: {"node-role.kubernetes.io/etcd": ""})
    fleet.roll(pool(maxUnavailable=3), motd("one"))
    assert "correct its configs" in fleet.ctl("rollback", "worker", status=1)
    assert "has not failed" in fleet.ctl("retry", "n0")
    fleet.set_ready("n1", False)
    assert "Updated" in fleet.await_why("n1", "not Ready")
    fleet.api.patch("Node", "n1", {"metadata": {"labels": {UPGRADE: "upgrade-failed"}}})
    text = fleet.ctl("why", "n1")
    assert "Updated" in text and f"{UPGRADE}=upgrade-failed" in text and "finish" not in text and "cordon" not in text
    fleet.render(motd("two"))
    assert "maxUnavailable" not in fleet.await_why("n0", "the control plane has 1 out and allows 1")
    fleet.ctl("pause", "worker")
    fleet.await_why("n0", "refitctl resume worker")


def test_a_paused_slot_holder_a_finalizer_and_a_backoff_each_name_their_way_out(fleet):
    InstantAgents(fleet, ["n0"])
    fleet.api.create(objects.manifest("Node", "spare"))
    fleet.add_pod("stuck", "n0", finalizers=["example.com/keep"])
    target = fleet.render(pool(), motd("new"))
    fleet.await_why("n0", "finalizer example.com/keep")
    InstantAgents(fleet, ["n1"])
    fleet.ctl("pause", "n0")
    assert "refitctl resume n0" in fleet.ctl("why", "n0") and "Blocked" in fleet.await_why("n1", "refitctl resume n0")
    fleet.annotate("n0", hold=None)
    fleet.api.apply(policy(drain={"timeout": "1s"}))
    fleet.await_node("n0", lambda node: not node.slot)
    fleet.ctl("pause", "worker")
    fleet.await_quiet()
    fleet.api.patch("Pod", "stuck", {"metadata": {"finalizers": None}})
    serial = fleet.await_node("n0", lambda node: not node.slot).json("lastSlot")["serial"]
    later = (datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=30)).strftime("%FT%TZ")
    fleet.annotate("n0", lastSlot=json.dumps({"serial": serial, "notBefore": later}))
    fleet.ctl("resume", "worker")
    fleet.await_why("n0", "refitctl retry ends the wait")
    fleet.ctl("retry", "n0")
    fleet.await_target(target, ["n0", "n1"])


def test_a_plan_shows_a_closed_window(fleet):
    InstantAgents(fleet, ["n0"])
    start = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=3)
    window = {"start": start.strftime("%H:00"), "end": start.strftime("%H:30")}
    fleet.render(pool(), policy(windows=[window]), motd("a"))
    (path := fleet.directory / "new.json").write_text(json.dumps(motd("b")))
    node, = json.loads(fleet.ctl("plan", "--cluster", "--json", path))["nodes"]
    assert node["wave"] == 1 and node["blockers"][0].startswith("OutsideWindow")
