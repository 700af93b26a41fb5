# SPDX-License-Identifier: Apache-2.0
"""Files, directories and links, through refitctl on an offline root."""
import gzip
import hashlib
import json
import os
import re
import struct

import pytest

from lab.file_server import FileServer
from lab.host import snapshot
from lab.objects import data_url, file, machine_config, manifest, policy, quiet_policy, rule
from lab.pki import Authority
from lab.support import run

EMPTY = machine_config()


def mode(path):
    return path.lstat().st_mode & 0o7777


def refused(host, *arguments):
    """The message of an apply that must fail and leave the host as it was."""
    before = snapshot(host.root)
    message = host.apply(*arguments, status=1).stderr
    assert snapshot(host.root) == before
    return message


def sha256(content):
    return {"hash": "sha256-" + hashlib.sha256(content).hexdigest()}


def test_contents_modes_and_owners(host):
    host.apply(machine_config(files=[
        {"path": "/etc/a/b/plain", "contents": {"source": "data:,a%20b+c%00"}},
        {"path": "/etc/packed", "mode": 0o600, "user": {"name": "daemon"}, "group": {"id": 4},
         "contents": {"source": data_url(gzip.compress(b"one") + gzip.compress(b"two")), "compression": "gzip",
                      "verification": sha256(b"onetwo")}},
        {"path": "/etc/empty"}]))
    assert host.read("/etc/a/b/plain") == "a b+c\0"
    assert (mode(host.path("/etc/a")), mode(host.path("/etc/a/b/plain"))) == (0o755, 0o644)
    packed = host.path("/etc/packed")
    assert (packed.read_text(), mode(packed), packed.stat().st_uid, packed.stat().st_gid) == ("onetwo", 0o600, 1, 4)
    assert host.read("/etc/empty") == ""


def test_modes_do_not_depend_on_the_umask(host):
    host.apply(machine_config(files={"/opt/new/file": "x"}), umask=0o077)
    assert [mode(host.path(path)) for path in ("/opt/new", "/opt/new/file")] == [0o755, 0o644]


def test_special_mode_bits_are_applied_exactly_and_are_no_drift(host):
    config = machine_config(files=[file("/usr/bin/tool", "x", mode=0o6755, user={"id": 1})],
                            directories=[{"path": "/srv/drop", "mode": 0o1777}])
    host.apply(config)
    assert (mode(host.path("/usr/bin/tool")), mode(host.path("/srv/drop"))) == (0o6755, 0o1777)
    assert host.plan(config)["changes"] == []


@pytest.mark.parametrize("decimal", [644, 600, 755, 1777, 4755])
def test_a_decimal_mode_that_was_meant_as_octal_is_refused(host, decimal):
    assert f"write 0{decimal} in YAML" in refused(host, machine_config(files=[file("/etc/x", "", mode=decimal)]))


def test_an_overwritten_file_comes_back_whole_when_it_leaves_the_config(host):
    original = host.path("/etc/motd")
    os.chown(original, 1, 4)
    os.setxattr(original, "user.note", b"kept")
    os.setxattr(original, "security.capability", struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0))
    run("setfacl", "-m", "u:7:r", original)
    os.utime(original, (1000, 2000))
    before = snapshot(host.root)

    host.apply(machine_config(files={"/etc/motd": "first"}))
    assert os.getxattr(original, "user.note") == b"kept"
    assert "user:7:r--" in run("getfacl", "-n", original)
    assert "security.capability" not in os.listxattr(original)
    host.apply(machine_config(files={"/etc/motd": "second", "/etc/new/deep/file": "x"}))
    host.apply(EMPTY)
    assert snapshot(host.root) == before
    assert original.stat().st_mtime == 2000
    assert not list(host.path("/var/lib/refit/originals").iterdir())


def test_a_file_that_already_had_the_content_is_not_deleted_later(host):
    assert "No changes" in host.apply(machine_config(files={"/etc/motd": "stock\n"})).stdout
    host.apply(EMPTY)
    assert host.read("/etc/motd") == "stock\n"


