# SPDX-License-Identifier: Apache-2.0
"""Packages, the DaemonSet's installer, and the chart."""
import shutil
import subprocess

import pytest
import yaml

from lab.bluefield.image import write_bfb
from lab.container import Container, await_rollback
from lab.control_plane import ControlPlane
from lab.delivery import forbid_what_selinux_would, make_bundle, pod_command
from lab.objects import UPSTREAM, bfb, dpu_set, flavor, machine_config, open_definition, pool, quiet_policy
from lab.rpms import build_rpm
from lab.support import PACKAGES, TOOLS, TOP, run, wait_for

SOURCES = ["deb", pytest.param("deb-dist", marks=pytest.mark.slow)]
INSTALL_DEBS = "apt install -y --reinstall /srv/refit-agent_*.deb /srv/refitctl_*.deb"


def bare_host(fleet, source="deb", **traits):
    host = Container(fleet, "host-1", installed=False, **traits)
    for package in (PACKAGES / source).glob("*.deb"):
        shutil.copy(package, host.root / "srv")
    host.await_boot()
    return host


def start_a_flash(fleet, host):
    fleet.api.apply(bfb(fleet.files.url(write_bfb(fleet.files.directory / "a.bfb").name)), flavor(), dpu_set())
    wait_for(lambda: host.cards[0].count("push"), "the push")


def finish_the_flash(fleet, host):
    host.cards[0].set(hold=False)
    fleet.await_condition("DPUSet", "cards", "Ready")
    assert host.cards[0].count("push") == 1


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_lintian_finds_no_error(source):
    run("lintian", "--fail-on=error", "--allow-root", *(PACKAGES / source).glob("*.changes"))


@pytest.mark.parametrize("source", SOURCES)
def test_a_package_is_installed_upgraded_removed_and_purged(fleet, source):
    host = bare_host(fleet, source, cards=[{"hold": True}])
    stock = host.read("/etc/motd")
    host.shell(INSTALL_DEBS)
    fleet.roll(pool(), quiet_policy(), machine_config(files={"/etc/motd": "new"}))

    start_a_flash(fleet, host)
    agent = host.shell("systemctl show -p MainPID refit-agent")
    host.shell("echo dpu-timeout=1h | sed -i '/^.Agent/r /dev/stdin' /etc/refit/agent.conf && " + INSTALL_DEBS)
    assert host.shell("systemctl show -p MainPID refit-agent") != agent
    assert "\ndpu-timeout" in host.read("/etc/refit/agent.conf")
    assert "An update is under way" in host.shell("dpkg -r refit-agent 2>&1", check=False)
    finish_the_flash(fleet, host)

    host.shell("dpkg -r refit-agent && ! systemctl is-active refit-agent && test -e /etc/refit/agent.conf")
    host.shell("dpkg -P refit-agent && ! test -e /etc/refit && ! find /etc/systemd | grep refit")
    assert host.read("/etc/motd") == "new"
    assert stock in [path.read_text() for path in (host.root / "var/lib/refit/originals").iterdir() if path.is_file()]


class RpmHost(Container):
    base = "rpm-host"


@pytest.mark.slow
def test_an_rpm_is_installed_upgraded_and_removed(fleet):
    host = RpmHost(fleet, "host-1", installed=False, cards=[{"hold": True}])
    for kind in ("rpm", "rpm-next"):
        shutil.copytree(PACKAGES / kind, host.root / "srv" / kind)
    # The libraries are Debian's, of which rpm's database knows nothing.
    listing = run("rpm", "-qp", "--requires", *(PACKAGES / "rpm").glob("*.rpm"))
    needs = {line.split()[0] for line in listing.splitlines()}
    build_rpm(host.root / "srv", "system", fields="".join(
        f"Provides: {name}\n" for name in needs if not name.startswith(("rpmlib", "refit", "config("))))
    host.await_boot()
    dnf = "dnf -y --releasever 9 --noplugins"
    host.shell(f"{dnf} install /srv/system-1.rpm /srv/rpm/refit-agent-0*.rpm /srv/rpm/refitctl-0*.rpm")
    host.shell("systemctl enable --now refit-agent")
    fleet.roll(pool(), quiet_policy(), machine_config(files={"/etc/motd": "new"}))

    start_a_flash(fleet, host)
    agent = host.shell("systemctl show -p MainPID refit-agent")
    host.shell("echo dpu-timeout=1h | sed -i '/^.Agent/r /dev/stdin' /etc/refit/agent.conf && "
               f"{dnf} upgrade /srv/rpm-next/refit-agent-0*.rpm /srv/rpm-next/refitctl-0*.rpm")
    assert host.shell("rpm -q --qf %{RELEASE} refit-agent") == "2" and host.states("refit-agent") == ["active"]
    assert host.shell("systemctl show -p MainPID refit-agent") != agent
    assert "\ndpu-timeout" in host.read("/etc/refit/agent.conf")
    assert "An update is under way" in host.shell(f"{dnf} --noautoremove remove refit-agent 2>&1", check=False)
    assert host.states("refit-agent") == ["active"]
    finish_the_flash(fleet, host)

    host.shell(f"{dnf} --noautoremove remove refit-agent && ! systemctl is-active refit-agent && "
               "! find /etc/systemd | grep refit")
    assert host.read("/etc/motd") == "new" and host.journal()


