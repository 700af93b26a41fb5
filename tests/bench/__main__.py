"""Runs the benchmarks, on a control plane of their own whose etcd writes to disk."""
import argparse
import tempfile
from pathlib import Path

from lab import support
from lab.control_plane import ControlPlane
from lab.fleet import Fleet
from lab.network import ADDRESS, make_bridge

from . import cards, cluster, host

BENCHMARKS = {each.__name__: each for each in [
    host.agent, host.files, cluster.rollout, cluster.drain, cluster.budget, cards.parallel, cards.image, cluster.scale]}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}")

    support.isolate()
    make_bridge()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top, ControlPlane(Path(top), ADDRESS) as plane:
        for name in names:
            plane.clear()
            with Fleet(plane, Path(top, name)) as fleet:
                for work, figure, beside in BENCHMARKS[name](fleet):
                    print(f"{work:<58}{figure:>16}  {beside}", flush=True)


main()
