# SPDX-License-Identifier: Apache-2.0
"""refitctl plan --cluster says what a rollout then does, and a rollback holds."""
import json
import random
import subprocess

import pytest

from lab import objects
from lab.cards import await_cards, image, pushes
from lab.instant_agents import InstantAgents
from lab.objects import (UPSTREAM, dpu_set, file, flavor, host_config, host_secret, machine_config, manifest, motd,
                         policy, pool, quiet_policy, rule)
from lab.redfish import Bench
from lab.support import BUILD, wait_for

POOL = "MachineConfigPool", "worker"


def run_plan(fleet, *arguments, status=0):
    """A mapping among the arguments is a manifest."""
    text = "\n".join(json.dumps(item) for item in arguments if isinstance(item, dict))
    result = subprocess.run([BUILD / "refitctl", f"--kubeconfig={fleet.plane.kubeconfig}", "plan", "--cluster", "-",
                             *(word for word in arguments if isinstance(word, str))],
                            input=text, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def plan(fleet, *arguments):
    return json.loads(run_plan(fleet, "-ojson", *arguments).stdout)


def costs(preview):
    return {node["name"]: (node["drain"], node["reboot"], len(node["flashes"])) for node in preview["nodes"]}


def test_deletions_and_edits_in_the_cluster(fleet):
    InstantAgents(fleet, ["n0"])
    extra = machine_config("60-extra", {"/etc/extra": ""})
    made = machine_config("00-made", {"/etc/made": ""})
    made["metadata"]["annotations"] = {UPSTREAM + "generated-by-controller-version": "1"}
    kept = [pool(), quiet_policy("/etc/motd"), motd("one")]
    fleet.api.apply(made)
    fleet.plane.kubectl("apply", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List",
                                                              "items": [*kept[1:], extra]}))
    fleet.roll(kept[0])

    assert plan(fleet, "--prune", *kept, extra)["objects"] == []
    unpruned = run_plan(fleet, "--fail-on=drain", *kept)
    assert "No node would change" in unpruned.stdout and "files lack: MachineConfig 60-extra." in unpruned.stderr
    pruned = run_plan(fleet, "--prune", "--fail-on=reboot", *kept, status=1).stdout
    assert "delete  MachineConfig 60-extra" in pruned and "remove  /etc/extra  => drain, reboot" in pruned
    assert "00-made" not in pruned and "1 drain, 1 reboot, 0 flashes" in pruned
    run_plan(fleet, "--prune", "--fail-on=flash", *kept)
    assert plan(fleet, "--prune", "--allow-empty", "-l", f"{UPSTREAM}role=other", *kept)["nodes"] == []
    assert "RolloutPolicy default is deleted" in run_plan(fleet, "--prune", kept[0], kept[2], extra).stderr
    # kubectl prunes an object whose file has lost the label.
    unlabelled = plan(fleet, "--prune", "-l", f"{UPSTREAM}role=worker", *kept, machine_config("60-extra", role="x"))
    assert unlabelled["objects"] == [{"change": "delete", "kind": "MachineConfig", "name": "60-extra"}]
    assert costs(unlabelled) == {"n0": (True, True, 0)}

    # kubectl apply undoes an edit to a field that it has set, and keeps a field that it has not.
    before = fleet.target()
    fleet.api.patch("MachineConfig", "50-test", {"spec": {**motd("edited")["spec"], "kernelArguments": ["quiet"]}})
    fleet.await_target(wait_for(lambda: (now := fleet.target()) != before and now, "the edit"))
    undone = plan(fleet, *kept)
    assert undone["objects"] == [{"change": "update", "kind": "MachineConfig", "name": "50-test", "undoesEdit": True}]
    assert [change["subject"] for change in undone["configs"][0]["changes"]] == ["/etc/motd"]


def test_a_prune_of_everything_has_to_be_asked_for(bare_fleet):
    bare_fleet.api.apply(pool(), motd("one"))
    for slip in [], [host_secret(token="a")], ["-l", "repository=ours", motd("one")], ["-l", "", motd("one")]:
        refused = run_plan(bare_fleet, "--prune", "-odeletions", *slip, status=1)
        assert not refused.stdout and ("--selector is empty" if "" in slip else "--allow-empty") in refused.stderr
    assert len(json.loads(run_plan(bare_fleet, "--prune", "--allow-empty", "-odeletions").stdout)["items"]) == 2