def test_new_entries_inherit_the_default_acl(host):
    run("setfacl", "-d", "-m", "u:7:rx", host.path("/etc"))
    host.apply(machine_config(files={"/etc/new/file": "x"}))
    assert "default:user:7:r-x" in run("getfacl", "-n", host.path("/etc/new"))
    assert "user:7:r-x" in run("getfacl", "-n", host.path("/etc/new/file"))
    assert mode(host.path("/etc/new/file")) == 0o644


def test_selinux_labels_follow_the_policy_and_survive_a_restore(host):
    host.write("/etc/selinux/config", "SELINUX=enforcing\nSELINUXTYPE=lab\n")
    host.write("/etc/selinux/lab/contexts/files/file_contexts",
               "/.*\tsystem_u:object_r:default_t:s0\n/etc/app(/.*)?\tsystem_u:object_r:app_conf_t:s0\n")
    os.setxattr(host.path("/etc/motd"), "security.selinux", b"system_u:object_r:own_t:s0\0")
    host.apply(machine_config(files={"/etc/app/conf": "x", "/etc/motd": "y"}))
    labels = [os.getxattr(host.path(path), "security.selinux") for path in ("/etc/app", "/etc/app/conf", "/etc/motd")]
    assert labels == [b"system_u:object_r:app_conf_t:s0\0"] * 2 + [b"system_u:object_r:own_t:s0\0"]
    host.apply(EMPTY)
    assert os.getxattr(host.path("/etc/motd"), "security.selinux") == b"system_u:object_r:own_t:s0\0"


def test_append_builds_on_the_original_and_never_twice(host):
    host.path("/etc/motd").chmod(0o640)
    for text in ("one\n", "one\n", "two\n"):
        host.apply(machine_config(files=[{"path": "/etc/motd", "append": [{"source": data_url(text)}]}]))
        assert (host.read("/etc/motd"), mode(host.path("/etc/motd"))) == ("stock\n" + text, 0o640)


def test_links(host):
    def config(text):
        return machine_config(files={"/etc/data": text}, links=[
            {"path": "/etc/soft", "target": "data"}, {"path": "/etc/a-hard", "target": "/etc/data", "hard": True}])
    for text in ("one", "two"):
        host.apply(config(text))
        assert os.readlink(host.path("/etc/soft")) == "data"
        assert host.path("/etc/a-hard").samefile(host.path("/etc/data")) and host.read("/etc/a-hard") == text
        assert host.plan(config(text))["changes"] == []


def test_a_path_can_change_kind_between_configs(host):
    before = snapshot(host.root)
    for config, path in [(machine_config(files={"/etc/a": "file"}), "/etc/a"),
                         (machine_config(files={"/etc/a/b/c": "file"}), "/etc/a/b/c"),
                         (machine_config(links=[{"path": "/etc/a", "target": "motd"}]), "/etc/a"),
                         (machine_config(files={"/etc/a/b": "file"}), "/etc/a/b")]:
        host.apply(config)
        assert host.read(path) in ("file", "stock\n")
    host.apply(EMPTY)
    assert snapshot(host.root) == before


def test_a_directory_that_others_have_used_stays(host):
    host.apply(machine_config(files={"/srv/app/conf": "x"}))
    host.write("/srv/app/data", "precious")
    host.apply(EMPTY)
    assert os.listdir(host.path("/srv/app")) == ["data"]


