# SPDX-License-Identifier: Apache-2.0
"""Day two: settings, the confined unit, the journal's catalog, metrics and refitctl doctor."""
import json
import os
import re
import shutil
import signal
import sys
import urllib.request

import pytest

from lab import objects
from lab.container import Container
from lab.objects import machine_config, pool, quiet_policy
from lab.support import BUILD, TOOLS, TOP, Process, free_port, run, wait_for

PROMTOOL = TOOLS / "bin/promtool"
MONITORING = TOP / "deploy/monitoring"


def findings(host, *options, status=0):
    return {each["check"]: each for each in json.loads(host.ctl("doctor", "--json", *options, status=status).stdout)}


def test_the_agent_waits_for_a_kubeconfig_and_takes_its_name_from_it(bare_fleet, make_host):
    fleet = bare_fleet
    for number, path in enumerate(["/etc/kubernetes/kubelet.conf", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
                                   "/var/lib/rancher/rke2/agent/kubelet.kubeconfig", "/var/lib/kubelet/kubeconfig"]):
        host, name = make_host(), f"node-{number}.example.com"
        fleet.api.create(objects.node(name))
        host.start_bare_agent()
        wait_for(lambda: "waiting for the kubelet's kubeconfig" in host.agent.output(), "the complaint")
        if path == "/var/lib/kubelet/kubeconfig":
            host.write("/etc/kubernetes/kubelet.conf", "kind: KubeletConfiguration\n")
        host.write(path, fleet.plane.node_kubeconfig(name).read_text())
        fleet.await_node(name, lambda node: node.state == "Done")


@pytest.mark.parametrize("text", ["[Agent]\nkubeconfig=/from/file\n",
                                  "\ufeff# note\r\n\r\n[Agent]\r\n  kubeconfig = /from/file \r\nnode-name=\r\n"])
def test_settings_come_from_the_file_unless_an_option_gives_them(host, tmp_path, text):
    (tmp_path / "agent.conf").write_bytes(text.encode())
    option = f"--config={tmp_path}/agent.conf"
    assert "/from/file:" in findings(host, option, status=1)["kubeconfig"]["detail"]
    assert "/from/flag" in findings(host, option, "--kubeconfig=/from/flag", status=1)["kubeconfig"]["detail"]


@pytest.mark.parametrize("text, message", [
    ("[Agent]\nobserve_only=yes", "observe_only is not a known setting"), ("[Agent]\nobserve-only=maybe", "yes or no"),
    ("[agent]\nnode-name=a", "[agent] is not"), ("[Agent]\nipmitool -P hunter2", "key=value")])
def test_a_mistake_in_the_settings_is_named(host, tmp_path, text, message):
    (tmp_path / "agent.conf").write_text(text)
    error = host.ctl("inventory", f"--config={tmp_path}/agent.conf", status=1).stderr
    assert message in error and "agent.conf" in error and "hunter2" not in error


def test_each_example_in_the_shipped_settings_is_valid(tmp_path):
    text = re.sub(r"^#(?=[a-z-]+=)", "", (TOP / "systemd/agent.conf").read_text(), flags=re.M)
    (tmp_path / "agent.conf").write_text(text.replace("/etc/refit/ca.crt", "/dev/null"))
    run(BUILD / "refit-agent", f"--root={tmp_path}", f"--config={tmp_path}/agent.conf", "--check-config")


def test_doctor_passes_a_sound_host_and_says_how_to_mend_each_fault(bare_fleet):
    plane = bare_fleet.plane
    host = bare_fleet.add_host("host-1", cards=[{"serial": "MT1"}, {"serial": "MT2", "owner": "bmc"}])
    found = findings(host, f"--kubeconfig={plane.node_kubeconfig('host-1')}")
    assert [found[check]["result"] for check in ("Node", "get secrets", "card MT1", "card MT2", "mstconfig")] == \
        ["ok", "ok", "ok", "note", "note"]

    stranger = plane.write_kubeconfig("stranger", plane.certificate_user(plane.authority.issue("stranger")))
    found = findings(host, f"--kubeconfig={stranger}", status=1)
    assert found["get machineconfigs"]["result"] == "FAULT" and "RBAC" in found["get machineconfigs"]["fix"]
    host.write("/var/lib/refit/journal.json", "{")
    assert "FAULT  state" in host.ctl("doctor", status=1).stdout


