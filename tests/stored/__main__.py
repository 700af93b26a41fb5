# SPDX-License-Identifier: Apache-2.0
"""Records what the built release stores, into tests/stored/VERSION: sudo PYTHONPATH=tests python3 -m stored"""
import os
import shutil
import sys
from pathlib import Path

from lab.control_plane import ControlPlane
from lab.fleet import Fleet
from lab.network import ADDRESS, make_bridge
from lab.support import BUILD, TOP, isolate, run

from . import record_cards, record_fleet, record_host, record_packages, record_rollout

# A journal holds the commands that stand for tools. With the lab in /run, those name no path of this machine.
SOURCE, LAB = Path("/run/source"), Path("/run/lab")


def start_again_from_run():
    isolate()
    make_bridge()
    SOURCE.mkdir()
    run("mount", "--bind", TOP, SOURCE)
    os.execve(sys.executable, [sys.executable, "-B", "-m", "stored"],
              {"PATH": os.environ["PATH"], "PYTHONPATH": str(SOURCE / "tests"), "REFIT_BUILD": str(BUILD)})


def record_all(output):
    for record in record_host.entries, record_packages.before_the_reboot, record_packages.cut_short:
        record(LAB / record.__name__, output)
    with ControlPlane(Path("/run"), ADDRESS, durable=False) as plane:
        for record in record_rollout.rollout, record_cards.rshim, record_cards.redfish, record_fleet.busy_fleet:
            plane.clear()
            with Fleet(plane, LAB / record.__name__) as fleet:
                record(fleet, output)


def main():
    release = TOP / "tests/stored" / run(BUILD / "refitctl", "--version").split()[-1]
    if (release / "commit").exists():
        sys.exit(f"{release.name} has been released, so its recordings stay as they are.")
    (LAB / "output").mkdir(parents=True)
    record_all(LAB / "output")
    shutil.copytree(LAB / "output", release, copy_function=shutil.copyfile, dirs_exist_ok=True)
    print(f"Recorded tests/stored/{release.name}.")


if __name__ == "__main__":
    main() if TOP == SOURCE else start_again_from_run()
