# SPDX-License-Identifier: Apache-2.0
"""Input that is allowed to arrive, and is as bad as it can be."""
import gzip
import hashlib
import json
import re
import socket

import pytest

from lab import objects
from lab.api import Api, path_of
from lab.capped import capped
from lab.cards import await_cards, image
from lab.file_server import FileServer
from lab.host import snapshot
from lab.instant_agents import InstantAgents
from lab.objects import UPSTREAM, bfb, dpu_set, flavor, machine_config, motd, policy, pool, quiet_policy
from lab.pki import Authority
from lab.relay import ScriptedServer
from lab.support import free_port, wait_for

CONTENT = b"content"
ESCAPES = "\x1b[2J\r\n\x9bforged: line"


def remote(url, **contents):
    verification = {"hash": "sha256-" + hashlib.sha256(CONTENT).hexdigest()}
    return machine_config(files=[{"path": "/etc/far",
                                  "contents": {"source": url, "verification": verification, **contents}}])


def redirect(location):
    return lambda handler: handler.answer(302, headers={"Location": location})


def stall(handler):
    handler.answer(200, headers={"Content-Length": 7})
    handler.rfile.read()


def endless_headers(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n")
    while True:
        handler.wfile.write(b"Padding: " + b"x" * 1000 + b"\r\n")


@pytest.mark.parametrize("script, message", [
    (stall, "DownloadFailed: .*too slow"),
    (endless_headers, "DownloadFailed: .*too large"),
    (lambda handler: handler.answer(200, CONTENT[:3], {"Content-Length": 7}), "DownloadFailed: .*4 bytes"),
    (lambda handler: handler.answer(200, CONTENT, {"Content-Length": 3}), "DigestMismatch"),
    (lambda handler: handler.answer(200, CONTENT, {"Content-Length": 1 << 40}), "LimitExceeded: .*1024 MiB"),
    (lambda handler: handler.answer(200, gzip.compress(bytes(1 << 24)), {"Content-Encoding": "gzip"}),
     "DigestMismatch"),
    (redirect("file:///etc/hostname"), "DownloadFailed: .*file"),
    (redirect("gopher://127.0.0.1/"), "DownloadFailed: .*gopher"),
    (redirect("/far"), "DownloadFailed: .*redirects"),
])
def test_a_server_that_misbehaves_is_named_and_changes_nothing(host, files, script, message):
    files.scripts["far"], before = script, snapshot(host.root)
    status, output = capped(host, "apply", remote(files.url("far?signature=hunter2").replace("//", "//me:hunter2@")))
    assert status == 1 and re.search(message, output) and "hunter2" not in output, output
    assert snapshot(host.root) == before and not list(host.path("/var/lib/refit/downloads").iterdir())


def test_a_remote_gzip_bomb_is_refused(host, files):
    url = files.publish("bomb", gzip.compress(bytes(1 << 24)) * 600)
    status, output = capped(host, "apply", remote(url, compression="gzip"))
    assert status == 1 and "LimitExceeded" in output and "inflates" in output


def test_no_credential_follows_a_redirect(host, files, control_plane, tmp_path):
    other = FileServer(tmp_path / "other")
    files.scripts["far"] = redirect(other.publish("near", CONTENT))
    assert "HTTP 302" in host.apply(remote(files.url("far"), httpHeaders=[{"name": "X-Key", "value": "hunter2"}]),
                                    status=1).stderr

    server = ScriptedServer(control_plane.authority.issue("moved"), [(307, {"Location": other.url("near")}, [])] * 20)
    kubeconfig = control_plane.write_kubeconfig("moved", {"token": "hunter2"}, server=server.origin)
    assert "HTTP 307" in host.ctl("status", f"--kubeconfig={kubeconfig}", status=1).stderr

    authority = Authority(tmp_path / "pki")
    secure = FileServer(tmp_path / "secure", identity=authority.issue("files"))
    secure.scripts["far"] = files.scripts["far"]
    assert "DownloadFailed" in host.apply(f"--ca-file={authority.certificate}", remote(secure.url("far")),
                                          status=1).stderr
    assert not other.requests

    host.apply(remote(files.url("far?signature=hunter2").replace("//", "//me:hunter2@")))
    (_, path, headers, _), = wait_for(lambda: other.requests)
    assert files.requests[-1][2]["Authorization"] and not headers["Authorization"]
    assert "hunter2" not in f"{path}{headers}"
    for each in other, server, secure:
        each.stop()


def test_a_proxys_password_reaches_no_log(host, files):
    output = host.apply(remote(files.url("far")), status=1, env={"http_proxy": "odd://me:hunter2@127.0.0.1"}).stderr
    assert "DownloadFailed" in output and "hunter2" not in output


@pytest.mark.parametrize("password", ["first@hunter2", "first@127.0.0.1:1/hunter2", "first%40hunter2"])
def test_a_password_with_an_at_sign_reaches_no_message(host, password):
    result = host.apply(remote(f"http://me:{password}@127.0.0.1:1/far"), status=1)
    assert "hunter2" not in result.stdout + result.stderr


def test_a_command_that_never_stops_printing_does_not_fill_the_memory(host):
    held = '--tool=chatter=yes | head -c 1000000000; sleep 0.2; stat -Lc %b /proc/$$/fd/1 >"$REFIT_ROOT/blocks"'
    host.apply(held, quiet_policy(hooks={"afterApply": [{"name": "a", "command": ["chatter"]}]}), motd("new"))
    assert int(host.read("/blocks")) * 512 < 20 << 20


def test_an_image_server_that_stalls_or_answers_with_another_range_holds_up_nothing_else(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    fleet.files.scripts["stalled.bfb"] = stall
    fleet.api.apply(bfb(fleet.files.url("stalled.bfb"), "stalled"))
    fleet.roll(pool(), motd("new"))

    fleet.api.apply(image(fleet), flavor())
    fleet.await_condition("BFB", "image", "Ready")
    content = (fleet.files.directory / "image-4.9.0.bfb").read_bytes()
    fleet.files.scripts["image-4.9.0.bfb"] = lambda handler: \
        handler.answer(206, content, {"Content-Range": f"bytes 0-{len(content) - 1}/*"}) if handler.headers["Range"] \
        else handler.answer(200, content[:999], {"Content-Length": len(content)})
    fleet.api.apply(dpu_set())
    fleet.await_node(host.name, lambda node: "another range" in node.reason)
    fleet.files.scripts.clear()
    await_cards(fleet)
    assert fleet.drains(host.name) == 2


def as_node(fleet, name):
    fleet.api.create(objects.node(name))
    return Api(fleet.plane.address, fleet.plane.port, fleet.plane.authority.certificate,
               fleet.plane.node_identity(name))


@pytest.mark.parametrize("value", ["x" * 9000, "[" * 9000, '{"serial": 9223372036854775807, "dpus": [null, 1]}', "null",
                                   ESCAPES], ids=["long", "deep", "odd", "null", "escapes"])
def test_a_node_that_fills_every_annotation_with_garbage_stops_no_other(fleet, value):
    InstantAgents(fleet, ["a", "b"])
    own = ("inventory desiredDPUs currentDPUs installedDPUs progress slot lastSlot cordoned effect blockedBy next "
           "dpuLabels hooks metadata retiring retry release").split()
    theirs = "currentConfig desiredConfig state reason desiredDrain lastAppliedDrain".split()
    # Before Kubernetes 1.30 the node itself can write all of these.
    fleet.api.create(objects.node("odd"))
    fleet.api.patch("Node", "odd", {"metadata": {"annotations": {
        **{f"refit.dev/{key}": value for key in own}, **{UPSTREAM + key: value for key in theirs}}}})
    fleet.await_target(fleet.render(pool(maxUnavailable=2), motd("new")), ["a", "b"])

    fleet.await_quiet()
    assert sum(view.name == "odd" for view in fleet.history) < 12
    for output in fleet.ctl("status"), fleet.ctl("why", "odd"), fleet.ctl("why", "worker"), \
            fleet.coordinators[0].output():
        assert not {"\x1b", "\x9b", "\r"} & set(output) and "\nforged" not in output


def test_an_object_that_is_nested_too_deep_hides_no_other(fleet):
    InstantAgents(fleet, ["a"])
    fields = {}
    for _ in range(400):
        fields = {"f:a": fields}
    stored = as_node(fleet, "odd").patch("Node", "odd", {"metadata": {"managedFields": [
        {"manager": "odd", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields}]}})
    assert json.dumps(stored).count("f:a") >= 400
    fleet.await_target(fleet.render(pool(), motd("one")), ["a"])
    fleet.fail_over()
    fleet.await_target(fleet.render(motd("two")), ["a"])
    assert "odd" in fleet.ctl("status", "--all")


def test_a_node_that_makes_up_cards_gets_a_bounded_number_of_objects(fleet):
    node = as_node(fleet, "odd")
    for batch in range(8):
        cards = [{"serial": f"MT{batch}X{number}", "updatable": True} for number in range(40)]
        node.patch("Node", "odd", {"metadata": {"annotations": {"refit.dev/inventory": json.dumps({"dpus": cards})}}})
        wait_for(lambda: len(fleet.api.list("DPUDevice")) >= min(128, 32 * (batch + 1)), "the devices")
        fleet.await_quiet()
    assert len(fleet.api.list("DPUDevice")) == 128


@pytest.mark.slow
def test_a_node_that_keeps_asking_for_its_hooks_gets_a_bounded_number_of_jobs(fleet):
    job = {"template": {"spec": {"containers": [{"name": "main", "image": "none"}]}}, "suspend": True}
    fleet.api.apply(policy(hooks={"beforeRelease": [{"name": "burn-in", "job": job}]}))
    fleet.await_condition("RolloutPolicy", "default", "Valid")
    InstantAgents(fleet, ["odd"])
    for number in range(300):
        since = f"2100-01-01T00:00:00.{number:06}Z"
        fleet.annotate("odd", blockedBy=None, hooks=json.dumps(
            {"runs": {"beforeRelease/burn-in": {"state": "Running", "since": since}}}))
        fleet.await_node("odd", lambda node: since in node.hooks and node.blockedBy)
    assert "too many" in fleet.nodes["odd"].blockedBy
    assert len(fleet.api.request("GET", path_of("Job"))["items"]) < 270


def test_an_answer_that_is_no_list_is_not_taken_for_an_empty_cluster(control_plane, host):
    server = ScriptedServer(control_plane.authority.issue("odd"), [(200, {}, [{"status": "ok"}])] * 20)
    kubeconfig = control_plane.write_kubeconfig("odd", {"token": "t"}, server=server.origin)
    assert "the answer is not a list" in host.ctl("status", f"--kubeconfig={kubeconfig}", status=1).stderr
    server.stop()


def test_control_characters_in_a_file_name_stay_text(fleet):
    host = fleet.add_host("host-1")
    config = machine_config(files={f"/etc/{ESCAPES}": ESCAPES})
    outputs = [host.ctl("plan", config).stdout]
    fleet.roll(pool(), config)
    host.path(f"/etc/{ESCAPES}").unlink()
    outputs += [fleet.await_node(host.name, lambda node: node.reason).reason, fleet.ctl("why", "worker"),
                fleet.await_condition("MachineConfigPool", "worker", "Degraded")["message"],
                host.agent.log.read_bytes().decode()]
    for output in outputs:
        assert r"/etc/\x1b[2J\x0d\x0a\x9bforged" in output and not {"\x1b", "\x9b", "\r"} & set(output)


def test_one_peer_cannot_take_every_connection_from_the_probes(bare_fleet):
    address = "127.0.0.1", free_port()
    coordinator = bare_fleet.start_coordinator(f"--listen={address[0]}:{address[1]}")
    wait_for(lambda: "Following" in coordinator.output(), "the coordinator")
    idle = [socket.create_connection(address, source_address=("127.0.0.2", 0)) for _ in range(600)]
    with socket.create_connection(address, timeout=10) as probe:
        probe.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b" 200 " in probe.recv(100)
    for each in idle:
        each.close()


@pytest.mark.parametrize("name", ["journal.json", "generations/*/record.json", "generations/*/target.json"])
def test_one_wrong_bit_anywhere_in_the_state_is_noticed(host, name):
    host.apply(motd("new"))
    path, = host.path("/var/lib/refit").glob(name)
    sound, before = path.read_bytes(), snapshot(host.root)
    # A rollback reads the present record, and the earlier target.
    if "target" in name:
        host.apply(motd("newer"))
        before = snapshot(host.root)
    for at in range(0, len(sound), len(sound) // 40):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1:])
        status, output = capped(host, "rollback")
        assert status == 1 and "JournalDamaged" in output and path.name in output, (at, output)
    assert snapshot(host.root) == before
    path.write_bytes(sound)
    host.ctl("rollback")
    assert host.read("/etc/motd") == ("new" if "target" in name else "stock\n")


@pytest.mark.slow
def test_a_config_that_is_larger_on_disk_than_any_one_manifest_can_be_undone(host):
    for number in range(3):
        (host.directory / f"{number}.json").write_text(json.dumps(
            machine_config(f"part-{number}", {f"/etc/large{number}": bytes(18 << 20)})))
    host.apply(*host.directory.glob("?.json"))
    host.apply(motd("new"))
    host.ctl("rollback")
    assert host.path("/etc/large2").stat().st_size == 18 << 20


def test_a_long_run_of_one_character_takes_no_quadratic_time(host, tmp_path):
    (tmp_path / "long.yaml").write_text("kind: 1" + "_" * (8 << 20))
    assert "has no kind" in capped(host, "validate", tmp_path / "long.yaml")[1]
    assert capped(host, "plan", machine_config(files={"/etc/tabs": "\t" * ((1 << 20) - 1)}))[0] == 0