def test_the_confined_unit_reloads_sees_drift_explains_failures_and_has_metrics(bare_fleet):
    fleet, port = bare_fleet, free_port()
    fleet.start_coordinator(f"--listen=127.0.0.1:{port}")
    host = Container(fleet, "host-1", cards=[{}])
    fleet.await_node("host-1", lambda node: node.state == "Done")
    pid = host.shell("systemctl show --value -p MainPID refit-agent")
    assert "CapEff:\t0000000000000004" in host.shell(f"cat /proc/{pid}/status")
    assert "FAULT" not in host.shell("refitctl doctor")

    secret = objects.file("/root/secret", "x", mode=0o600, user={"name": "daemon"})
    fleet.roll(pool(), quiet_policy(), machine_config(files=[secret, objects.file("/tmp/kept", "x")]))
    host.shell("echo drifted >/root/secret")
    assert "/tmp/kept" not in fleet.await_node("host-1", lambda node: "/root/secret" in node.reason).reason
    host.shell("printf x >/root/secret")
    fleet.await_node("host-1", lambda node: node.state == "Done")

    fleet.render(machine_config(files={"/etc/passwd/x": ""}))
    fleet.await_node("host-1", lambda node: node.state == "Unreconcilable")
    assert "Name another path" in host.shell("journalctl --update-catalog && journalctl -x REFIT_CODE=PathConflict")

    def scrape():
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    wait_for(lambda: 'refit_failed_nodes{code="PathConflict"} 1' in scrape() and 'condition="Degraded"} 1' in scrape())
    metrics = scrape() + host.shell("cat /run/refit/refit.prom") + "\n"
    run(PROMTOOL, "check", "metrics", input=metrics)
    assert re.search(r'refit_agent_last_update_phase_seconds{phase="Applying"} 0\.\d', metrics)
    used = re.findall(r"refit_[a-z_]+", "".join(path.read_text() for path in MONITORING.iterdir()))
    assert set(used) <= set(re.findall(r"# TYPE (\w+)", metrics))

    host.shell("mkdir /etc/refit && printf '[Agent]\\nobserve=yes' >/etc/refit/agent.conf")
    host.shell("! systemctl reload refit-agent")
    host.shell("sed -i s/observe/observe-only/ /etc/refit/agent.conf && systemctl reload refit-agent")
    fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Observing")
    assert host.shell("systemctl show --value -p MainPID refit-agent") == pid


def test_the_alerts_and_the_dashboards_queries_are_valid(tmp_path):
    queries = [panel["targets"][0]["expr"]
               for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]]
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": [
        {"record": f"panel:{number}", "expr": query} for number, query in enumerate(queries)]}]}))
    run(PROMTOOL, "check", "rules", MONITORING / "alerts.yaml", tmp_path / "queries.yaml")


def test_every_failure_has_its_entry_in_the_catalog():
    codes = re.findall(r'X\(\w+, "(\w+)"', (TOP / "common/util/error.h").read_text())
    assert sorted(codes) == sorted(re.findall(r"Refit reports (\w+)", (BUILD / "systemd/refit.catalog").read_text()))


@pytest.mark.parametrize("page", ["refit-agent.8", "refit-coordinator.8"])
def test_a_manual_page_has_every_option(page):
    options = re.findall(r"^  (--[a-z-]+)", run(BUILD / page[:-2], "--help"), re.M)
    assert options == re.findall(r"^\.BI? (--[a-z-]+)", (TOP / "man" / page).read_text().replace("\\-", "-"), re.M)


def test_the_readmes_commands_for_one_host(bare_fleet):
    host = Container(bare_fleet, "host-1", with_agent=False)
    shutil.copytree(TOP / "examples", host.root / "srv/examples")
    host.await_boot()
    stock = host.read("/etc/motd")
    plan, apply, rollback = re.findall(r"^sudo (refitctl [^#\n]*)", (TOP / "README.md").read_text(), re.M)
    assert "/etc/motd" in host.shell(f"cd /srv && {plan}") and host.read("/etc/motd") == stock
    host.shell(f"cd /srv && {apply}")
    assert host.read("/etc/motd") != stock
    host.shell(rollback)
    assert host.read("/etc/motd") == stock


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["refitctl status --watch", "stays up until Ctrl-C"])
def test_the_demo_shows_what_the_readme_says_and_cleans_up_after_ctrl_c(tmp_path, moment):
    (tmp_path / "tmp").mkdir()
    demo = Process([sys.executable, "-B", "-m", "lab.demo", "--keep"], tmp_path / "log",
                   {"TMPDIR": str(tmp_path / "tmp"), "REFIT_BUILD": str(BUILD)})
    try:
        wait_for(lambda: moment in demo.output(), "the demo", timeout=180)
    finally:
        children = demo.children()
        assert demo.stop(signal.SIGINT) == 130, demo.output()
    assert not list((tmp_path / "tmp").iterdir()) and not any(os.path.exists(f"/proc/{pid}") for pid in children)
    if "Ctrl-C" in moment:
        assert (TOP / "README.md").read_text().split("```")[3].split("\n\n")[-1] in demo.output()
