# SPDX-License-Identifier: Apache-2.0
"""An entry owns what it names and no more: files, while others work on the same host."""
import json
import os
import shlex
import shutil

import pytest

from lab.host import snapshot
from lab.objects import data_url, file, machine_config, pool, quiet_policy
from lab.others import DISPLACED, append, build_package, displaced, during, install_package, useradd
from lab.support import run, wait_for

EMPTY = machine_config()


def appending(path, *texts, **fields):
    return {"path": path, "append": [{"source": data_url(text)} for text in texts], **fields}


def with_files(*files, unrelated="1", **parts):
    return machine_config(files=[*files, file("/etc/unrelated", unrelated)], **parts)


def mode(host, path):
    return host.path(path).lstat().st_mode & 0o7777


def said(host):
    return " ".join(notice for entry in json.loads(host.ctl("history", "--json").stdout)
                    for notice in entry.get("notices", []))


def test_an_entry_without_contents_owns_only_the_attributes_that_it_names(host):
    entry = {"path": "/etc/shadow", "mode": 0}
    inode = host.path("/etc/shadow").stat().st_ino
    host.apply(with_files(entry))
    assert (mode(host, "/etc/shadow"), host.path("/etc/shadow").stat().st_ino) == (0, inode)
    useradd(host, "x")
    os.chown(host.path("/etc/shadow"), 0, 4)
    assert [change["path"] for change in host.plan(with_files(entry, unrelated="2"))["changes"]] == ["/etc/unrelated"]
    host.apply(with_files(entry, unrelated="2", users=[{"name": "y"}]))
    assert mode(host, "/etc/shadow") == 0 and "\ny:" in host.read("/etc/shadow")
    host.apply(EMPTY)
    assert "\nx:" in host.read("/etc/shadow") and "\ny:" not in host.read("/etc/shadow")
    assert (mode(host, "/etc/shadow"), host.path("/etc/shadow").stat().st_gid) == (0o640, 4)
    assert not list(host.path("/var/lib/refit").glob("originals/*"))


def test_a_mode_on_a_packages_program_follows_its_upgrades(host):
    entry = {"path": "/usr/bin/tool", "mode": 0o700}
    install_package(host, "tool", "1", {"/usr/bin/tool": "1.0"})
    host.apply(with_files(entry))
    install_package(host, "tool", "2", {"/usr/bin/tool": "2.0"})
    host.apply(with_files(entry, unrelated="2"))
    assert (host.read("/usr/bin/tool"), mode(host, "/usr/bin/tool")) == ("2.0", 0o700)
    host.apply(EMPTY)
    assert (host.read("/usr/bin/tool"), mode(host, "/usr/bin/tool")) == ("2.0", 0o644)


def test_a_file_that_was_made_empty_goes_only_if_it_still_is(host):
    host.apply(with_files({"path": "/etc/a"}, {"path": "/etc/b", "mode": 0o600}))
    host.write("/etc/b", "theirs", 0o600)
    host.apply(EMPTY)
    assert (host.read("/etc/a"), host.read("/etc/b"), mode(host, "/etc/b")) == (None, "theirs", 0o600)


def test_append_owns_only_its_fragments(host):
    host.write("/etc/fstab", "root\n")
    host.apply(with_files(appending("/etc/fstab", "one\n", "two\n")))
    host.write("/etc/fstab", "first\nroot\none\nbetween\ntwo\nlast\n")
    host.apply(with_files(appending("/etc/fstab", "one\n", "two\n"), unrelated="2"))
    assert host.read("/etc/fstab") == "first\nroot\none\nbetween\ntwo\nlast\n"
    host.apply(with_files(appending("/etc/fstab", "one\n", "three\n")))
    assert host.read("/etc/fstab") == "first\nroot\none\nbetween\nlast\nthree\n"
    host.apply(EMPTY)
    assert host.read("/etc/fstab") == "first\nroot\nbetween\nlast\n"


