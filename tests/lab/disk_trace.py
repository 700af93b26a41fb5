# SPDX-License-Identifier: Apache-2.0
"""Works out from a program's system calls what a power cut could lose at each moment.

POSIX keeps a file's bytes only once that file is synced, and a name only once its directory is. ext4 keeps more than
that, so cutting its power cannot show every missing sync.
"""
import os
import re

CHANGES = "openat,openat2,write,sendfile,copy_file_range,mkdirat,renameat,renameat2,linkat,symlinkat,unlinkat"
CALL = re.compile(r"(\w+)\((.*)\) += \d+(?:<(.*)>)?")
NAME_IN_DIRECTORY = re.compile(r'<([^>]*)>, "([^"]*)"')


def strace(log):
    """The words that go before a command."""
    return "strace", "-f", "-y", "-z", "-s0", "-o", log, "-e", f"trace={CHANGES},fsync,syncfs"


def is_below(path, top):
    return f"{path}/".startswith(f"{top}/")


def changes(log, root):
    """Each path below ROOT that was made, replaced or removed, with those that a power cut could have lost by then."""
    contents, names = set(), set()
    lines = log.read_text().replace(" <unfinished ...>\n", "").splitlines()
    for match in filter(None, map(CALL.search, lines)):
        call, arguments, opened = match.groups()
        descriptors = re.findall(r"<([^>]*)>", arguments)
        named = [os.path.normpath(os.path.join(*pair)) for pair in NAME_IN_DIRECTORY.findall(arguments)]
        if call == "syncfs":
            contents, names = set(), set()
        elif call == "fsync":
            contents.discard(descriptors[0])
            names = {name for name in names if os.path.dirname(name) != descriptors[0]}
        elif call in ("write", "sendfile", "copy_file_range"):
            contents.add(descriptors[call == "copy_file_range"])
        elif not call.startswith("openat") or "O_CREAT" in arguments:
            changed = opened or named[-1]
            if call.startswith("rename"):
                names.discard(named[0])
            if is_below(changed, root):
                yield (changed.removeprefix(str(root)),
                       {path.removeprefix(str(root)) for path in contents | names if is_below(path, root)})
            if call.startswith(("rename", "unlink")) and named[0] in contents:
                contents = contents - {named[0]} | set(named[1:])
            names = {name for name in names if not is_below(name, changed)} | {changed}