@pytest.mark.slow
def test_the_rpms_hold_the_programs_and_units():
    listing = run("rpm", "-qlp", *(PACKAGES / "rpm").glob("*.rpm")).split()
    assert {"/usr/bin/refit-agent", "/usr/bin/refitctl", "/usr/bin/refit-coordinator", "/etc/refit/agent.conf",
            "/usr/lib/systemd/system/refit-recover.service"} <= set(listing)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("bundle"))


def deliver(host, bundle, name=None, settings=""):
    """What the DaemonSet's pod does. Another NAME stands for another version."""
    place = f"/opt/refit/{name or bundle.name}"
    if not (host.root / place[1:]).exists():
        shutil.copytree(bundle, host.root / place[1:])
    return f"printf '{settings}' | sh {place}/refit-host install 2>&1"


@pytest.mark.slow
def test_the_installer_needs_no_library_waits_for_a_flash_and_takes_a_bad_agent_back(fleet, bundle):
    host = bare_host(fleet, cards=[{"hold": True}])
    host.shell("rm /usr/lib/*/libcurl* /usr/lib/*/libglib* && mount --bind -o ro /usr /usr")
    assert "Installed refit" in host.shell(deliver(host, bundle, settings="[Agent]\\ndpu-timeout=1h"))
    agent = host.shell("systemctl show -p InvocationID refit-agent")
    assert host.shell(deliver(host, bundle)) == "" and host.shell("systemctl show -p InvocationID refit-agent") == agent
    assert "not a known setting" in host.shell(deliver(host, bundle, settings="[Agent]\\nx=1"), check=False)
    assert "dpu-timeout" in host.read("/etc/refit/agent.conf")

    start_a_flash(fleet, host)
    upgrade = deliver(host, bundle, "bad")
    unit = host.root / "opt/refit/bad/units/refit-agent.service"
    unit.write_text(unit.read_text().replace("bin/refit-agent\n", "bin/refit-agent --no-such-option\n"))
    host.shell(f"({upgrade}) >/run/said 2>&1 &")
    wait_for(lambda: "Waiting" in host.shell("cat /run/said"), "the installer")
    assert host.shell("systemctl show -p InvocationID refit-agent") == agent
    finish_the_flash(fleet, host)
    wait_for(lambda: "the one before it is back" in host.shell("cat /run/said"), "the way back", interval=0.3)
    assert "did not come up here before" in host.shell(upgrade, check=False)
    fleet.roll(pool(), quiet_policy(), machine_config(files={"/etc/motd": "new"}))

    host.shell("sh /opt/refit/current/refit-host uninstall && ! test -e /opt/refit && ! find /etc/systemd | grep refit")
    assert host.read("/etc/motd") == "new" and host.journal()["history"]