@pytest.mark.parametrize("before, edited, after", [
    ("a\n", "a\n#ours\nb\n", "a\n#ours\nb\n"),
    ("ours\n", "ours\nours\nb\n", "ours\nb\n"),
    ("ours\n", "ours\n", "ours\n"),
    ("a", "aours\nb\n", "a\nb\n"),
    ("a", "aours\n", "a"),
    ("[a]\n", "#\n[a]\nours\n[b]\nours\n", "#\n[a]\n[b]\nours\n"),
], ids=["commented out", "the host had it too", "only the host's is left", "lines stay apart", "no line feed",
        "a later twin"])
def test_cutting_a_fragment_out_harms_no_other_line(host, before, edited, after):
    host.write("/etc/list", before)
    host.apply(with_files(appending("/etc/list", "ours\n")))
    host.write("/etc/list", edited)
    host.apply(EMPTY)
    assert host.read("/etc/list") == after


def test_a_fragment_without_a_line_feed_is_not_found_in_a_longer_line(host):
    config = with_files(appending("/etc/motd", "b", "=2"))
    host.apply(config)
    assert host.read("/etc/motd") == "stock\nb=2" and host.plan(config)["changes"] == []
    host.write("/etc/motd", "stock\nb=25")
    assert host.plan(config)["changes"]
    host.apply(EMPTY)
    assert host.read("/etc/motd") == "stock\nb=25"


@pytest.mark.sampled
@pytest.mark.parametrize("between", [with_files(unrelated="2"), with_files(file("/etc/db", "forced"))],
                         ids=["dropped", "overwritten"])
def test_a_rollback_to_a_seed_gives_the_application_its_data(host, between):
    seed = with_files(file("/etc/db", "seed", overwrite=False))
    host.apply(seed)
    host.write("/etc/db", "data")
    host.apply(between)
    host.ctl("rollback")
    assert (host.read("/etc/db"), host.read("/etc/unrelated"), host.plan(seed)["changes"]) == ("data", "1", [])
    host.apply(EMPTY)
    assert host.read("/etc/db") == "data"


@pytest.mark.parametrize("had_it", [True, False], ids=["replaced", "made"])
def test_a_hotfix_that_its_package_has_caught_up_with_stays(host, had_it):
    if had_it:
        install_package(host, "tool", "1", {"/usr/bin/tool": "1.0"})
    host.apply(with_files(file("/usr/bin/tool", "2.0")))
    install_package(host, "tool", "2", {"/usr/bin/tool": "2.0"})
    assert "A package has the same file now" in host.apply(EMPTY).stdout
    assert host.read("/usr/bin/tool") == "2.0"


def test_the_config_file_that_a_package_put_beside_refits_is_the_original(host):
    host.apply(with_files(file("/etc/app.conf", "ours")))
    command = build_package(host, "app", "1", {"/etc/app.conf": "packaged", "/DEBIAN/conffiles": "/etc/app.conf\n"})
    run(command[0], "--force-confold", *command[1:])
    host.apply(EMPTY)
    assert host.read("/etc/app.conf") == "packaged"


def test_nothing_that_a_user_set_on_a_file_passes_to_its_next_owner(host):
    for path in ("/srv/lent", "/srv/taken", "/srv/secret"):
        host.write(path, "x")
    for path in ("/srv/taken", "/srv/secret"):
        os.chown(host.path(path), 1000, 1000)
    host.path("/srv/taken").chmod(0o6755)
    run("setfacl", "-m", "u:1000:r", host.path("/srv/secret"))
    lending = with_files({"path": "/srv/lent", "user": {"id": 1000}}, {"path": "/srv/taken", "user": {"id": 0}},
                         file("/srv/secret", "secret", mode=0o640))
    host.apply(lending)
    assert mode(host, "/srv/taken") == 0o755 and "1000" not in run("getfacl", "-nc", host.path("/srv/secret"))
    host.path("/srv/lent").chmod(0o4755)
    assert host.plan(lending)["changes"] == []
    host.apply(EMPTY)
    assert (mode(host, "/srv/lent"), host.path("/srv/lent").stat().st_uid) == (0o755, 0)