@pytest.mark.parametrize("config, message", [
    (machine_config(files={"/etc/ok": "", "/etc/motd/b": ""}), "PathConflict: the config wants /etc/motd/b, but "
                                                               "/etc/motd is a regular file"),
    (machine_config(files={"/var": ""}), "PathConflict"),
    (machine_config(directories=[{"path": "/etc/motd"}]), "set overwrite: true"),
    (machine_config(files=[file("/etc/motd", "x", overwrite=False)]), "set overwrite: true"),
    (machine_config(files={"/var/lib/refit/journal.json": ""}), "own state directory"),
    (machine_config(files={"/proc/sys/x": ""}), "does not outlast a reboot"),
    (machine_config(files=[file("/etc/x", "", user={"name": "nobody-here"})]), "UnknownOwner"),
    (machine_config(links=[{"path": "/etc/x", "target": "/etc/none", "hard": True}]), "not a regular file"),
    (machine_config(files=[{"path": "/etc/x", "contents": {"source": "data:,x", "compression": "gzip"}}]), "gzip"),
    (machine_config(files=[{"path": "/etc/x", "contents": {"source": "data:,x", "verification": sha256(b"y")}}]),
     "DigestMismatch"),
    (machine_config(files=[{"path": "/etc/x", "contents": {"source": "https://a/b"}}]), "without verification.hash"),
    (machine_config(files=[{"path": "/etc/x", "contents": {"source": "s3://a/b"}}]), "s3"),
    (manifest("MachineConfig", "x",
              {"config": {"ignition": {"version": "3.4.0"}, "storage": {"luks": [{"name": "x"}]}}}),
     "Unsupported: the config asks for config.storage.luks"),
    (machine_config(kernelArguments=["a=1"]), "Unsupported: kernelArguments"),
    (machine_config(extensions=["usbguard"], kernelType="realtime"), "Unsupported: extensions and kernelType"),
    (machine_config(osImageURL="example.com/os:1"), "Unsupported: osImageURL"),
    (machine_config(fips=True), "Unsupported: fips"),
    ({**EMPTY, "config": {}}, "beside spec"),
    (policy(), "hold no MachineConfig"),
])
def test_what_cannot_be_applied_is_refused_by_name_before_any_write(host, config, message):
    assert message in re.sub(r"rendered-local-\w+: ", "", refused(host, config))


def test_an_immutable_file_is_found_before_any_write(host):
    run("chattr", "+i", host.path("/etc/motd"))
    try:
        assert "immutable" in refused(host, machine_config(files={"/etc/a": "", "/etc/motd": "x"}))
    finally:
        run("chattr", "-i", host.path("/etc/motd"))


def test_another_encoding_or_spelling_of_the_same_bytes_is_no_change(host):
    host.write("/usr/lib/keep", "")
    host.path("/lib").symlink_to("usr/lib")
    host.apply(machine_config(files={"/lib/x": "same"}))
    packed = {"source": data_url(gzip.compress(b"same")), "compression": "gzip"}
    plan = host.plan(machine_config(files=[{"path": "/usr/lib/x", "mode": 0o644, "contents": packed}]))
    assert (plan["changes"], plan["action"]) == ([], "none")


def test_the_live_host_is_the_authority(host):
    config = machine_config(files={"/etc/motd": "wanted"})
    host.apply(config)
    host.write("/etc/motd", "wantee")
    host.apply(config)
    assert host.read("/etc/motd") == "wanted"


def test_files_on_another_mount(host):
    host.path("/data/sub").mkdir(parents=True)
    run("mount", "-t", "tmpfs", "tmpfs", host.path("/data"))
    host.write("/data/sub/old", "old")
    before = snapshot(host.root)
    host.apply(machine_config(files={"/data/sub/old": "new", "/data/other/new": "new", "/etc/x": ""}))
    assert sorted(os.listdir(host.path("/data"))) == ["other", "sub"] and host.read("/data/sub/old") == "new"
    host.apply(EMPTY)
    assert snapshot(host.root) == before


def test_no_link_leads_out_of_the_root(host, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "victim").write_text("safe")
    host.path("/etc/absolute").symlink_to(outside)
    host.path("/etc/relative").symlink_to(os.path.relpath(outside, host.path("/etc")))
    host.path("/etc/leaf").symlink_to(outside / "victim")
    host.apply(machine_config(files={"/etc/absolute/victim": "a", "/etc/relative/victim": "b", "/etc/leaf": "c"}))
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"victim": "safe"}
    assert (host.read(f"{outside}/victim"), host.read("/outside/victim"), host.read("/etc/leaf")) == ("a", "b", "c")
    assert "must have no" in refused(host, machine_config(files={"/etc/../../x": ""}))