@pytest.mark.slow
def test_a_diff_hides_secrets_and_cannot_leave_its_comment(fleet):
    InstantAgents(fleet, [f"n{number}" for number in range(2)])

    def config(word, *arguments):
        return [machine_config(
            files=[file("/etc/open", "".join(f"{n}\n" for n in range(9)) + f"```\nsay {word[-3:]} @all \x1b[2J\n"),
                   file("/etc/closed", word, mode=0o600), file("/etc/vault/a", word), file("/root/.netrc", word),
                   file("/etc/tls.pem", f"-----BEGIN PRIVATE KEY-----\n{word}"),
                   file("/etc/app.ini", f"db_password = {word}\nproxy=http://me:{word}@proxy\n"),
                   file("/etc/app.yaml", f"password: |\n  one\n  two\n  three\n  {word}\n"),
                   file("/etc/pod.yaml", f"- name: DB_TOKEN\n  value: {word}\n"),
                   file("/etc/lines", f"me:$6$salt${word}\nDB_PASS={word}\nurl=https://a/b?sig={word}\n"
                                      f"<password>{word}</password>\nbindpw {word}\n"),
                   file("/etc/plain", f"PasswordAuthentication {'no' if word == 'pin-new' else 'yes'}\n"
                                      "authorization:\n  mode: Webhook\n"),
                   {"path": "/etc/hosts", "append": [{"source": f"data:,{word}"}]},
                   {"path": "/etc/far", "contents": {"source": f"https://me:{word}@example.com/far?{word}"}}],
            directories=[{"path": "/etc/vault", "mode": 0o700}], users=[{"name": "ops", "passwordHash": word}],
            kernelArguments=[f"rd.iscsi.password={word}", f"netroot=iscsi:me:{word}@a::::b", *arguments])]
    fleet.roll(pool(), *config("pin-old"))
    new = [*config("pin-new", "iommu=pt"), host_secret(token="pin-new"),
           host_config({"path": "/etc/app/licence", "mode": "0644", "secret": {"name": "app", "key": "token"}})]
    text, comment, data = (run_plan(fleet, "--diff", *form, *new).stdout for form in ([], ["-omarkdown"], ["--json"]))
    assert "pin-" not in text + comment + data and "\x1b" not in text + comment
    assert "@@\n 8\n ```\n-say old @all \\x1b[2J\n+say new @all" in text
    assert "add     kernel argument iommu=pt  => drain, reboot" in text and "+db_password = (hidden)" in text
    assert "change  kernel argument rd.iscsi.password=(hidden)" in text
    assert "-PasswordAuthentication yes\n+PasswordAuthentication no\n" in text
    assert "\n````diff\n" in comment and comment.endswith("\n````\n")

    large = machine_config("70-large", {f"/etc/large{number}": "line\n" * 5000 for number in range(10)})
    comment = run_plan(fleet, "--diff", "-omarkdown", large).stdout
    assert len(comment) < 65536 and "\n```\nThe rest is too long" in comment


def test_packages_a_kernel_and_a_large_pool(fleet):
    for number in range(25):
        fleet.api.create(objects.node(f"n{number:02}"))
        fleet.annotate(f"n{number:02}", currentConfig="adopted", desiredConfig="adopted", state="Done",
                       progress=json.dumps({"protocol": 4, "target": "adopted", "phase": "Done",
                                            "tookMs": {"reboot": 1000 * (48 + number), "none": 1}}))
    text = run_plan(fleet, "--diff", pool(maxUnavailable=5), policy(canary={"nodes": 1, "soak": "10m"}), host_config(
        packages=[{"name": "ethtool", "version": "1.2"}, {"name": "snapd", "state": "absent"}],
        kernel={"package": "linux-image-9"}, upgrade={"revision": "r1"})).stdout
    assert "add     kernel  => drain, reboot\n+linux-image-9\n" in text and "+revision: r1\n" in text
    assert "add     package ethtool" in text and "\n+1.2\n" in text and "n00 and 24 more  1-6" in text
    assert "remove  package snapd" in text
    assert "in 6 waves: 25 drains, 25 reboots" in text and "about 16m with a soak of 10m, going by 25" in text

    relaxed = policy(reboot={"whenFileExists": "/run/reboot-required"},
                     disruption={"packages": [{"name": "ethtool", "actions": [{"type": "None"}]}]})
    warnings = run_plan(fleet, pool(), relaxed, host_config(packages=[{"name": "ethtool"}])).stderr
    assert "dependencies are not known" in warnings and "each host that has /run/reboot-required" in warnings


