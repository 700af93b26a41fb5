# SPDX-License-Identifier: Apache-2.0
"""Kubeconfigs as managed services and people write them."""
import base64
import json
import os
import socket
import subprocess

import pytest

from lab.objects import machine_config, pool
from lab.pki import Authority
from lab.relay import Relay
from lab.support import BUILD, Process, run, wait_for


def status(*options, **environment):
    return subprocess.run([BUILD / "refitctl", "status", *options], capture_output=True, text=True,
                          env={**os.environ, **environment})


def plugin(plane, directory, answer):
    """It fails while the file "broken" exists, after printing its secret."""
    (directory / "answer").write_text(json.dumps({"kind": "ExecCredential", "status": answer}))
    script = 'cat "$PLACE/answer"; echo "$KUBERNETES_EXEC_INFO" | grep -q interactive && ! test -e "$PLACE/broken" ' \
        '|| { : >"$PLACE/answer.seen"; exit 1; }'
    return plane.write_kubeconfig("plugin", {"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script],
        "env": [{"name": "PLACE", "value": str(directory)}]}})


def test_a_plugins_token_is_used_and_never_shown(control_plane, tmp_path):
    option = f"--kubeconfig={plugin(control_plane, tmp_path, {'token': control_plane.coordinator_token})}"
    assert status(option).returncode == 0
    (tmp_path / "broken").touch()
    error = status(option).stderr
    assert "the credential plugin failed" in error and control_plane.coordinator_token[-20:] not in error


def test_a_plugin_that_fails_for_a_while_in_mid_update_loses_nothing(fleet, tmp_path):
    host = fleet.add_host("host-1", "--reboot-command=true")
    host.agent.stop()
    certificate, key = (path.read_text() for path in fleet.plane.node_identity("host-1"))
    answer = {"clientCertificateData": certificate, "clientKeyData": key}
    kubeconfig = plugin(fleet.plane, tmp_path, answer)
    host.start_agent(kubeconfig, "--reboot-command=true")
    target = fleet.render(pool(), machine_config(files={"/etc/motd": "new"}))
    fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Rebooting")

    host.agent.stop()
    (tmp_path / "answer").write_text("")
    host.reboot()
    host.agent.start()
    wait_for(lambda: "the credential plugin failed" in host.agent.output(), "the complaint")
    plugin(fleet.plane, tmp_path, answer)
    fleet.await_target(target)
    assert (host.read("/etc/motd"), host.reboots()) == ("new", 1)


def test_a_daemons_loop_goes_on_while_its_plugin_hangs(control_plane, tmp_path):
    os.mkfifo(tmp_path / "answer")
    kubeconfig = control_plane.write_kubeconfig("hanging", {"exec": {"command": "cat", "args": [f"{tmp_path}/answer"]}})
    daemon = Process([BUILD / "refit-coordinator", f"--kubeconfig={kubeconfig}"], tmp_path / "log")
    with open(tmp_path / "answer", "wb", buffering=0) as answer:
        daemon.child.terminate()
        assert daemon.child.wait() == 0
        # A daemon that waited for its plugin would have killed it first, and this would fail.
        assert answer.write(b"{}") == 2


def test_a_process_that_starts_beside_a_plugin_can_inherit_none_of_its_pipes(control_plane, tmp_path):
    """The plugin would not be heard until that process had ended."""
    kubeconfig = plugin(control_plane, tmp_path, {"token": control_plane.coordinator_token})
    run("strace", "-ff", "-e", "trace=pipe,pipe2", "-o", tmp_path / "trace", "env", "LSAN_OPTIONS=detect_leaks=0",
        BUILD / "refitctl", "status", f"--kubeconfig={kubeconfig}")
    traces = sorted(tmp_path.glob("trace.*"), key=lambda path: int(path.suffix[1:]))
    first = next(line for path in traces for line in path.read_text().splitlines() if line.startswith("pipe"))
    assert "O_CLOEXEC" in first


