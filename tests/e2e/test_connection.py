# SPDX-License-Identifier: Apache-2.0
"""Credentials, TLS, and what the client makes of a server that is away or in trouble."""
import signal
import subprocess
import time

import pytest
import yaml

from lab import objects
from lab.api import Api, ApiError
from lab.control_plane import REFIT_KINDS
from lab.host import snapshot
from lab.objects import machine_config, pool, quiet_policy
from lab.pki import Authority
from lab.relay import Relay, ScriptedServer
from lab.support import BUILD, wait_for


def status(kubeconfig, **options):
    return subprocess.run([BUILD / "refitctl", "status", f"--kubeconfig={kubeconfig}"], capture_output=True, text=True,
                          **options)


@pytest.fixture
def relay(bare_fleet):
    relay = Relay(bare_fleet.plane.address, bare_fleet.plane.port)
    yield relay
    relay.stop()


def host_behind(fleet, relay):
    host = fleet.add_host("host-1")
    host.agent.stop()
    host.start_agent(fleet.plane.node_kubeconfig("host-1", server=relay.url))
    wait_for(lambda: relay.connections, "a connection")
    return host


def test_a_yaml_kubeconfig_with_relative_paths_and_a_token_file(control_plane, tmp_path):
    (tmp_path / "pki").mkdir()
    (tmp_path / "pki/ca.crt").write_bytes(control_plane.authority.certificate.read_bytes())
    (tmp_path / "pki/token").write_text(control_plane.coordinator_token + "\n")
    (tmp_path / "config").write_text(yaml.safe_dump({
        "current-context": "b", "contexts": [{"name": "a", "context": {"cluster": "x", "user": "x"}},
                                             {"name": "b", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"https://{control_plane.address}:{control_plane.port}/",
                                               "certificate-authority": "pki/ca.crt"}}],
        "users": [{"name": "u", "user": {"tokenFile": "pki/token"}}]}).replace("\n", "\r\n"))
    assert status(tmp_path / "config", cwd="/").returncode == 0


def test_a_pod_uses_its_service_account_unless_it_has_a_kubeconfig(bare_fleet, tmp_path):
    def status(token, *options):
        return subprocess.run(["unshare", "--mount", "env", f"HOME={tmp_path}",
                               f"KUBERNETES_SERVICE_HOST={plane.address}",
                               f"KUBERNETES_SERVICE_PORT={plane.port}", "sh", "-c", script, plane.authority.certificate,
                               BUILD / "refitctl", "status", *options], input=token, capture_output=True, text=True)
    plane = bare_fleet.plane
    script = ('mount -t tmpfs tmpfs /run && d=/run/secrets/kubernetes.io/serviceaccount && mkdir -p $d && '
              'cp "$0" $d/ca.crt && cat >$d/token && exec "$@"')
    assert (result := status(plane.coordinator_token)).returncode == 0, result.stderr
    assert ".kube/config" in status(plane.coordinator_token, "--context=other").stderr
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(plane.kubeconfig.read_text())
    assert (result := status("refused")).returncode == 0, result.stderr


def test_tls_is_verified_and_bad_credentials_are_named(control_plane, tmp_path):
    stranger = {"certificate-authority-data": "", "certificate-authority": str(Authority(tmp_path).certificate)}
    for user, cluster, message in [({"token": "t"}, stranger, "certificate"),
                                   ({"token": "t"}, {"insecure-skip-tls-verify": True}, "is not supported"),
                                   ({"token": "wrong-secret"}, {}, "BadCredentials"),
                                   ({"client-key": "/no/such"}, {}, "cannot read client-key /no/such")]:
        result = status(control_plane.write_kubeconfig("bad", user, **cluster))
        assert result.returncode == 1 and message in result.stderr and "wrong-secret" not in result.stderr