def test_a_reboot_that_only_the_agent_foresees_is_counted(fleet):
    # The built-in rule for sysctls does not hold on a host without systemd-sysctl.
    fleet.add_host("host-1", "--observe-only", adopt=False)
    config = machine_config(files={"/etc/sysctl.d/a.conf": "a.b = 1\n"})
    target = fleet.render(pool(), config)
    node = fleet.await_node("host-1", lambda node: node.json("progress").get("target") == target)
    assert node.json("progress")["needs"]["action"] == "drain, reboot"
    assert costs(plan(fleet, config)) == {"host-1": (True, True, 0)}


def test_the_first_dpu_set_is_planned_for_the_coordinators_way_to_install(bare_fleet):
    Bench(bare_fleet)
    bare_fleet.await_node("host-1", lambda node: node.inventory)
    wait_for(lambda: bare_fleet.api.get("ConfigMap", "refit-status"), "the overview")
    preview = plan(bare_fleet, objects.bfb("https://example.com/a.bfb"), flavor(),
                   dpu_set(template={"secureBoot": True}))
    assert preview["totals"]["flashes"] == 1


def test_a_first_update_a_pause_a_failure_and_drift_are_shown(fleet):
    host = fleet.add_host("host")
    files = {"/etc/motd": "one", "/etc/app": "one"}
    target = fleet.render(pool(paused=True), quiet_policy("/etc/motd"), machine_config(files=files))
    node, = plan(fleet, machine_config(files=files))["nodes"]
    assert (node["remark"], node["atMost"], node["reboot"]) == ("first update", True, True)
    assert node["blockers"] == ["Paused: pool worker is paused"]
    fleet.ctl("resume", "worker")
    fleet.await_target(target)

    host.write("/etc/app", "edited")
    fleet.await_node("host", lambda now: now.state == "Degraded")
    reported = plan(fleet, pool())
    assert reported["nodes"] == [] and "/etc/app" in reported["drift"]["host"]
    repaired = run_plan(fleet, "--fail-on=reboot", quiet_policy("/etc/motd", drift="Repair"), status=1)
    assert "at most drain, reboot (repairs drift)" in repaired.stdout
    host.write("/etc/app", "one")

    fleet.render(machine_config(files={**files, "/etc/os-release/x": ""}))
    fleet.await_node("host", lambda now: "PathConflict" in now.reason)
    node, = plan(fleet, pool())["nodes"]
    assert node["blockers"][0].startswith("PathConflict")


READS = {"": ["nodes", "pods", "configmaps"], "policy": ["poddisruptionbudgets"],
         "machineconfiguration.openshift.io": ["machineconfigs", "machineconfigpools"],
         "refit.dev": ["hostconfigs", "rolloutpolicies"], "coordination.k8s.io": ["leases"],
         "provisioning.dpu.nvidia.com": ["dpusets", "bfbs", "dpuflavors", "dpus", "dpudevices"]}


