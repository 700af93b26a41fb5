# SPDX-License-Identifier: Apache-2.0
"""Image-based hosts, on real ostree deployments. rpm-ostree, bootc and skopeo are stand-ins."""
import json

import pytest

from lab.container import start_alone
from lab.objects import machine_config, policy, pool
from lab.ostree import System
from lab.registry import publish_container_image

ONE, TWO, PRIVATE = "example.com/os:1", "registry:5000/os:2", "private.example.com/os:2"
TOOLS = [["rpm-ostree"], ["bootc", "ostree"]]
UNHEALTHY_IN_TWO = [policy(health={"timeout": "0", "commands": [["check"]]}),
                    '--tool=check=! grep -q os:2 "$REFIT_ROOT/usr/origin"']
UNIT = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=basic.target\n"


@pytest.fixture
def system(host):
    system = System(host.root)
    yield system
    system.stop()


def apply(host, *arguments, tools=TOOLS[0], restart="reboot", **options):
    return host.apply(*System(host.root).options(*tools), "--reboot",
                      f"--reboot-command={System.command(restart)} && {host.reboot_command}", *arguments, **options)


def differences(host, config):
    return host.plan(*System(host.root).options("rpm-ostree"), config)["changes"]


@pytest.mark.sampled
@pytest.mark.parametrize("tools", TOOLS, ids=lambda tools: tools[0])
def test_an_image_is_fetched_first_with_the_pull_secret_that_the_update_brings(host, system, tools):
    system.install(ONE)
    pinned, tools = system.publish(PRIVATE), [*tools, "skopeo"]
    assert "unauthorized" in apply(host, machine_config(osImageURL=PRIVATE), tools=tools, status=1).stderr
    secret = {"/var/lib/kubelet/config.json": json.dumps({"auths": {"private.example.com": {"auth": "eDp5"}}})}
    watching = policy(hooks={"beforeApply": [{"name": "note", "command": ["note"]}]})
    apply(host, machine_config(files=secret, osImageURL=PRIVATE), watching,
          f"--tool=note=echo drained >>{system.top}/log", tools=tools)
    assert system.log().index(f"fetch {pinned}") < system.log().index("drained")
    assert system.log()[-2:] == [f"stage {pinned}", f"boot {pinned}"]
    assert not list(host.path("/run/ostree").iterdir())


@pytest.mark.sampled
@pytest.mark.parametrize("tools", TOOLS, ids=lambda tools: tools[0])
def test_a_bad_image_is_left_again_and_the_old_etc_gets_its_old_files(host, system, tools):
    system.install(ONE)
    system.publish(TWO)
    apply(host, *UNHEALTHY_IN_TWO, machine_config(files={"/etc/motd": "new", "/etc/made": "x"}, osImageURL=TWO),
          tools=tools, status=1)
    assert [line for line in system.log() if "boot " in line] == [f"boot {image}" for image in (ONE, TWO, ONE)]
    assert (host.read("/etc/motd"), host.read("/etc/made")) == ("stock\n", None)
    assert not list(host.path("/etc").glob(".refit-*"))


@pytest.mark.sampled
@pytest.mark.parametrize("tools", [["bootc", "ostree"], ["bootc"]], ids=["with-ostree", "alone"])
def test_a_hosts_first_bootc_switch_is_withdrawn(host, system, tools):
    system.install(ONE)
    system.publish(TWO)
    result = host.apply(*system.options(*tools), "--reboot", "--reboot-command=false", machine_config(osImageURL=TWO),
                        status=1)
    assert "cannot roll back" not in result.stderr and f"stage {TWO}" in system.log()
    assert system.deployments()[0]["image"] == ONE


def test_the_merge_of_etc_changes_no_managed_file_and_what_leaves_follows_the_image(host, system):
    system.install(ONE, {"/etc/pinned": "one", "/etc/dropped/file": "one", "/etc/replaced": "one"})
    system.publish(TWO, {"/etc/pinned": "two", "/etc/replaced": "two", "/etc/baked": "ours", "/etc/later": "two"})
    files = {"/etc/pinned": "one", "/etc/dropped/file": "one", "/etc/replaced": "ours", "/etc/later": "ours"}
    host.apply(machine_config(files={**files, "/etc/baked": "ours"}))
    host.write("/etc/by-hand", "theirs")
    config = machine_config(files=files, osImageURL=TWO, kernelArguments=["a", "a"])
    apply(host, config)
    assert {path: host.read(path) for path in files} == files and differences(host, config) == []
    assert (host.read("/proc/cmdline"), host.reboots()) == ("root=/dev/vda a a", 1)

    apply(host, machine_config(osImageURL=TWO, kernelArguments=["a", "a"]))
    assert [host.read(f"/etc/{name}") for name in ("pinned", "replaced", "later", "baked", "by-hand")] == \
        ["two", "two", "two", "ours", "theirs"]