def test_a_plugin_that_an_offline_root_names_does_not_run(control_plane, host, tmp_path):
    (tmp_path / "broken").touch()
    host.write("/etc/kubernetes/kubelet.conf", plugin(control_plane, tmp_path, {}).read_text())
    assert "names a plugin" in host.ctl("doctor", status=1).stdout and not (tmp_path / "answer.seen").exists()


def test_a_list_of_files_is_merged_and_a_context_can_be_chosen(control_plane, tmp_path):
    (tmp_path / "first").write_text(json.dumps({
        "current-context": "mine", "contexts": [{"name": "mine", "context": {"cluster": "lab", "user": "me"}}],
        "users": [{"name": "me", "user": {"token": "wrong"}}]}))
    files = f"{tmp_path}/absent:{tmp_path}/first::{control_plane.kubeconfig}"
    assert "BadCredentials" in status(KUBECONFIG=files).stderr
    assert status("--context=lab", KUBECONFIG=files).returncode == 0
    assert 'no context named "other"' in status("--context=other", KUBECONFIG=files).stderr


def test_an_ipv6_address_with_tls_server_name(control_plane):
    relay = Relay(control_plane.address, control_plane.port, socket.AF_INET6)
    user = {"token": control_plane.coordinator_token}
    try:
        unnamed = control_plane.write_kubeconfig("a", user, server=relay.url)
        assert "certificate" in status(f"--kubeconfig={unnamed}").stderr
        named = control_plane.write_kubeconfig("b", user, server=relay.url,
                                               **{"tls-server-name": control_plane.address})
        assert status(f"--kubeconfig={named}").returncode == 0
    finally:
        relay.stop()


@pytest.mark.parametrize("where", ["file", "environment"])
def test_a_proxy_is_asked_for_a_tunnel(control_plane, files, where):
    cluster = {"proxy-url": files.url("")} if where == "file" else {}
    path = control_plane.write_kubeconfig("proxied", {"token": control_plane.coordinator_token}, **cluster)
    environment = {} if cluster else {"HTTPS_PROXY": files.url("")}
    assert "501" in status(f"--kubeconfig={path}", **environment).stderr
    assert cluster or status(f"--kubeconfig={path}", NO_PROXY=control_plane.address, **environment).returncode == 0


def test_a_new_authority_and_a_new_token_are_taken_up_without_a_restart(bare_fleet, host, tmp_path):
    plane, token = bare_fleet.plane, tmp_path / "token"
    token.write_text("expired")
    earlier = {"certificate-authority-data": "", "certificate-authority": str(Authority(tmp_path, "old").certificate)}
    host.start_agent(plane.write_kubeconfig("changing", {"tokenFile": str(token)}, **earlier))
    wait_for(lambda: "certificate" in host.agent.output(), "the first complaint")
    plane.write_kubeconfig("changing", {"tokenFile": str(token)})
    wait_for(lambda: "BadCredentials" in host.agent.output(), "the second complaint")
    token.write_text(plane.coordinator_token)
    wait_for(lambda: "waiting for Node host to register" in host.agent.output(), "an answer")


def test_a_plugin_is_told_of_the_cluster_and_its_complaint_reaches_the_agents_log(control_plane, host, tmp_path):
    script = f'cd {tmp_path}; echo "$KUBERNETES_EXEC_INFO" >new; mv new told; echo "please log in" >&2; exit 1'
    authority = control_plane.authority.certificate
    host.start_agent(control_plane.write_kubeconfig(
        "told", {"exec": {"command": "sh", "args": ["-c", script], "provideClusterInfo": True}},
        extensions=[{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}],
        **{"certificate-authority-data": None, "certificate-authority": str(authority)}))
    wait_for(lambda: "please log in" in host.agent.output(), "the complaint")
    host.agent.stop()
    told = json.loads((tmp_path / "told").read_text())["spec"]["cluster"]
    assert (told["config"], base64.b64decode(told["certificate-authority-data"])) == \
        ({"audience": "a"}, authority.read_bytes())
