# SPDX-License-Identifier: Apache-2.0
"""refitctl history, logs and cards, from a workstation."""
import base64
import gzip
import json
import secrets

import pytest

from lab import objects
from lab.accounts import account, refitctl
from lab.cards import await_cards, image
from lab.container import start_node
from lab.objects import dpu_set, flavor, machine_config, motd, policy, pool, quiet_policy, rule
from lab.redfish import Bench
from lab.support import wait_for

VIEWER = ("ClusterRole", "refit-viewer"), ("Role", "refit-viewer")


def history(fleet, name="host-1"):
    return json.loads(fleet.ctl("history", name, "--json"))


@pytest.mark.slow
def test_the_history_names_paths_and_cards_and_costs_no_request(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    serial = host.cards[0]["serial"]
    card, = json.loads(fleet.ctl("cards", "--json"))
    assert (card["serial"], card["model"], card["phase"]) == (serial, "BlueField-3", "Unmanaged")
    assert history(fleet) == []
    fleet.api.apply(image(fleet), flavor(), dpu_set())
    await_cards(fleet)
    flash, = history(fleet)
    assert flash["action"].startswith("flash 1 card") and f"install card {serial}: " in flash["changed"][0]
    assert "flash 1 card" in host.ctl("history").stdout

    viewer = account(fleet, "past-viewer", *VIEWER)
    wait_for(lambda: "Ready" in refitctl(viewer, "cards", "dpuset/cards").stdout, "the card to be ready")
    assert refitctl(viewer, "cards", "host-1").stdout.splitlines()[1].split()[4:8] == \
        ["4.9.0", "dpu", "default/cards", "Ready"]
    assert fleet.ctl("cards", "-l", "no=such") == "No cards.\n"

    many = {f"/etc/{secrets.token_hex(60)}": "" for _ in range(150)}
    fleet.roll(pool(), quiet_policy(), machine_config(files=many))
    text = refitctl(viewer, "history", "node/host-1").stdout
    assert text.count("  add /etc/") == 10 and "and 140 more" in text and len(fleet.nodes["host-1"].updates) <= 4096
    assert host.ctl("history", "--all").stdout.count("  add /etc/") == 100

    fleet.roll(machine_config(files={**many, "/etc/motd": "new"}))
    assert history(fleet)[-1]["changed"] == ["change /etc/motd"]
    # It came with the patch that said Done.
    done = next(view for view in fleet.history if view.state == "Done" and view.currentConfig == fleet.target())
    assert done.updates == fleet.nodes["host-1"].updates
    assert "not found" in fleet.ctl("history", "nobody", status=1)


def test_an_install_on_the_host_says_that_it_flashes(make_host, install):
    assert "action: flash 1 card" in install(make_host(cards=[{}]))


@pytest.mark.slow
def test_a_flash_through_the_bmc_is_in_the_history(bare_fleet):
    bench = Bench(bare_fleet)
    bench.start()
    bench.await_done()
    entry = history(bare_fleet)[-1]
    assert entry["action"].startswith("flash 1 card") and "through its BMC" in entry["changed"][0]


def test_a_log_takes_its_own_right_and_no_other_node_can_read_or_forge_it(fleet):
    check = "--tool=check=printf 'one\\nthe password is hunter2\\n\\033[2J' >&2; false"
    host = fleet.add_host("host-1", check)
    fleet.api.create(objects.node("other", {objects.WORKER: None}))
    fleet.await_quiet()
    assert "no log of a recent failure" in fleet.ctl("logs", "host-1")
    fleet.render(pool(), policy(disruption={"files": [rule("/etc/motd", ["check"]), rule("/", "None")]}), motd("new"))
    node = fleet.await_node("host-1", lambda node: node.failureLog and node.state == "Degraded")
    assert "hunter2" not in str([view.item for view in fleet.history] + fleet.api.list("Event"))
    assert b"hunter2" not in gzip.decompress(base64.b64decode(node.updates))

    reader = account(fleet, "log-reader", *VIEWER, ("Role", "refit-log-reader"))
    text = wait_for(lambda: refitctl(reader, "logs", "host-1").stdout, "the binding")
    assert "== check\none\nthe password is hunter2\n" in text and "\x1b" not in text and "check exited with" in text
    assert "hunter2" in host.ctl("logs").stdout
    viewer = account(fleet, "past-viewer", *VIEWER)
    wait_for(lambda: refitctl(viewer, "history", "host-1").returncode == 0, "the binding")
    for kubeconfig in viewer, fleet.plane.node_kubeconfig("other"), fleet.plane.node_kubeconfig("host-1"):
        refused = refitctl(kubeconfig, "logs", "host-1")
        assert refused.returncode == 1 and "forbidden" in refused.stderr and not refused.stdout

    fleet.annotate("other", failureLog=node.failureLog, updates="H4sI")
    assert "not one of its own" in fleet.ctl("logs", "other", status=1)
    assert "malformed" in fleet.ctl("history", "other", status=1)

    fleet.api.delete("Node", "other")
    wait_for(lambda: "other" not in fleet.nodes, "the other node to go")

    # The log outlasts the fix and a new key, and goes with the next update.
    fleet.roll(machine_config(files={"/etc/fixed": ""}))
    fleet.api.delete("Secret", "refit-log-key")
    fleet.await_node("host-1", lambda now: now.logKey != node.logKey)
    wait_for(lambda: "hunter2" in refitctl(reader, "logs", "host-1").stdout, "the log under the new key")
    fleet.roll(machine_config(files={"/etc/fixed": "again"}))
    assert not fleet.nodes["host-1"].failureLog


@pytest.mark.parametrize("kind", ["exec", pytest.param("simple", marks=pytest.mark.slow)])
def test_a_failing_units_last_lines_are_in_the_log(fleet, kind):
    host = start_node(fleet)
    start = "ExecStartPre" if kind == "exec" else "ExecStart"

    def app(command):
        return machine_config(units=[{"name": "app.service", "enabled": True, "contents":
                                      f"[Service]\nType={kind}\n{command}\n[Install]\nWantedBy=multi-user.target\n"}])
    restart = policy(health={"timeout": "10s"}, disruption={"units": [rule("app.service", "Restart app.service")]})
    fleet.roll(pool(), restart, app("ExecStart=sleep infinity"))
    fleet.render(app(f"{start}=sh -c 'echo cannot open hunter2; exit 3'" + "\nExecStart=true" * (kind == "exec")))
    fleet.await_node("host-1", lambda node: node.failureLog and node.state == "Degraded", 120)
    text = fleet.ctl("logs", "host-1")
    assert "== app.service" in text and "cannot open hunter2" in text and "status=3" in text
    assert host.boots == 1 and "hunter2" not in str([view.item for view in fleet.history])