def test_a_power_cut_that_loses_the_staged_deployment_can_be_tried_again(host, system):
    system.install(ONE)
    system.publish(TWO)
    config = machine_config(files={"/etc/motd": "new"}, osImageURL=TWO)
    assert "Interrupted: the staged deployment is gone" in apply(host, config, restart="power-cut", status=1).stderr
    assert host.read("/etc/motd") == "stock\n"
    apply(host, config)
    assert (system.booted()["image"], host.read("/etc/motd")) == (TWO, "new")


def test_the_hosts_own_updaters_are_named_and_then_held_while_the_config_names_the_image(host, system):
    units = "/usr/lib/systemd/system"
    updaters = {f"{units}/zincati.service": UNIT, f"{units}/bootc-fetch-apply-updates.service": UNIT,
                f"{units}/bootc-fetch-apply-updates.timer": "[Timer]\n",
                "/etc/systemd/system/multi-user.target.wants/zincati.service": f"-> {units}/zincati.service",
                f"{units}/default.target.wants/bootc-fetch-apply-updates.timer":
                    "-> ../bootc-fetch-apply-updates.timer"}
    system.install(ONE, updaters)
    system.publish(TWO, updaters)
    host.write("/run/zincati", "")
    said = host.ctl("plan", machine_config()).stdout
    assert "zincati.service can update" in said and "bootc-fetch-apply-updates.timer can update" in said

    apply(host, machine_config(osImageURL=ONE))
    holds = list(host.path("/etc/systemd/system").glob("*.d/50-refit.conf"))
    assert len(holds) == 2 and "ConditionPathExists=!" in holds[0].read_text() and host.reboots() == 0
    apply(host, machine_config(osImageURL=TWO))
    apply(host, machine_config())
    assert not any(hold.exists() for hold in holds) and host.reboots() == 1


def test_a_running_updater_stops_and_systemd_does_not_start_it_again(bare_fleet):
    host = start_alone(bare_fleet)
    status = {"deployments": [{"id": "1", "booted": True, "container-image-reference": f"registry:{ONE}"}]}
    host.write("/usr/bin/rpm-ostree", f"#!/bin/sh\necho '{json.dumps(status)}'\n", 0o755)
    host.shell("touch /run/ostree-booted")
    host.add_service("zincati", "ExecStart=/bin/sleep infinity")
    said = host.apply(machine_config(osImageURL=ONE))
    host.shell("systemctl start zincati")
    assert host.states("zincati") == ["inactive"] and "Applied" in said, said


@pytest.mark.sampled
@pytest.mark.parametrize("spec", [{"osImageURL": ONE}, {"kernelArguments": ["a"]}], ids=["image", "arguments"])
def test_a_deployment_that_another_has_staged_does_not_boot_along_with_an_update(host, system, spec):
    system.install(ONE)
    system.publish(TWO)
    system.stage({**system.booted(), "image": TWO, "arguments": ["a"]})
    apply(host, machine_config(files={"/etc/motd": "new"}, **spec))
    history = host.ctl("history").stdout
    assert system.log()[-1] == f"boot {ONE}" and "It is withdrawn" in history
    assert ("no trial boot" in history) == ("kernelArguments" in spec)


@pytest.mark.slow
def test_bootc_switches_where_nothing_is_layered_and_a_mirror_may_come_with_its_image(host, system):
    mirrored = "mirrored.example.com/os:2"
    system.install(ONE)
    system.publish(mirrored)
    tools = ["rpm-ostree", "bootc", "ostree", "skopeo"]
    mirror = {"/etc/containers/registries.conf": ""}
    assert "no trial boot" in apply(host, machine_config(files=mirror, osImageURL=mirrored), tools=tools).stdout
    apply(host, machine_config(files=mirror, osImageURL=ONE, extensions=["sysstat"]), tools=tools)
    assert system.log().count("bootc switch") == 1 and f"boot {mirrored}" in system.log()


