# SPDX-License-Identifier: Apache-2.0
"""Breaks each safety rule in turn, in a copy of the working tree, and fails unless the rule's test then does."""
import argparse
import os
import subprocess
import sys

from lab.support import TOOLS, TOP, run

from .mutation import MUTATIONS

COPY = TOP / "build/mutated"
BUILD = COPY / "build/release"


def copy_tree():
    """Writes only what differs, so that a second run builds little."""
    names = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=TOP).splitlines()
    for source, copy in ((TOP / name, COPY / name) for name in names):
        if source.exists() and not (copy.exists() and copy.read_bytes() == source.read_bytes()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
            copy.chmod(source.stat().st_mode)
    if not (BUILD / "Makefile").exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        (COPY / "build/tools").unlink(missing_ok=True)
        (COPY / "build/tools").symlink_to(TOOLS)
        run("autoreconf", "--install", cwd=COPY)
        run(COPY / "configure", "--quiet", "CFLAGS=-O0", cwd=BUILD)


def failure_of(test):
    """The end of the test's output, or None if it passes. A test that cannot run is an error, and no failure."""
    is_unit_test = test.startswith("tests/unit/")
    run("make", "--silent", f"-j{os.cpu_count()}", test if is_unit_test else "all", cwd=BUILD)
    command = [BUILD / test] if is_unit_test else [sys.executable, "-m", "pytest", "-qx", "--tb=line", "-m", "not slow",
                                                   test]
    result = subprocess.run(command, cwd=COPY, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            env={**os.environ, "REFIT_BUILD": str(BUILD), "PYTHONPATH": ""})
    failures = [line for line in result.stdout.splitlines() if line.startswith(("FAILED", "[  FAILED  ]"))]
    if result.returncode and not failures:
        raise RuntimeError(f"{test} did not run:\n{result.stdout}")
    return failures[0] if failures else None


def try_mutation(mutation):
    path = COPY / mutation.file
    source = path.read_text()
    try:
        path.write_text(mutation.broken(source))
        return failure_of(mutation.test)
    finally:
        path.write_text(source)


def main():
    parser = argparse.ArgumentParser(prog="scripts/mutate", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the rules whose text or file has one of these")
    words = parser.parse_args().words or [""]
    chosen = [each for each in MUTATIONS if any(word in each.rule or word in each.file for word in words)]
    if not chosen:
        parser.error("no rule matches")

    for mutation in chosen:
        mutation.broken((TOP / mutation.file).read_text())
    copy_tree()
    for test in sorted({mutation.test for mutation in chosen}):
        if failure := failure_of(test):
            sys.exit(f"{test} fails with no rule broken: {failure}")
    unnoticed = 0
    for mutation in chosen:
        failure = try_mutation(mutation)
        unnoticed += not failure
        print(f"{mutation.rule}\n    {failure or 'UNNOTICED by ' + mutation.test}", flush=True)
    print(f"{len(chosen) - unnoticed} of {len(chosen)} broken rules made their test fail.")
    sys.exit(bool(unnoticed))


main()