def test_a_refused_read_is_never_an_empty_list(bare_fleet):
    fleet = bare_fleet
    InstantAgents(fleet, ["n0"])
    refusable = [plural for plurals in READS.values() for plural in plurals]
    for refused in refusable:
        name = f"without-{refused}"
        fleet.api.apply({**manifest("ClusterRole", name), "rules": [
            {"apiGroups": list(READS), "resources": sorted(set(refusable) - {refused}), "verbs": ["list"]}]},
            {**manifest("ClusterRoleBinding", name), "roleRef": {"kind": "ClusterRole", "name": name},
             "subjects": [{"kind": "User", "name": name}]})
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
              "spec": {"user": name, "resourceAttributes": {"verb": "list", "resource": "nodes"}}}
    wait_for(lambda: fleet.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                                       review)["status"]["allowed"], "the last role")
    for refused in refusable:
        user = fleet.plane.certificate_user(fleet.plane.authority.issue(f"without-{refused}"))
        result = run_plan(fleet, f"--kubeconfig={fleet.plane.write_kubeconfig('refused', user)}", pool(), motd("a"),
                          objects.bfb("https://example.com/a.bfb"), flavor(), dpu_set(), status=refused != "leases")
        assert f"cannot read {refused}" in result.stderr and "403" in result.stderr


def test_a_config_that_no_pool_selects_is_reported(fleet):
    fleet.render(pool(), motd("a"))
    stray = machine_config("60-stray", role="wroker")
    words = "No pool selects MachineConfig 60-stray, whose role is wroker"
    assert words in run_plan(fleet, stray).stderr
    fleet.api.apply(stray)
    wait_for(lambda: words in fleet.plane.kubectl("describe", "machineconfig", "60-stray"), "the Event")


def test_a_selector_that_matches_no_node_is_reported(fleet):
    fleet.add_host("host-1")
    fleet.render(pool(), motd("a"))
    mistyped = {"matchLabels": {"node-role.kubernetes.io/wroker": ""}}
    result = run_plan(fleet, "--strict", pool(nodeSelector=mistyped), motd("a"), status=1)
    assert "update  MachineConfigPool worker" in result.stdout
    assert "MachineConfigPool worker would lose all its nodes" in result.stderr
    result = run_plan(fleet, "--strict", pool(), motd("a"), policy(nodeSelector=mistyped))
    assert "RolloutPolicy default selects no node" in result.stderr

    # A pool that is empty already, as when it has been scaled to zero, does not stop other changes.
    empty = pool("spare", nodeSelector=mistyped)
    fleet.api.apply(empty)
    run_plan(fleet, "--strict", empty, pool(), motd("b"))


def test_a_rollback_holds_until_its_change_is_edited_or_it_is_lifted(fleet):
    def settled(*manifests):
        fleet.api.apply(*manifests)
        fleet.await_quiet()
        return fleet.target()

    def roll_back(target):
        fleet.ctl("rollback", "worker")
        wait_for(lambda: fleet.target() == target, "the rollback")

    def config(argument, text="a", key="one"):
        return motd(text, kernelArguments=[argument], users=[{"name": "ops", "sshAuthorizedKeys": [key]}])
    good = fleet.render(pool(), config("a=1"))
    fleet.render(config("a=bad"))
    assert "takes back: kernel argument a=1, kernel argument a=bad" in fleet.ctl("rollback", "worker")
    wait_for(lambda: fleet.target() == good, "the rollback")
    fleet.await_condition(*POOL, "Updated", containing="rolled back")
    unrelated = config("a=bad", "b", "two"), machine_config("60-more", kernelArguments=["b=1"])
    assert "stays rolled back" in run_plan(fleet, *unrelated).stderr
    assert settled(*unrelated) == good
    fleet.await_condition(*POOL, "Updated", "False", "RolledBack")
    fleet.coordinators[0].restart()
    assert "taken back: kernel argument a=1, kernel argument a=bad" in fleet.ctl("why", "worker")
    assert settled() == good and "rolled back" in fleet.ctl("status")

    assert "ends the rollback" in run_plan(fleet, config("a=2")).stderr
    mended = fleet.render(config("a=2"))
    assert "refit.dev/rollback" not in fleet.api.get(*POOL)["metadata"]["annotations"]

    # Each step back holds by itself.
    second = fleet.render(config("a=bad"))
    fleet.render(config("a=bad", "c"))
    roll_back(second)
    roll_back(mended)
    assert settled(config("a=bad", "d")) == mended
    fleet.ctl("rollback", "--lift", "worker")
    wait_for(lambda: fleet.target() != mended, "the configs")