def test_a_sparse_file_is_displaced_as_one(host):
    host.apply(with_files(file("/etc/app", "1")))
    os.truncate(host.path("/etc/app"), 32 << 20)
    append(host, "/etc/app", "end")
    theirs = host.read("/etc/app")
    host.apply(with_files(file("/etc/app", "2")))
    [copy] = host.path(DISPLACED + "/etc/app").iterdir()
    assert copy.read_text() == theirs and copy.stat().st_blocks < 1000


def test_a_seed_is_the_applications_once_it_is_written(host):
    def seeds(text, **more):
        return with_files(*(file(f"/var/lib/app/{name}", text, overwrite=False) for name in ("db", "gone", "idle")),
                          **more)
    host.apply(seeds("seed"))
    host.write("/var/lib/app/db", "data")
    host.path("/var/lib/app/gone").unlink()
    host.apply(seeds("seed", unrelated="2"))
    assert [host.read("/var/lib/app/" + name) for name in ("db", "gone", "idle")] == ["data", None, "seed"]
    assert "overwrite is false" in host.apply(seeds("new seed")).stdout
    assert [host.read("/var/lib/app/" + name) for name in ("db", "idle")] == ["data", "new seed"]
    host.apply(EMPTY)
    assert os.listdir(host.path("/var/lib/app")) == ["db"] and host.read("/var/lib/app/db") == "data"


@pytest.mark.parametrize("had_it", [True, False], ids=["replaced", "made"])
def test_an_entry_that_leaves_does_not_take_a_packages_upgrade_with_it(host, had_it):
    if had_it:
        install_package(host, "tool", "1", {"/usr/bin/tool": "1.0"})
    host.apply(with_files(file("/usr/bin/tool", "ours")))
    install_package(host, "tool", "2", {"/usr/bin/tool": "2.0"})
    plan = host.plan(with_files())
    assert (plan["changes"], plan["action"]) == ([], "none") and "/usr/bin/tool has left" in plan["notices"][0]
    host.apply(with_files())
    assert host.read("/usr/bin/tool") == "2.0"
    assert displaced(host, "/usr/bin/tool") == ["1.0"] * had_it
    for command in ("history", "doctor"):
        assert "/usr/bin/tool has left the config" in host.ctl(command, status=None).stdout


def test_a_packages_bytes_become_the_original_and_an_edit_does_not(host):
    install_package(host, "tool", "1", {"/usr/bin/tool": "1.0"})
    config = with_files(file("/usr/bin/tool", "ours"), file("/etc/motd", "ours"))
    host.apply(config)
    install_package(host, "tool", "2", {"/usr/bin/tool": "2.0"})
    host.write("/etc/motd", "by hand")
    assert "someone else's change is displaced" in host.ctl("plan", config).stdout
    host.apply(config)
    assert (host.read("/usr/bin/tool"), host.read("/etc/motd")) == ("ours", "ours")
    host.apply(EMPTY)
    assert (host.read("/usr/bin/tool"), host.read("/etc/motd")) == ("2.0", "stock\n")
    assert displaced(host, "/etc/motd") == ["by hand"]


def test_the_last_ten_displaced_versions_are_kept_for_root_and_the_history_names_them(host):
    config = with_files(file("/etc/app", "ours"))
    host.apply(config)
    for number in range(12):
        host.write("/etc/app", f"edit {number}")
        output = host.apply(config).stdout
    assert displaced(host, "/etc/app") == [f"edit {number}" for number in range(2, 12)]
    newest = f"{DISPLACED}/etc/app/{max(os.listdir(host.path(DISPLACED + '/etc/app')))}"
    assert newest in output and newest in host.ctl("history").stdout and mode(host, DISPLACED) == 0o700


