#!/usr/bin/env python3
# SPDX-License-Identifier: Apache-2.0
"""Checks that every file names its licence, that imports point one way and in no circle, and that no failure can be
ignored by accident."""
import graphlib
import os
import re
import sys
from pathlib import Path

# Each list orders the parts of one folder, lowest first. A part may import only from its own group and lower ones,
# and parts in one group may not import each other. "." stands for the files directly in the folder.
LAYERS = {
    "": ["common", "hw", "agent coordinator", "ctl", "tests"],
    "common": ["util", "kube", "config", "protocol"],
    "agent": ["update", "."],
    "agent/update": ["host", "store", "os boot", "files", "plan", "devices health packages validate", "kernel",
                     "steps", "."],
    "coordinator": ["model", "render", "admission", "rollout", "maintenance", "status", "."],
    "ctl": ["cli output", "cluster host", "export forecast", "commands", "."],
}
# A sub-folder of hw/ is a driver. Only these files may import from one: the table of cards, and the code of DPF's
# objects, which are made for one vendor.
MAY_IMPORT_A_DRIVER = ["hw/models.c", "coordinator/render/images.c", "coordinator/render/render.c",
                       "ctl/commands/validate.c", "tests/"]
NEVER_SHOWN = ["Brief"]
PRODUCT = " ".join(LAYERS[""]).split()


def rank(folder, part):
    return next((index for index, group in enumerate(LAYERS[folder]) if part in group.split()), None)


def check_import(source, header):
    """Gives what is wrong with SOURCE including HEADER, or None."""
    if header.parts[0] == "hw" and len(header.parts) > 2 and source.parent != header.parent and \
            not str(source).startswith(tuple(MAY_IMPORT_A_DRIVER)):
        return "use hw/driver.h, not a driver's own files"
    folder = os.path.commonpath([source.parent, header.parent])
    if folder not in LAYERS or source.parent == header.parent:
        return None
    importer, imported = ((path.parent.relative_to(folder).parts or ".")[0] for path in (source, header))
    if None in (rank(folder, importer), rank(folder, imported)):
        return f"LAYERS in {sys.argv[0]} lacks {importer} or {imported}"
    return None if rank(folder, imported) < rank(folder, importer) else f"{imported} is not below {importer}"


def import_problems():
    modules = {}
    for source in sorted(path for top in PRODUCT for path in Path(top).rglob("*.[ch]")):
        for header in map(Path, re.findall(r'^#include "(.+)"', source.read_text(), re.MULTILINE)):
            if problem := check_import(source, header):
                yield f"{source}: imports {header}: {problem}"
            if header.with_suffix("") != source.with_suffix(""):
                modules.setdefault(str(source.with_suffix("")), set()).add(str(header.with_suffix("")))
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as error:
        yield "these modules import each other in a circle: " + " -> ".join(reversed(error.args[1]))


def licence_problems():
    for top in [*PRODUCT, "scripts", "deploy", "systemd", ".ci"]:
        for path in sorted(path for path in Path(top).rglob("*") if path.is_file() and "corpus" not in path.parts):
            start = path.read_bytes()[:200]
            if (path.suffix in (".c", ".h", ".py") or start.startswith(b"#!")) and \
                    b"SPDX-License-Identifier: Apache-2.0" not in start:
                yield f"{path}: has no SPDX line"


def result_problems():
    for header in sorted(path for top in PRODUCT if top != "tests" for path in Path(top).rglob("*.h")):
        code = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
        for declaration in re.findall(r"[^;{}]*GError \*\*error\);", code):
            if not re.search(r"G_GNUC_WARN_UNUSED_RESULT|typedef|^void \w", declaration, re.MULTILINE):
                yield f"{header}: {declaration.split('(')[0].split()[-1]} can fail, and lacks G_GNUC_WARN_UNUSED_RESULT"


def reason_problems():
    manual = Path("docs/reasons.md").read_text()
    for header in map(Path, ["common/util/error.h", "common/protocol/reason.h"]):
        for name in re.findall(r'^ +X\(\w+, "(\w+)"', header.read_text(), re.MULTILINE):
            if f"`{name}`" not in manual and name not in NEVER_SHOWN:
                yield f"{header}: docs/reasons.md lacks the reason {name}"


if __name__ == "__main__":
    os.chdir(Path(__file__).resolve().parent.parent)
    sys.exit("\n".join([*licence_problems(), *import_problems(), *result_problems(), *reason_problems()]) or 0)
