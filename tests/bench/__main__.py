# SPDX-License-Identifier: Apache-2.0
"""Runs the benchmarks, each on a control plane of its own whose etcd writes to disk."""
import argparse
import tempfile
from pathlib import Path

from lab import support
from lab.control_plane import ControlPlane
from lab.fleet import Fleet
from lab.network import ADDRESS, make_bridge

from . import agents, cards, cluster, features, growth, host, packages, patch_day, preview, schedule, status, width

BENCHMARKS = {each.__name__: each for each in [
    agents.agent, host.files, cluster.rollout, cluster.drain, cluster.budget, cluster.scale, agents.rest, agents.crowd,
    cards.downtime, cards.parallel, cards.image, width.width, growth.growth, patch_day.patchday,
    status.status, preview.preview, schedule.schedule, features.features, packages.packages]}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}")

    support.isolate()
    make_bridge()
    for name in names:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as top, ControlPlane(Path(top), ADDRESS) as plane, \
                Fleet(plane, Path(top, name)) as fleet:
            for work, figure, *beside in BENCHMARKS[name](fleet):
                print(f"{name:<9}{work:<64}{figure}", *(f"\n{'':<13}{line}" for line in beside), flush=True)


main()