def test_parent_directories_are_not_owned(host):
    host.apply(with_files(file("/opt/app/conf", "1"), file("/srv/kept/conf", "1")))
    host.path("/srv/kept").chmod(0o700)
    host.path("/data").mkdir()
    host.path("/opt/app").rename(host.path("/data/app"))
    host.path("/opt/app").symlink_to("../data/app")
    host.write("/data/app/theirs", "precious")
    host.apply(with_files(file("/opt/app/conf", "2"), file("/srv/kept/conf", "1")))
    assert host.path("/opt/app").is_symlink() and host.read("/data/app/conf") == "2"
    host.apply(EMPTY)
    assert os.listdir(host.path("/data/app")) == ["theirs"] and host.path("/opt/app").is_symlink()
    assert (os.listdir(host.path("/srv/kept")), mode(host, "/srv/kept")) == ([], 0o700)


def test_a_directory_entry_owns_only_the_attributes_that_it_names(host):
    host.path("/srv/data").mkdir(parents=True)
    directories = [{"path": "/srv/data", "group": {"id": 4}}]
    host.apply(with_files(directories=directories))
    host.path("/srv/data").chmod(0o710)
    host.apply(with_files(directories=directories, unrelated="2"))
    host.apply(EMPTY)
    assert (mode(host, "/srv/data"), host.path("/srv/data").stat().st_gid) == (0o710, 0)


def test_a_user_cannot_have_the_mode_of_a_linked_file_changed(host):
    host.path("/home/user").mkdir(parents=True)
    os.chown(host.path("/home/user"), 1000, 1000)
    os.link(host.path("/etc/shadow"), host.path("/home/user/notes"))
    assert "UnsafePath" in host.apply(with_files({"path": "/home/user/notes", "mode": 0o644}), status=1).stderr
    assert mode(host, "/etc/shadow") == 0o640


@pytest.mark.parametrize("entry", [file("/etc/motd", "ours"), appending("/etc/motd", "ours\n")],
                         ids=["whole", "append"])
@pytest.mark.parametrize("command", ["echo theirs >>etc/motd", "echo theirs >etc/new && mv etc/new etc/motd"],
                         ids=["in place", "by rename"])
def test_a_change_between_the_plan_and_the_switch_is_not_overwritten(host, entry, command):
    assert "Busy: another program changed /etc/motd" in host.apply(
        *during(command, point="beforeApply"), with_files(entry), status=1).stderr
    assert "theirs" in host.read("/etc/motd") and "ours" not in host.read("/etc/motd")
    assert host.read("/etc/unrelated") is None


def test_a_rollback_keeps_what_others_wrote_during_the_update(host):
    host.write("/etc/fstab", "root\n")
    host.write("/etc/private", "1\n")
    host.apply(with_files(file("/etc/whole", "old\n"), file("/etc/dropped", "old\n")))
    paths = ["whole", "made", "fstab", "private", "seed", "dropped"]
    host.apply(*during("; ".join(f"echo theirs >>etc/{name}" for name in paths), fails=True), with_files(
        file("/etc/whole", "new\n"), file("/etc/made", "new\n"), appending("/etc/fstab", "new\n"),
        {"path": "/etc/private", "mode": 0o600}, file("/etc/seed", "new\n", overwrite=False)), status=1)
    assert [host.read("/etc/" + name) for name in paths] == \
        ["old\n", None, "root\ntheirs\n", "1\ntheirs\n", "new\ntheirs\n", "theirs\n"]
    assert mode(host, "/etc/private") == 0o644
    assert displaced(host, "/etc/whole") == displaced(host, "/etc/made") == ["new\ntheirs\n"]
    assert all(f"/etc/{name}" in said(host) for name in ("whole", "made", "seed", "dropped"))