@pytest.mark.slow
@pytest.mark.parametrize("opt", ["coreos", pytest.param("read-only", marks=pytest.mark.slow)])
def test_the_pod_delivers_to_an_image_based_host_under_selinux_and_logs_no_commands_output(fleet, bundle, opt):
    host = bare_host(fleet)
    forbid_what_selinux_would(host, opt)
    host.write("/srv/settings/agent.conf", "[Agent]\nx=1")
    pod = pod_command(host, bundle, "mkdir -p /etc/refit && mount --bind /srv/settings /etc/refit", "refit-deliver")
    assert "not a known setting" in host.shell(f"! {pod} 2>&1")

    host.write("/srv/settings/agent.conf", "[Agent]\ndpu-timeout=1h")
    host.shell(f"{pod} >/run/said 2>&1 &")
    wait_for(lambda: "Installed refit" in host.shell("cat /run/said"), "the delivery", interval=0.3)
    assert "dpu-timeout" in host.read("/etc/refit/agent.conf")
    assert host.shell("readlink /proc/$(systemctl show --value -p MainPID refit-agent)/exe") == \
        f"/var/lib/refit-agent/{bundle.name}/bin/refit-agent"
    host.shell("rm /run/labelled && systemctl restart refit-agent")
    assert host.shell("cat /run/labelled") == "-R -t bin_t /var/lib/refit-agent"
    fleet.roll(pool(), quiet_policy(), machine_config(files={"/etc/motd": "new"}))
    assert fleet.nodes["host-1"].json("progress")["bootID"] == host.shell("cat /proc/sys/kernel/random/boot_id")

    hook = {"name": "quote", "command": ["sh", "-c", "cat /etc/motd; false"]}
    fleet.render(quiet_policy(hooks={"afterApply": [hook]}), machine_config(files={"/etc/motd": "a password"}))
    await_rollback(fleet)
    wait_for(lambda: "HookFailed" in host.shell("cat /run/said"), "the pod's log", interval=0.3)
    assert "a password" in host.shell("journalctl") and "a password" not in host.shell("cat /run/said")
    host.shell("sh /var/lib/refit-agent/current/refit-host uninstall && ! ls -d /var/lib/refit-agent && "
               "! ls -d /run/refit-deliver.* && ! test -L /usr/local/bin/refitctl")


@pytest.mark.slow
def test_the_installer_makes_way_for_a_package(fleet, bundle):
    host = bare_host(fleet)
    host.shell(deliver(host, bundle))
    host.shell(INSTALL_DEBS)
    assert "is left alone" in host.shell(deliver(host, bundle))
    assert host.shell("readlink /proc/$(systemctl show --value -p MainPID refit-agent)/exe") == "/usr/bin/refit-agent"
    fleet.roll(pool(), quiet_policy(), machine_config(files={"/etc/motd": "new"}))


def render_chart(*options):
    return subprocess.run([TOOLS / "bin/helm", "template", "refit", TOP / "deploy/chart", "--include-crds",
                           "--kube-version=1.34.0", *options], capture_output=True, text=True)


def objects_in(text):
    return {(item["kind"], item["metadata"]["name"], item["metadata"].get("namespace")): item
            for item in yaml.safe_load_all(text) if item}


def test_the_plain_manifests_are_the_chart_with_its_defaults(control_plane):
    assert objects_in(control_plane.kubectl("kustomize", TOP / "deploy")) == objects_in(render_chart().stdout)
    control_plane.kubectl("apply", "-k", TOP / "deploy", "--dry-run=server")


@pytest.mark.parametrize("version, guarded", [("1.29.9", False), ("1.30.0-gke.1", True)])
def test_the_admission_policy_is_left_out_only_where_kubernetes_lacks_it_and_you_agree(version, guarded):
    assert ("allowNoAdmissionPolicy" not in render_chart(f"--kube-version={version}").stderr) == guarded
    chart = render_chart(f"--kube-version={version}", "--set=allowNoAdmissionPolicy=true").stdout
    kinds = {kind for kind, _, _ in objects_in(chart)}
    assert ("ValidatingAdmissionPolicyBinding" in kinds, "DaemonSet" in kinds) == (guarded, True)


def test_the_chart_takes_its_values_and_refuses_others(control_plane):
    text = render_chart("--set=coordinator.dpuInstallInterface=redfish,agent.config=[Agent]").stdout
    control_plane.kubectl("apply", "-f", "-", "--dry-run=server", input=text)
    assert "--image-address=$(HOST_IP):8377" in text and ("Secret", "refit-agent", "refit-system") in objects_in(text)
    assert "replica" in render_chart("--set=coordinator.replica=3").stderr


@pytest.mark.sampled
@pytest.mark.parametrize("options, constraint, uid", [
    ([], None, 65532),
    (["--api-versions=security.openshift.io/v1"], "restricted-v2", None),
    (["--api-versions=security.openshift.io/v1", "--set=coordinator.hostNetwork=true"], "hostnetwork-v2", None)])