def test_a_user_cannot_redirect_a_root_write(host):
    home = host.path("/home/user")
    home.mkdir(parents=True)
    os.chown(home, 1000, 1000)
    (home / "config").symlink_to("/etc")
    assert "UnsafePath" in refused(host, machine_config(files={"/home/user/config/shadow": "mine"}))

    (home / "config").unlink()
    host.apply(machine_config(files={"/home/user/config/shadow": "mine"}))
    (home / "config").rename(home / "moved")
    (home / "config").symlink_to("/etc")
    host.apply(EMPTY)
    assert host.read("/etc/shadow").startswith("root:")


def test_remote_sources_are_verified_and_then_need_no_server(host, files):
    url = files.publish("big", gzip.compress(b"remote"))
    contents = {"source": url + "?token=secret", "compression": "gzip",
                "httpHeaders": [{"name": "X-Key", "value": "k"}],
                "verification": {"hash": "sha512-" + hashlib.sha512(b"remote").hexdigest()}}
    config = machine_config(files=[{"path": "/etc/remote", "contents": contents}])
    host.apply(config)
    assert host.read("/etc/remote") == "remote" and files.requests[0][2]["X-Key"] == "k"

    (files.directory / "big").unlink()
    host.path("/etc/remote").unlink()
    host.apply(config)
    assert host.read("/etc/remote") == "remote"

    contents["verification"] = sha256(b"other")
    message = refused(host, config)
    assert "HTTP 404" in message and "secret" not in message
    files.publish("big", gzip.compress(b"remote"))
    assert "DigestMismatch" in refused(host, config)


def test_https_needs_a_trusted_authority(host, tmp_path):
    authority = Authority(tmp_path / "pki")
    server = FileServer(tmp_path / "served", identity=authority.issue("files"))
    config = machine_config(files=[{"path": "/etc/x", "contents": {"source": server.publish("x", b"1"),
                                                                   "verification": sha256(b"1")}}])
    assert "certificate" in refused(host, config)
    assert host.plan(f"--ca-file={authority.certificate}", config)["changes"]
    config["spec"]["config"]["ignition"]["security"] = {"tls": {"certificateAuthorities": [
        {"source": data_url(authority.certificate.read_bytes())}]}}
    host.apply(config)
    assert host.read("/etc/x") == "1"
    server.stop()


def test_stored_state_is_root_only_and_pruned(host):
    for number in range(30):
        host.apply(machine_config(files=[file("/etc/secret", f"password {number}", mode=0o600)]))
    assert mode(host.path("/var/lib/refit")) == 0o700
    assert len(os.listdir(host.path("/var/lib/refit/generations"))) == 5
    assert len(json.loads(host.ctl("history", "--json").stdout)) == 20


@pytest.mark.parametrize("damage", ["{", '{"format": 3}', '{"format": 1, "current": []}', None])
def test_a_damaged_journal_is_never_guessed_at(host, damage):
    host.apply(machine_config(files={"/etc/motd": "new"}))
    journal = host.path("/var/lib/refit/journal.json")
    journal.write_text(damage) if damage else journal.unlink()
    assert "JournalDamaged" in refused(host, EMPTY)
    assert len(os.listdir(host.path("/var/lib/refit/originals"))) == 1


def test_a_failed_health_check_brings_the_old_bytes_back(host):
    host.apply(machine_config(files={"/etc/app": "one"}))
    host.write("/etc/app", "edited by hand")
    checked = quiet_policy(health={"timeout": "0", "commands": [["check", "/etc/app"]]})
    message = refused(host, '--tool=check=f() { ! grep -q bad "$REFIT_ROOT$1"; }; f', checked,
                      machine_config(files={"/etc/app": "bad", "/etc/more/x": ""}))
    assert "Unhealthy" in message and "rolled back" in message
    assert "rolled back; Unhealthy" in host.ctl("history").stdout


def test_a_check_that_failed_before_is_not_held_against_the_update(host):
    checked = quiet_policy(health={"timeout": "0", "commands": [["check"]]})
    assert "fails before" in host.apply("--tool=check=false", checked, machine_config(files={"/etc/x": ""})).stderr