def test_a_rollback_leaves_what_a_package_brought_during_the_update(host):
    install_package(host, "tool", "1", {"/usr/bin/tool": "1.0"})
    upgrade = shlex.join(build_package(host, "tool", "2", {"/usr/bin/tool": "2.0"}))
    host.apply(*during(upgrade, fails=True), with_files(file("/usr/bin/tool", "ours")), status=1)
    assert (host.read("/usr/bin/tool"), displaced(host, "/usr/bin/tool")) == ("2.0", ["1.0"])


def test_what_a_program_writes_to_the_replaced_file_is_kept(host):
    host.apply(with_files(file("/etc/log", "1\n")))
    with host.path("/etc/log").open("a") as still_open:
        writer = f"echo late >>/proc/{os.getpid()}/fd/{still_open.fileno()}"
        host.apply(*during(writer), with_files(file("/etc/log", "2\n")))
    assert (host.read("/etc/log"), displaced(host, "/etc/log")) == ("2\n", ["1\nlate\n"])


def replace_directory_by_file(host):
    shutil.rmtree(host.path("/opt/app"))
    host.write("/opt/app", "theirs")


def replace_file_by_directory(host):
    host.path("/opt/app/conf").unlink()
    host.write("/opt/app/conf/theirs", "x")


def edit_and_make_immutable(host):
    host.write("/opt/app/conf", "theirs")
    run("chattr", "+i", host.path("/opt/app/conf"))


def mount_over(host):
    run("mount", "--bind", host.path("/etc/motd"), host.path("/opt/app/conf"))


@pytest.mark.parametrize("obstruct", [replace_directory_by_file, replace_file_by_directory, edit_and_make_immutable,
                                      mount_over])
def test_a_problem_with_an_unchanged_entry_stops_nothing_else(host, obstruct):
    entry = file("/opt/app/conf", "ours")
    host.apply(with_files(entry))
    obstruct(host)
    try:
        theirs = snapshot(host.path("/opt"))
        assert "PathConflict" in host.apply(with_files(entry), status=1).stderr
        assert "PathConflict" in host.apply(with_files(entry, unrelated="2")).stdout
        assert host.read("/etc/unrelated") == "2"
        assert "PathConflict" in host.apply(with_files(file("/opt/app/conf", "changed")), status=1).stderr
        host.apply(EMPTY)
        assert snapshot(host.path("/opt")) == theirs
    finally:
        if obstruct is edit_and_make_immutable:
            run("chattr", "-i", host.path("/opt/app/conf"))


def test_a_problem_that_the_new_config_makes_for_an_unchanged_entry_is_refused(host):
    entry = file("/etc/owned", "", user={"name": "app"})
    host.apply(with_files(entry, users=[{"name": "app"}]))
    assert "UnknownOwner" in host.apply(with_files(entry), status=1).stderr


def reached(fleet, *manifests):
    """Rolls a config out to a host that may well be Degraded for drift."""
    target = fleet.render(*manifests)
    return fleet.await_node("host-1", lambda node: node.currentConfig == target and not node.slot
                            and node.json("progress").get("phase") == "Done")


