# SPDX-License-Identifier: Apache-2.0
"""Finds a Secret's value wherever and however it shows."""
import base64
import binascii
import contextlib
import json
import os
import re
import urllib.parse
import zlib

from .world import TOKEN

STEM = "open sesame/7f3a+"
STORE = "/var/lib/refit"
COMPRESSED = re.compile(rb"\x1f\x8b\x08")
COMPRESSED_BASE64 = re.compile(rb"H4sI[A-Za-z0-9+/]+")


def secret_value(pool, number):
    return f"{STEM}{pool}={number}\n"


def _forms(text):
    """Base64 has one for each place at which the text can start. Its ends depend on what is beside it."""
    return [text.encode(), *(base64.b64encode(bytes(shift) + text.encode())[4:-4] for shift in range(3))]


def _inflate(data):
    with contextlib.suppress(zlib.error):
        return zlib.decompressobj(wbits=31).decompress(data)
    return b""


def _decode(text):
    with contextlib.suppress(binascii.Error):
        return base64.b64decode(text + b"==")
    return b""


def shows(data, pool=""):
    """Whether DATA has a value of that pool's Secret, or of any."""
    unquoted = urllib.parse.unquote_to_bytes(data).replace(b"\\/", b"/").replace(b"\\/", b"/")
    packed = [data[match.start():] for match in COMPRESSED.finditer(data)]
    packed += map(_decode, COMPRESSED_BASE64.findall(unquoted))
    return any(form in unquoted for form in _forms(STEM + pool)) or any(shows(_inflate(each), pool) for each in packed)


def in_files(top, skip=(), pool=""):
    for parent, directories, names in os.walk(top):
        directories[:] = [name for name in directories if f"{parent}/{name}" not in skip]
        for path in (f"{parent}/{name}" for name in names if f"{parent}/{name}" not in skip):
            with contextlib.suppress(OSError), open(path, "rb") as opened:
                if shows(opened.read(), pool):
                    yield path


def _is_private(path):
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mode & 0o077 == 0 and path.stat().st_uid == 0
    return True


def on_host(host, pool=None):
    """Outside the file and the store, or in those if others can read them. With POOL, that pool's value anywhere."""
    skip = [str(host.path(path)) for path in ("/dev", "/proc", "/sys")]
    private = [] if pool else [path for path in map(host.path, (TOKEN, STORE)) if _is_private(path)]
    for path in in_files(host.root, skip + list(map(str, private)), pool or ""):
        # The file can have been replaced since the look at its mode.
        if pool or path != str(host.path(TOKEN)) or not _is_private(host.path(TOKEN)):
            yield path


def in_requests(audit_log):
    """Of all that Refit has sent to the API server, only a Secret's data may have a value."""
    with audit_log.open("rb") as log:
        for line in filter(shows, log):
            event = json.loads(line[line.rindex(b'{"kind":"Event","apiVersion":"audit'):])
            if event["objectRef"]["resource"] == "secrets":
                event["requestObject"].pop("data", None)
            if shows(json.dumps(event).encode()):
                yield event["user"]["username"], event["verb"], event["requestURI"]
