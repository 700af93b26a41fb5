# SPDX-License-Identifier: Apache-2.0
"""A host's files, as a recording holds them."""
from lab.support import run


def pack(host, archive, *paths):
    run("tar", "-czf", archive, "--numeric-owner", "--exclude=*.bin", "--exclude=./var/log", "--exclude=./var/cache",
        "-C", host.root, *(f"./{path}" for path in paths or [""]))


def unpack(host, archive):
    run("tar", "-xzf", archive, "--numeric-owner", "-C", host.root)