def test_a_watch_pages_resumes_lists_again_and_obeys_retry_after(control_plane, host):
    def listing(version, **more):
        return 200, {}, [{"metadata": {"resourceVersion": version, **more}, "items": []}]
    server = ScriptedServer(control_plane.authority.issue("scripted"), [
        listing("5", **{"continue": "a b"}), (410, {}, []), listing("6", **{"continue": "c"}), listing("6"),
        (200, {}, [{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9"}}}]),
        (429, {"Retry-After": "2"}, []), (200, {}, [{"type": "ERROR", "object": {"code": 410}}]), listing("20"),
        (410, {}, []), listing("30")])
    host.start_agent(control_plane.write_kubeconfig("scripted", {"token": "t"}, server=server.origin))
    wait_for(lambda: len(server.queries) >= 11, "the script's end")
    server.stop()
    assert [query.get("resourceVersion") or query.get("continue", "list") for query in server.queries[:11]] == \
        ["list", "a b", "list", "c", "6", "9", "9", "list", "20", "list", "30"]
    assert server.times[6] - server.times[5] >= 2


def test_an_unreachable_server_is_named_and_the_agent_catches_up_afterwards(fleet, relay):
    host = host_behind(fleet, relay)
    before = snapshot(host.root)
    relay.cut()
    target = fleet.render(pool(), machine_config(files={"/etc/motd": "new"}))
    wait_for(lambda: f"ApiUnreachable: cannot read nodes: the API server at {relay.url}" in host.agent.output(),
             "a log")
    assert snapshot(host.root) == before
    assert "ApiUnreachable" in status(host.agent.command[3].split("=")[1]).stderr
    relay.refusing = False
    fleet.await_target(target)


@pytest.mark.slow
def test_a_connection_that_stays_open_and_dead_is_replaced(fleet, relay):
    host = host_behind(fleet, relay)
    fleet.roll(pool(), quiet_policy(), machine_config(files={"/etc/motd": "new"}))
    relay.freeze()
    host.write("/etc/motd", "drifted")
    fleet.await_node("host-1", lambda node: node.reason.startswith("Drift"), timeout=90)


def test_a_rollout_goes_on_after_the_api_server_restarts(fleet):
    fleet.add_hosts(2)
    fleet.roll(pool(), machine_config(files={"/etc/motd": "one"}))
    fleet.plane.server.restart(signal.SIGKILL)
    fleet.plane.await_ready()
    fleet.rewatch()
    fleet.await_target(fleet.render(machine_config(files={"/etc/motd": "two"})), timeout=120)


@pytest.mark.sampled
@pytest.mark.parametrize("inline", [False, True])
def test_a_certificate_that_rotates_and_then_expires_loses_nothing(fleet, tmp_path, inline):
    plane, pem = fleet.plane, tmp_path / "kubelet-client-current.pem"

    def rotate(**lifetime):
        identity = plane.authority.issue("system:node:host-1", "system:nodes", **lifetime)
        pem.write_bytes(b"".join(path.read_bytes() for path in identity))
        return plane.write_kubeconfig("rotating", plane.certificate_user(identity) if inline else
                                      {"client-certificate": str(pem), "client-key": str(pem)})
    host = fleet.add_host("host-1")
    host.agent.stop()
    expiry = time.time() + 6
    host.start_agent(rotate(seconds=5))
    fleet.roll(pool(), machine_config(files={"/etc/motd": "one"}))
    rotate()
    wait_for(lambda: time.time() > expiry, "the expiry")
    fleet.roll(machine_config(files={"/etc/motd": "two"}))
    assert host.reboots() == 2


def test_a_nodes_identity_can_do_no_more_than_it_needs(bare_fleet):
    plane = bare_fleet.plane
    bare_fleet.api.apply(objects.node("one"), objects.node("two"), objects.manifest("Secret", "refit-bmc"))
    node = Api(plane.address, plane.port, plane.authority.certificate, plane.node_identity("one"))
    for attempt in [lambda: node.patch("Node", "two", {"metadata": {"annotations": {"a": "b"}}}),
                    *(lambda kind=kind: node.create(objects.manifest(kind, "x", {})) for kind in REFIT_KINDS),
                    *(lambda kind=kind: node.patch(kind, "x", {"spec": {}}) for kind in REFIT_KINDS),
                    lambda: node.list("Secret", "refit-targets"), lambda: node.get("Secret", "refit-bmc"),
                    lambda: node.get("ConfigMap", "refit-ledger"), lambda: node.list("DPUDevice")]:
        with pytest.raises(ApiError, match="HTTP 403"):
            attempt()


def test_a_node_cannot_answer_for_the_coordinator_or_the_operator(bare_fleet):
    plane = bare_fleet.plane
    node = Api(plane.address, plane.port, plane.authority.certificate, plane.node_identity("one"))
    target = objects.UPSTREAM + "desiredConfig"

    def is_refused(annotations, subresource=None):
        try:
            node.patch("Node", "one", {"metadata": {"annotations": annotations}}, subresource=subresource)
        except ApiError as error:
            assert error.status == 403 and "may not write the annotation" in str(error)
            return True
        return False
    node.create(objects.node("one", {objects.WORKER: None}))
    wait_for(lambda: is_refused({"refit.dev/probe": str(time.time())}), "the policy to take effect")
    assert is_refused({target: "adopted", "refit.dev/slot": "{}"})
    assert not is_refused({target: "adopted", "refit.dev/desiredDPUs": "{}"})

    others = [target, objects.UPSTREAM + "lastAppliedDrain", objects.UPSTREAM + "controlPlaneTopology",
              *("refit.dev/" + key for key in ("desiredDPUs", "slot", "effect", "hooks", "hold", "retry", "future"))]
    bare_fleet.api.patch("Node", "one", {"metadata": {"annotations": dict.fromkeys(others, "theirs")}})
    for subresource in (None, "status"):
        assert all(is_refused({key: value}, subresource) for key in others for value in ("mine", None))
        assert is_refused(None, subresource)
        assert not is_refused({"refit.dev/progress": "{}", objects.UPSTREAM + "state": "Done", "a": "b"}, subresource)

    bare_fleet.api.delete("Node", "one")
    again = objects.node("one", {objects.WORKER: None})
    again["metadata"]["annotations"] = {"refit.dev/slot": "{}"}
    with pytest.raises(ApiError, match="refit.dev/slot"):
        node.create(again)
