# SPDX-License-Identifier: Apache-2.0
"""Hundreds of updates under random faults, among neighbours. CHAOS_SEED and CHAOS_UPDATES choose another run."""
import base64
import gzip
import json
import os
import pprint
import re
import urllib.parse

import pytest

from chaos import audit, leaks, packages, writers
from chaos.checker import Checker
from chaos.operator import BUDGET, POOL_BUDGETS, POOLS_WITH_SECRETS
from chaos.run import Run
from lab.control_plane import ControlPlane
from lab.fleet import Fleet
from lab.network import ADDRESS

SEED, UPDATES = int(os.environ.get("CHAOS_SEED", 1)), int(os.environ.get("CHAOS_UPDATES", 250))


def play(run):
    """Returns what the spared daemons used halfway, and in the end."""
    def updates(share):
        return run.counts["update"] >= UPDATES * share
    run.faults.spared += run.workers[:1]
    run.suffer_until(lambda: updates(1 / 3))
    run.faults.spared += run.coordinators[:1]
    run.suffer_until(lambda: updates(1 / 2))
    run.converge_on("6.0")
    halfway = run.resources_at_rest()
    run.suffer_until(lambda: updates(3 / 4))
    run.upgrade_an_agent()
    run.suffer_until(lambda: updates(1) and not run.missing() or updates(2))
    run.converge_on("6.1")
    return halfway, run.resources_at_rest()


def bad_lines(run, machine):
    """An update fails as NotInEffect if someone changes one of its files before the commit."""
    theirs = [*writers.FILES, "/etc/passwd"] if any(each.worker is machine for each in run.writers) else []
    return [(machine.name, line) for line in machine.daemon.output().splitlines()
            if re.search("ERROR|CRITICAL|Damaged|Internal", line) or
            ("NotInEffect" in line and not any(path in line for path in theirs))]


def judge_history(run, checker):
    for pool, budget in {None: BUDGET, **POOL_BUDGETS}.items():
        most = checker.most_out(pool)
        run.report("no budget is exceeded", [(pool, *most)] * (most[0] > budget))
    run.report("no host is disrupted undrained", checker.undrained())
    run.report("a maintenance has its host alone", checker.disturbed_maintenances(run.requestors.maintenances))
    run.report("no other party's mark is lifted", checker.lifted_marks())
    run.report("no disruption budget is broken", checker.broken_disruption_budgets())
    run.report("each reboot request is served", checker.unserved_reboots(run.requestors.reboots))
    run.report("no reboot request is served twice", checker.repeated_reboots())
    run.report("no Secret shows", leaks.in_requests(run.fleet.plane.audit_log))


def judge_end(run):
    for worker in run.workers:
        node = run.fleet.nodes[worker.name]
        run.report("nothing is left on a Node",
                   [node.annotations] * bool(node.cordoned or node.effect or node.taints or node.desiredReboot))
        run.report("no Secret shows", leaks.on_host(worker.host))
        for pool in set(POOLS_WITH_SECRETS) - {worker.pool}:
            run.report("no node reads another's target", leaks.on_host(worker.host, pool))
    for machine in run.workers + run.coordinators:
        run.report("no daemon fails", bad_lines(run, machine) + [machine.name] * (not machine.daemon.is_running()))
    for place in *run.workers, *run.coordinators, run.onlookers:
        run.report("no Secret shows", leaks.in_files(place.public))


def outcomes(run, checker):
    """What shows that the faults and the neighbours have met Refit. None may be zero."""
    disruptions = [what for worker in run.workers for what, _ in worker.disruptions()]
    boots = [boot.transaction for worker in run.workers for boot in worker.boots() if boot.transaction]
    return {"reboots": len(boots), "flashes": disruptions.count("flash"),
            "rollbacks with a reboot": sum("error" in each for each in boots),
            "reboots for a request": sum("requestedBy" in each["generation"] for each in boots),
            "served requests": len(checker.served_reboots()),
            "package changes": sum(len(packages.installs(worker.host)) for worker in run.workers),
            "displaced marks": sum(len(each.displaced) for each in run.writers),
            "evictions": checker.evictions(201), "refused evictions": checker.evictions(429),
            "quotes kept private": sum(worker.daemon.output().count("its output is in") for worker in run.workers)}


@pytest.mark.slow
def test_every_promise_holds_under_faults(tmp_path):
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", ADDRESS, runs_pods=True, audit_policy=audit.POLICY) as plane, \
            Fleet(plane, tmp_path) as fleet:
        run = Run(fleet, SEED)
        halfway, in_the_end = play(run)
        eras = audit.read(plane.audit_log, run.restores)
        checker = Checker(eras, run.workers)
        judge_history(run, checker)
        judge_end(run)

        seen, states = outcomes(run, checker), [state for era in eras for state in era.states]
        print(f"seed {SEED}, in {tmp_path}:", pprint.pformat({**run.counts, **seen}),
              f"MiB and descriptors: {halfway} {in_the_end}",
              f"{sum(not state.node for state in states)} of {len(states)} writes with no outcome", sep="\n")
        assert not run.breaches, pprint.pformat(dict(run.breaches), width=200)
        assert not run.missing() and all(seen.values()) and checker.most_out()[0] == BUDGET
        assert fleet.api.get("ConfigMap", "refit-ledger")["data"]["slots"] == "{}"
        for (memory, descriptors), (later_memory, later_descriptors) in zip(halfway, in_the_end):
            assert later_memory < memory + 1 and later_descriptors <= descriptors + 2


@pytest.mark.parametrize("disguise", [
    bytes, base64.b64encode, lambda text: base64.b64encode(b"x" + text), lambda text: base64.b64encode(b"xx" + text),
    lambda text: urllib.parse.quote(text).encode(), lambda text: json.dumps(text.decode()).replace("/", "\\/").encode(),
    gzip.compress, lambda text: base64.b64encode(gzip.compress(base64.b64encode(text)))])
def test_the_search_for_secrets_sees_through_an_encoding(disguise):
    assert leaks.shows(b"before " + disguise(leaks.secret_value("apt", 1).encode()) + b" after")
    assert not leaks.shows(disguise(b"open the door/7f3a+apt=1"))
