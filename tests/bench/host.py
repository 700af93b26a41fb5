"""One host: the agent, and refitctl apply."""
import json
import os
import random
import time

from lab.host import Host
from lab.ignition import allow_ignition, run_ignition
from lab.objects import machine_config, quiet_policy
from lab.support import run

from .figures import against, median, timed


def agent(fleet):
    fleet.api.apply(quiet_policy())
    host = fleet.add_host("host-1", cards=[{}, {}])
    idle = host.agent.resident_mib()
    contents = {f"/etc/bench/{number}": random.Random(number).randbytes(500) for number in range(200)}
    times, counts, patches = [], [], []
    for number in range(21):
        name = f"config-{number}"
        fleet.api.create(machine_config(name, files={**contents, "/etc/bench/7": name}))
        patches.append(timed(fleet.annotate, "host-1", probe=name))
        time.sleep(0.3)
        mark = fleet.plane.audit_mark()
        fleet.annotate("host-1", desiredConfig=name)
        done = fleet.await_node("host-1", lambda node: node.currentConfig == name and node.state == "Done")
        times.append(done.seen - next(view.seen for view in fleet.history if view.desiredConfig == name))
        time.sleep(0.3)
        counts.append(sum(each["objectRef"]["resource"] != "events"
                          for each in fleet.plane.requests_since(mark, "system:node")))
    yield "agent RSS, idle / after 21 updates", f"{idle:.1f} / {host.agent.resident_mib():.1f} MiB", ""
    yield "desiredConfig to Done, 1 changed file among 200", median(times[1:]), \
        against(times[1:], "one Node patch", patches)
    yield "API requests per such update, Events aside", f"{min(counts[1:])} to {max(counts[1:])}", ""


def files(fleet):
    config = machine_config(version="3.3.0", files={
        f"/etc/bench/{number % 10}/{number}": random.Random(number).randbytes(4096) for number in range(1000)})
    ours, theirs = [], []
    for number in range(7):
        host, other = (Host(fleet.directory / f"{side}-{number}") for side in ("ours", "theirs"))
        allow_ignition(other)
        manifests = host.save(config, quiet_policy())
        (other.directory / "config.ign").write_text(json.dumps(config["spec"]["config"]))
        os.sync()
        ours.append(timed(host.apply, manifests))
        os.sync()
        theirs.append(timed(lambda: (run_ignition(other, other.directory / "config.ign"),
                                     run("sync", "-f", other.root))))
    yield "1,000 new files of 4 KiB, durable", median(ours), against(ours, "Ignition and a syncfs", theirs)