def test_under_root_no_command_runs_unless_it_is_named(host, tmp_path):
    checked = policy(health={"commands": [["touch", str(tmp_path / "ran")]]},
                     disruption={"files": [rule("/etc/x", "Restart ssh.service")]})
    assert "Skipped under --root: restart ssh.service" in host.apply(checked,
                                                                     machine_config(files={"/etc/x": ""})).stderr
    assert not (tmp_path / "ran").exists()


def test_rollback_returns_to_the_previous_config_and_at_last_to_none(host):
    before = snapshot(host.root)
    host.apply(machine_config(files={"/etc/motd": "one"}))
    host.ctl("rollback")
    assert snapshot(host.root) == before
    for text in ("one", "two"):
        host.apply(machine_config(files={"/etc/motd": text}))
    host.ctl("rollback")
    assert host.read("/etc/motd") == "one"


def test_a_reboot_is_proved_by_another_boot_id(host):
    config = machine_config(files={"/etc/x": "1"})
    assert "reboot is due" in host.apply("--reboot", "--reboot-command=true", config).stdout
    assert "Rebooting" in host.ctl("why").stdout
    assert "reboot is due" in host.apply(config).stdout
    host.reboot()
    host.apply(config)
    assert host.journal()["transaction"]["phase"] == "None" and host.journal()["current"]["id"]


def test_a_reboot_command_that_fails_rolls_the_update_back(host):
    assert "CommandFailed" in refused(host, "--reboot", "--reboot-command=false", machine_config(files={"/etc/x": ""}))


def test_a_refusal_is_in_the_history_once_and_never_pushes_an_update_out(host):
    def rows():
        return [(row.get("refused", False), row.get("error", {}).get("code"))
                for row in json.loads(host.ctl("history", "--json").stdout)]
    host.apply(machine_config(files={"/etc/motd": "one"}))
    for _ in range(2):
        refused(host, machine_config(files={"/etc/passwd/below": ""}))
    host.apply(machine_config(files={"/etc/motd": "two"}))
    assert rows() == [(False, None), (True, "PathConflict"), (False, None)]
    assert "refused; PathConflict" in host.ctl("history").stdout

    for number in range(21):
        refused(host, machine_config(files={f"/etc/passwd/{number}": ""}))
    assert rows() == [(False, None)] * 2 + [(True, "PathConflict")] * 5
    host.ctl("rollback")
    assert host.read("/etc/motd") == "one"


@pytest.mark.slow
def test_a_config_large_enough_for_several_threads_is_applied_rolled_back_and_undone(host):
    def config(text):
        return machine_config(files={f"/etc/many/{number % 7}/{number}": f"{number} {text}" * 1000
                                     for number in range(600)})
    empty = snapshot(host.root)
    failing = quiet_policy(hooks={"afterApply": [{"name": "a", "command": ["fail"]}]})
    assert "HookFailed" in refused(host, "--tool=fail=false", failing, config("a"))
    spoiling = quiet_policy(hooks={"afterApply": [{"name": "a", "command": ["spoil"]}]})
    assert "NotInEffect: /etc/many/6/594 " in refused(host, '--tool=spoil=echo >"$REFIT_ROOT/etc/many/6/594"', spoiling,
                                                      config("a"))
    host.apply(config("a"))
    first = snapshot(host.root)
    assert all(host.read(f"/etc/many/{number % 7}/{number}") == f"{number} a" * 1000 for number in range(600))
    host.apply(config("b"))
    host.ctl("rollback")
    assert snapshot(host.root) == first
    host.apply(EMPTY)
    assert snapshot(host.root) == empty


def test_a_new_directory_that_someone_makes_during_the_update_gets_its_files_and_keeps_theirs(host):
    other = '--tool=other=mkdir "$REFIT_ROOT/etc/app" && echo theirs >"$REFIT_ROOT/etc/app/own"'
    hook = quiet_policy(hooks={"beforeApply": [{"name": "a", "command": ["other"]}]})
    host.apply(other, hook, machine_config(files={"/etc/app/a": "a", "/etc/app/more/b": "b"}))
    assert [host.read(f"/etc/app/{name}") for name in ("a", "more/b", "own")] == ["a", "b", "theirs\n"]