@pytest.mark.slow
def test_extensions_and_the_kernel_type_are_layered_follow_the_image_and_leave_alone_what_others_layered(host, system):
    system.install(ONE)
    system.publish(TWO)
    system.publish_package("usbguard", {"/usr/lib/systemd/system/usbguard.service": UNIT})
    system.stage({**system.booted(), "packages": ["sysstat"]})
    system.shut_down()
    system.boot()
    link = host.path("/etc/systemd/system/basic.target.wants/usbguard.service")
    wishes = {"extensions": ["usbguard", "sysstat"], "kernelType": "realtime",
              "units": [{"name": "usbguard.service", "enabled": True}]}
    for image in (ONE, TWO):
        apply(host, machine_config(osImageURL=image, **wishes))
        assert {"usbguard", "kernel-rt-core"} < set(system.booted()["packages"]) and link.is_symlink()
        assert "kernel-core" in system.booted()["removals"] and system.booted()["image"] == image
    assert differences(host, machine_config(osImageURL=TWO, **wishes)) == []
    assert system.log().index("fetch kernel-rt-core") < system.log().index(f"stage {ONE}", 3)

    apply(host, machine_config(osImageURL=TWO))
    assert (system.booted()["packages"], system.booted()["removals"], host.reboots()) == (["sysstat"], [], 3)
    assert not link.is_symlink()


@pytest.mark.slow
def test_extensions_come_out_of_their_image_through_real_podman(host, system, files, tmp_path):
    system.install(ONE)
    image = publish_container_image(files, "extensions", {"usr/share/rpm-ostree/extensions/usbguard.rpm": ""})
    (tmp_path / "registries.conf").write_text(f'[[registry]]\nlocation="{image.split("/")[0]}"\ninsecure=true\n')
    (tmp_path / "state").mkdir()
    podman = (f"--tool=podman=CONTAINERS_REGISTRIES_CONF={tmp_path}/registries.conf unshare --mount sh -ec '"
              f"mount --bind {tmp_path}/state /run; mount --bind {tmp_path}/state /var/lib; "
              "exec podman --storage-driver=vfs --events-backend=none \"$@\"' podman")
    host.write("/var/lib/kubelet/config.json", '{"auths": {"example.com": {"auth": "eDp5"}}}')
    config = machine_config(extensions=["usbguard"], baseOSExtensionsContainerImage=image)
    assert "needs podman" in apply(host, config, status=1).stderr
    apply(host, podman, config)
    assert system.log().count("repository with usbguard.rpm") == 1 and system.booted()["packages"] == ["usbguard"]
    assert not list(host.path("/etc/yum.repos.d").iterdir()) and not host.path("/run/refit-extensions").exists()


@pytest.mark.slow
@pytest.mark.parametrize("layers", [{"extensions": ["usbguard"]}, {"kernelType": "realtime"}], ids=min)
def test_a_new_image_of_extensions_alone_makes_a_new_deployment(host, system, layers):
    system.install(ONE)
    podman = (f'--tool=podman=p() {{ case $1 in create) echo "${{7##*:}}" >{system.top}/tag ;; '
              f'cp) touch "$3/build-$(cat {system.top}/tag).rpm" ;; esac; }}; p')
    for build in "21":
        apply(host, podman, machine_config(baseOSExtensionsContainerImage=f"example.com/extensions:{build}", **layers))
    assert system.log()[-3:] == ["repository with build-1.rpm", f"stage {ONE}", f"boot {ONE}"]
    assert {"usbguard", "kernel-rt-core"} & set(system.booted()["packages"]) and host.reboots() == 2


@pytest.mark.slow
def test_a_unit_that_no_package_has_brought_undoes_the_update(host, system):
    system.install(ONE)
    config = machine_config(extensions=["usbguard"], units=[{"name": "misspelt.service", "enabled": True}])
    assert "UnknownUnit: misspelt.service" in apply(host, config, status=1).stderr
    assert system.booted()["packages"] == []


@pytest.mark.slow
def test_a_signed_host_stays_so_and_keeps_its_image_when_the_field_leaves(host, system):
    system.install(ONE)
    system.publish(TWO)
    host.write("/run/signed", "")
    apply(host, machine_config(osImageURL=TWO))
    said = host.ctl("rollback", *system.options("rpm-ostree")).stdout
    assert "the host keeps its image" in said and system.booted()["image"] == TWO


@pytest.mark.parametrize("spec, named", [({"files": {"/usr/lib/x/y": ""}}, "/usr/lib/x/y belongs to this host's image"),
                                         ({"osImageURL": f"docker://{TWO}"}, "osImageURL takes no transport")])
def test_the_plan_refuses_what_cannot_work_there(host, spec, named):
    host.write("/run/ostree-booted", "")
    assert f"Unsupported: {named}" in host.ctl("plan", machine_config(**spec), status=1).stderr