def test_the_pods_have_what_gke_and_openshift_ask_for(control_plane, options, constraint, uid):
    def may_use(pod, name):
        return control_plane.kubectl("create", "-f", "-", "--output=jsonpath={.status.allowed}", input=yaml.safe_dump({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": {
                "user": "system:serviceaccount:refit-system:" + pod["spec"]["serviceAccountName"],
                "resourceAttributes": {"namespace": "refit-system", "verb": "use", "group": "security.openshift.io",
                                       "resource": "securitycontextconstraints", "name": name}}})) == "true"
    chart = objects_in(render_chart(*options).stdout)
    agent = chart["DaemonSet", "refit-agent", "refit-system"]["spec"]["template"]
    coordinator = chart["Deployment", "refit-coordinator", "refit-system"]["spec"]["template"]
    scope, = chart["ResourceQuota", "refit-critical-pods", "refit-system"]["spec"]["scopeSelector"]["matchExpressions"]
    assert set(scope["values"]) == {pod["spec"]["priorityClassName"] for pod in (agent, coordinator)}
    assert ("ServiceAccount", agent["spec"]["serviceAccountName"], "refit-system") in chart
    assert may_use(agent, "privileged") and not may_use(coordinator, "privileged")
    assert may_use(coordinator, "hostnetwork-v2") and may_use(coordinator, "nonroot-v2")
    assert coordinator["metadata"]["annotations"].get("openshift.io/required-scc") == constraint
    assert coordinator["spec"]["securityContext"].get("runAsUser") == uid


@pytest.mark.slow
def test_the_crds_are_applied_to_a_kubernetes_that_lacks_one_of_their_fields(tmp_path):
    shutil.copytree(TOP / "deploy", tmp_path / "deploy")
    definition = tmp_path / "deploy/chart/crds/nodemaintenances.yaml"
    definition.write_text(definition.read_text().replace("selectableFields:", "fieldOfALaterRelease:"))
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", durable=False, with_refit=False) as plane:
        said = run("env", f"PATH={TOOLS}/bin:/usr/bin:/bin", tmp_path / "deploy/apply-crds",
                   f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={tmp_path}/cache")
    assert "fieldOfALaterRelease" in definition.read_text()
    assert "nodemaintenances.maintenance.nvidia.com created" in said


@pytest.mark.slow
def test_the_documented_install_touches_only_the_crds_that_refit_installed(tmp_path):
    def apply_crds(*options):
        return run("env", f"PATH={TOOLS}/bin:/usr/bin:/bin", TOP / "deploy/apply-crds",
                   f"--kubeconfig={plane.kubeconfig}", *options)

    def ours(name, **metadata):
        definition = yaml.safe_load((TOP / f"deploy/chart/crds/{name}.yaml").read_text())
        definition["metadata"] = {"name": definition["metadata"]["name"], **metadata}
        definition["spec"]["versions"][0]["additionalPrinterColumns"] = []
        return definition

    def specs():
        return {item["spec"]["names"]["plural"]: (item["spec"], item["metadata"].get("labels"))
                for item in yaml.safe_load(plane.kubectl("get", "crds", "--output=json"))["items"]}
    with ControlPlane(tmp_path, durable=False, with_refit=False) as plane:
        plane.kubectl("create", "-f", "-", input=yaml.safe_dump_all([
            open_definition(UPSTREAM + "v1", "MachineConfig"), ours("dpusets"),
            ours("bfbs", annotations={"controller-gen.kubebuilder.io/version": "v0.16.5"})]))
        before = specs()
        assert "dry run" in apply_crds("--dry-run=client") and specs() == before
        said = apply_crds()
        plane.kubectl("create", "namespace", "refit-system")
        run(TOOLS / "bin/helm", f"--kubeconfig={plane.kubeconfig}", "upgrade", "--install", "refit",
            TOP / "deploy/chart", "--skip-crds", "--take-ownership", env={"HOME": str(tmp_path)})
        plane.kubectl("apply", "-k", TOP / "deploy", "--selector=!refit.dev/borrowed")
        after = specs()
    assert said.count("is left alone") == 2
    assert [name for name in before if after[name] != before[name]] == ["dpusets"]
    assert len(after) == len(list(TOP.glob("deploy/chart/crds/*")))
    for spec, labels in (after[name] for name in after.keys() - {"machineconfigs", "bfbs"}):
        assert "refit" in spec["names"]["categories"]
        assert ("refit.dev/borrowed" in (labels or {})) == (spec["group"] != "refit.dev")