def test_drift_outlasts_an_unrelated_target_and_goes_when_its_entry_changes(fleet):
    host = fleet.add_host("host-1")
    unit = {"name": "a.service", "enabled": True, "contents": "[Install]\nWantedBy=multi-user.target\n"}
    user = {"name": "ops", "shell": "/bin/bash", "groups": ["adm"], "sshAuthorizedKeys": ["ssh-rsa KEY"]}

    def config(text, unrelated):
        return with_files(file("/etc/app", text), file("/opt/gone/conf", "x"), appending("/etc/motd", "ours\n"),
                          {"path": "/etc/os-release", "mode": 0o444}, unrelated=unrelated, units=[unit], users=[user])
    reached(fleet, pool(), quiet_policy("/etc/unrelated"), config("1", "1"))
    host.write("/etc/app", "by hand")
    shutil.rmtree(host.path("/opt"))
    host.write("/etc/motd", "stock\n")
    host.path("/etc/os-release").chmod(0o644)
    host.path("/etc/systemd/system/multi-user.target.wants/a.service").unlink()
    host.write("/home/ops/.ssh/authorized_keys", "")
    host.write("/etc/passwd", host.read("/etc/passwd").replace("/home/ops:/bin/bash", "/home/ops:/bin/zsh"))
    host.write("/etc/group", host.read("/etc/group").replace(",ops", ""))
    fleet.await_node("host-1", lambda node: "in 8 places" in node.reason)

    before = snapshot(host.root)
    reached(fleet, config("1", "2"))
    assert {**snapshot(host.root), "/etc/unrelated": None} == {**before, "/etc/unrelated": None}
    assert (host.read("/etc/unrelated"), host.reboots(), fleet.drains("host-1")) == ("2", 1, 1)
    fleet.await_node("host-1", lambda node: "in 8 places" in node.reason)

    reached(fleet, config("2", "2"))
    assert (host.read("/etc/app"), displaced(host, "/etc/app")) == ("2", ["by hand"])
    fleet.await_node("host-1", lambda node: "in 7 places" in node.reason)
    wait_for(lambda: any(event["reason"] == "ForeignChange" and DISPLACED + "/etc/app/" in event["message"]
                         for event in fleet.api.list("Event", namespace="default")), "an Event")


def test_only_the_changes_of_others_are_announced_as_foreign_and_a_refusal_reaches_the_nodes_history(fleet):
    def events(reason):
        return [event["message"] for event in fleet.api.list("Event", namespace="default") if event["reason"] == reason]
    host = fleet.add_host("host-1")
    reached(fleet, pool(), quiet_policy(), machine_config(files={"/etc/app": "1"}))
    host.write("/etc/app", "by hand")
    host.write("/home/ops/left-over", "")
    os.chown(host.path("/home/ops"), 4000, 4000)
    reached(fleet, machine_config(files={"/etc/app": "2"}, users=[{"name": "ops"}]))
    (foreign,), (other,) = (wait_for(lambda: events(reason), reason) for reason in ("ForeignChange", "UpdateNotice"))
    assert DISPLACED in foreign and "/home/ops" not in foreign and "/home/ops" in other and DISPLACED not in other

    fleet.render(machine_config(files={"/etc/passwd/below": ""}))
    fleet.await_node("host-1", lambda node: node.state == "Unreconcilable")
    assert "refused; PathConflict" in fleet.ctl("history", "host-1")


def test_what_cannot_be_checked_is_not_called_drift_and_holds_no_target_up(fleet):
    host = fleet.add_host("host-1")
    entry = file("/opt/app/conf", "ours")
    reached(fleet, pool(), quiet_policy(), with_files(entry))
    replace_directory_by_file(host)
    node = fleet.await_node("host-1", lambda node: node.state == "Degraded")
    assert node.reason.startswith("PathConflict: the config wants /opt/app/conf")
    reached(fleet, with_files(entry, unrelated="2"))
    assert host.read("/etc/unrelated") == "2"
    fleet.roll(with_files())


def test_repair_leaves_alone_what_no_entry_owns(fleet):
    host = fleet.add_host("host-1")
    fleet.roll(pool(), quiet_policy(drift="Repair"), with_files(
        appending("/etc/motd", "ours\n"), {"path": "/etc/shadow", "mode": 0}, file("/etc/seed", "1", overwrite=False)))
    append(host, "/etc/motd", "theirs\n")
    useradd(host, "x")
    host.write("/etc/seed", "data")
    host.write("/etc/unrelated", "by hand")
    wait_for(lambda: host.read("/etc/unrelated") == "1", "a repair")
    assert (host.read("/etc/motd"), host.read("/etc/seed")) == ("stock\nours\ntheirs\n", "data")
    assert "\nx:" in host.read("/etc/shadow") and displaced(host, "/etc/unrelated") == ["by hand"]