def test_bootc_alone_refuses_extensions_before_any_change(host, system):
    system.install(ONE)
    refusal = apply(host, machine_config(extensions=["usbguard"]), tools=["bootc"], status=1).stderr
    assert "Unsupported: extensions" in refusal and "build the packages into its image" in refusal


@pytest.mark.slow
def test_what_openshifts_daemon_layered_is_taken_over(host, system):
    system.install(ONE)
    system.stage({**system.booted(), "packages": ["krb5-workstation", "libkadm5", "htop", "libreswan",
                                                  "NetworkManager-libreswan"]})
    system.shut_down()
    system.boot()
    theirs = machine_config(extensions=["kerberos", "ipsec"], osImageURL=ONE, baseOSExtensionsContainerImage=ONE)
    host.write("/etc/machine-config-daemon/currentconfig", json.dumps(theirs))
    assert "drift" not in host.ctl("plan", *system.options("rpm-ostree"), "--tool=podman=false", theirs).stdout
    assert host.plan(*system.options("rpm-ostree"), "--tool=podman=false", theirs)["changes"] == []
    apply(host, machine_config(osImageURL=ONE))
    assert system.booted()["packages"] == ["htop"]


@pytest.mark.slow
def test_a_tag_is_pinned_to_its_digest_until_the_config_names_another_image_or_wants_an_updater(host, system):
    updater = {"/usr/lib/systemd/system/zincati.service": UNIT}
    system.install(ONE, updater)
    tools, config = ["rpm-ostree", "skopeo"], machine_config(osImageURL=TWO)
    first = system.publish(TWO, updater)
    apply(host, config, tools=tools)
    system.publish(TWO, {**updater, "/usr/moved": ""})
    assert system.booted()["image"] == first and differences(host, config) == []
    apply(host, machine_config(files={"/etc/motd": "new"}, osImageURL=TWO), tools=tools)
    assert (system.booted()["image"], host.reboots()) == (first, 2)

    apply(host, machine_config(osImageURL=TWO, units=[{"name": "zincati.service", "enabled": True}]), tools=tools)
    assert system.booted()["image"] == TWO and host.path("/usr/moved").exists()


def test_a_host_that_already_runs_the_tag_is_left_alone(host, system):
    system.install(ONE)
    apply(host, machine_config(osImageURL=ONE), tools=["rpm-ostree", "skopeo"])
    assert (system.booted()["image"], host.reboots()) == (ONE, 0)


def join(fleet, name):
    def install(host):
        System(host.root).install(ONE)
        host.reboot_command = f"{System.command('reboot')} && {host.reboot_command}"
    system = System(fleet.directory / name / "root")
    fleet.closers.append(system.stop)
    fleet.add_host(name, *system.options("rpm-ostree", "skopeo"), prepare=install)
    return system


@pytest.mark.slow
def test_a_tag_that_moves_during_a_rollout_brings_no_host_another_image(fleet):
    first, second = (join(fleet, name) for name in ("host-1", "host-2"))
    pinned = [each.publish(TWO) for each in (first, second)][0]
    fleet.add_pod("job", "host-1", owner=None)
    target = fleet.render(pool(), machine_config(osImageURL=TWO))
    fleet.await_node("host-1", lambda node: "job" in node.blockedBy)
    for each in (first, second):
        each.publish(TWO, {"/usr/moved": ""})
    fleet.api.delete("Pod", "job")
    fleet.await_target(target, ["host-1"])
    assert first.booted()["image"] == pinned

    fleet.await_why("host-2", "ImageChanged")
    assert fleet.drains("host-2") == 0 and pinned in fleet.hosts["host-1"].ctl("history").stdout
    fleet.roll(machine_config(osImageURL=pinned))
    assert second.booted()["image"] == pinned and fleet.drains("host-1") == 1


@pytest.mark.slow
def test_hosts_that_await_their_drains_together_get_one_image_too(fleet):
    first, second = (join(fleet, name) for name in ("host-1", "host-2"))
    first.publish(TWO)
    second.publish(TWO, {"/usr/moved": ""})
    fleet.add_pod("job", "host-1", owner=None)
    fleet.annotate("host-2", hold="true")
    fleet.render(pool(maxUnavailable=2), machine_config(osImageURL=TWO))
    fleet.await_node("host-1", lambda node: "job" in node.blockedBy)
    fleet.annotate("host-2", hold=None)
    fleet.await_why("host-2", "ImageChanged")
    assert fleet.drains("host-2") == 0
