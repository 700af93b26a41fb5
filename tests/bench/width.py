# SPDX-License-Identifier: Apache-2.0
"""Each of the host's commands, and a render, at a usual size and at ten times that. Near 10 x is linear."""
import json
import random
import subprocess

from lab.bluefield.pci import write_function
from lab.host import Host
from lab.objects import host_config, host_secret, machine_config, node, pool, quiet_policy
from lab.support import BUILD, in_parallel, wait_for

from .figures import duration, timed

MELLANOX = 0x15b3


def configs(scale, text):
    """Each has 20 files, and every tenth a unit and a user."""
    def config(number):
        files = {f"/etc/bench/{number}/{index}": random.Random(index).randbytes(4).hex() + text for index in range(20)}
        extras = {"units": [{"name": f"u{number}.service", "enabled": True,
                             "contents": "[Install]\nWantedBy=multi-user.target\n"}],
                  "users": [{"name": f"user{number}", "sshAuthorizedKeys": [f"ssh-ed25519 {number}"]}]}
        return machine_config(f"50-{number}", files, **({} if number % 10 else extras))
    return [config(number) for number in range(50 * scale)]


def check_drift(host):
    request = json.dumps({"job": "check", "host": {"root": str(host.root)}})
    answer = subprocess.run([BUILD / "refit-agent", "--worker"], input=request, text=True, capture_output=True).stdout
    assert "paths" in answer and '"drift"' not in answer, answer


def time_host(fleet, scale):
    host = Host(fleet.directory / f"host-{scale}")
    write_function(host.root, "0000:03:00.0", MELLANOX, 0x1021)
    for number in range(100 * scale):
        virtual = write_function(host.root, f"0000:{4 + number // 256:02x}:{number // 8 % 32:02x}.{number % 8}",
                                 MELLANOX, 0x101e)
        (virtual / "physfn").symlink_to("../0000:03:00.0")
    first = host.save(*configs(scale, "a"), quiet_policy()).rename(host.directory / "first.json")
    second = host.save(*configs(scale, "b"), quiet_policy())
    times = {name: timed(host.ctl, *words, status=None if name == "doctor" else 0) for name, words in {
        "validate": ["validate", first], "plan": ["plan", first], "apply, all new": ["apply", first],
        "apply, no change": ["apply", first], "plan, all changed": ["plan", second],
        "apply, all changed": ["apply", second], "rollback": ["rollback"], "history": ["history"], "why": ["why"],
        "doctor": ["doctor"], "inventory": ["inventory"]}.items()}
    return {**times, "drift check": timed(check_drift, host)}


def filled_files(scale, text):
    """A HostConfig of templates and Secrets' keys, with those Secrets and a Node."""
    templates = [{"path": f"/etc/bench/{number % 10}/template-{number}",
                  "template": f"{text} {number} ${{node.name}} ${{node.labels[rack-{number % 20}]}}\n" * 10}
                 for number in range(100 * scale)]
    numbers = range(50 * scale)
    secrets = [{"path": f"/etc/bench/{number % 10}/secret-{number}", "secret": {"name": f"s{number}", "key": "key"}}
               for number in numbers]
    return [host_config(*templates, *secrets), quiet_policy(), node("a", {f"rack-{each}": "r" for each in range(20)}),
            *(host_secret(f"s{number}", key=f"{text} {number}" * 100) for number in numbers)]


def time_filled_files(fleet, scale):
    host = Host(fleet.directory / f"filled-{scale}")
    first = host.save(*filled_files(scale, "a")).rename(host.directory / "first.json")
    second = host.save(*filled_files(scale, "b"))
    times = {name: timed(host.ctl, *words) for name, words in {
        "validate": ["validate", first], "plan": ["plan", first], "apply, all new": ["apply", first],
        "apply, no change": ["apply", first], "plan, all changed": ["plan", second],
        "apply, all changed": ["apply", second], "capture": ["capture", "/etc/bench"]}.items()}
    return {**times, "drift check": timed(check_drift, host)}


def time_render(fleet, scale):
    coordinator, before = fleet.coordinators[0], fleet.target()
    in_parallel(fleet.api.apply, [pool(), *configs(scale, "")])
    wait_for(lambda: fleet.target() != before)
    fleet.await_quiet()
    cpu = coordinator.cpu_seconds()
    fleet.render(machine_config("99-last", {"/etc/motd": str(scale)}))
    return coordinator.cpu_seconds() - cpu


def compare(title, usual, large):
    yield title, ""
    for name in usual:
        yield f"  {name}", f"{duration(usual[name])} / {duration(large[name])}: {large[name] / usual[name]:.1f} x"


def width(fleet):
    yield from compare("100 templates and 50 Secret files / 1,000 and 500",
                       *(time_filled_files(fleet, scale) for scale in (1, 10)))
    fleet.start_coordinator(settle="1s")
    yield from compare("50 configs, 1,000 files, 100 VFs / 500, 10,000 and 1,000", *(
        {**time_host(fleet, scale), "render, CPU": time_render(fleet, scale)} for scale in (1, 10)))