RULES = policy(disruption={"files": [rule("/etc/quiet", "None"), rule("/etc/drain", "Drain")]})
PATHS = ["/etc/quiet/a", "/etc/quiet/b", "/etc/drain/a", "/etc/reboot", "/etc/sudoers.d/a", "/etc/sysctl.d/a.conf"]


def random_config(chance, name, role):
    def content(path):
        keys = chance.sample("abc", chance.randint(1, 2))
        return "".join(f"{name[-1]}.{key} = {chance.randint(1, 2)}\n" for key in sorted(keys))
    files = [{"path": path.replace("/a", f"/a{name}"), "text": content(path)}
             for path in chance.sample(PATHS, chance.randint(1, 2))]
    users = [{"name": f"u{name}", "sshKeys": [f"ssh-ed25519 AAAA{chance.randint(1, 2)}"]}] * chance.randint(0, 1)
    return host_config(*files, name=name, role=role, users=users)


@pytest.mark.parametrize("seed, rounds", [(0, 5), *(pytest.param(seed, 15, marks=pytest.mark.slow)
                                                    for seed in range(1, 4))])
def test_the_plan_is_what_the_rollout_does(fleet, seed, rounds):
    chance = random.Random(seed)

    def prepare(host):
        host.write("/lib/systemd/system/systemd-sysctl.service", "[Service]\n")
    hosts = [fleet.add_host("host-1", prepare=prepare),
             fleet.add_host("host-2", prepare=prepare, labels={"node-role.kubernetes.io/gpu": ""})]
    fixed = [pool(), pool("gpu"), RULES, host_config({"path": "/etc/quiet/base", "text": ""}, name="00")]
    configs, seen = {}, set()

    def roll_out(preview, gone=()):
        # Stopped, the coordinator sees all of it at once.
        with fleet.coordinator_stopped():
            fleet.api.apply(*fixed, *configs.values())
            for name in gone:
                fleet.api.delete("HostConfig", name)
        fleet.ctl("wait", "--timeout=2m", hosts[0].save(*fixed, *configs.values()))
        for host, name in zip(hosts, ["worker", "gpu"]):
            fleet.await_target(fleet.target(name), [host.name])
        assert all(fleet.nodes[node["name"]].currentConfig == node["config"] for node in preview["nodes"])

    def counts():
        return {host.name: (fleet.drains(host.name), host.reboots(), fleet.nodes[host.name].currentConfig)
                for host in hosts}
    roll_out(plan(fleet, *fixed))
    for _ in range(rounds):
        name = chance.choice(["10", "11", "12"])
        gone = [name] if name in configs and chance.random() < 0.4 else []
        configs[name] = random_config(chance, name, chance.choice(["worker", "gpu"]))
        configs = {key: value for key, value in configs.items() if key not in gone}
        before, preview = counts(), plan(fleet, "--prune", *fixed, *configs.values())
        roll_out(preview, gone)
        done = {name: (now[0] - before[name][0], now[1] - before[name][1], 0)
                for name, now in counts().items() if now != before[name]}
        assert costs(preview) == done, preview
        seen |= set(done.values())
    assert len(seen) > 1


@pytest.mark.slow
def test_the_plan_tells_a_flash_from_a_setting(fleet):
    host = fleet.add_host("host-1", cards=[{}, {}], tools=True)
    fleet.await_node("host-1", lambda node: node.inventory)
    settings = {"nvconfig": [{"device": "*", "parameters": ["NUM_OF_VFS=8"]}]}
    for version, spec, flashes in ("4.9.0", {}, 2), ("4.9.0", settings, 0), ("4.9.1", settings, 2):
        manifests = image(fleet, version), flavor(**spec), dpu_set()
        preview = plan(fleet, *manifests)
        before = fleet.drains("host-1"), host.reboots(), sum(pushes(host))
        with fleet.coordinator_stopped():
            fleet.api.apply(*manifests)
        fleet.ctl("wait", "--timeout=2m", host.save(*manifests))
        await_cards(fleet, version)
        done = fleet.drains("host-1") - before[0], host.reboots() - before[1], sum(pushes(host)) - before[2]
        assert costs(preview) == {"host-1": done} and done[2] == flashes
    assert preview["estimate"]["seconds"] > 0 and plan(fleet, *manifests)["nodes"] == []
