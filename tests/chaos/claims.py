# SPDX-License-Identifier: Apache-2.0
"""Compares a host with what its Node says it runs, and in the end with what it was."""
import base64
import json
import re

from lab.host import snapshot

from . import packages
from .writers import MARK

# What apt, dpkg and the tools for accounts keep for themselves. A user's home stays.
BOOKKEEPING = re.compile(r"/var/(cache|log|lib/(apt|dpkg))(/|$)|/home(/|$)|/etc/\.pwd\.lock$|/etc/\w+-$|.*\.dpkg-\w+$")


def is_settled(node):
    return node.state == "Done" and node.currentConfig == node.desiredConfig and not node.slot


def is_agents_word(worker, node):
    """Not if the Node is as a restore left it, or if a card may have been swapped since the agent wrote."""
    return node.progress != worker.restored_progress and node.json("progress").get("bootID") in (None, worker.boot_id())


def _text(source):
    return base64.b64decode(source.split(",")[1]).decode()


def _holds(api, host, node, entry):
    content = host.read(entry["path"])
    source = entry.get("contents", {}).get("source", "")
    if not source:
        return all(_text(each["source"]) in content for each in entry["append"])
    # Someone else's change is drift, which the agent reports a moment later.
    if MARK.search(content or ""):
        return True
    if source.startswith("refit-absent:"):
        return content is None
    if source.startswith("refit-packages:"):
        installed = packages.installed(host)
        return all(each["name"] in installed and each.get("version") in (None, installed[each["name"]])
                   for each in json.loads(source.partition(":")[2]).get("packages", []))
    if source.startswith("refit-secret:"):
        values = api.get("Secret", node.currentConfig, "refit-targets")
        return not values or content == base64.b64decode(values["data"][source.split("/")[2]]).decode()
    if source.startswith("refit-template:"):
        return content == re.sub(r"\$\{(.*?)\}", lambda match: node.json("currentValues")[match[1]], _text(source))
    return content == _text(source)


def false_claims(api, worker, node):
    """What the host lacks of all that its Node, which is settled, says it has."""
    config = api.get("MachineConfig", node.currentConfig) or {}
    files = config.get("spec", {}).get("config", {}).get("storage", {}).get("files", [])
    lacks = [each["path"] for each in files if not _holds(api, worker.host, node, each)]
    claimed = node.json("currentDPUs")
    lacks += [card["serial"] for card in worker.host.cards
              if card["serial"] in claimed and claimed[card["serial"]].get("version") != card["os"]]
    # If the Node has changed, the host may have been read in its next update.
    return lacks if lacks and api.get("Node", node.name)["metadata"]["resourceVersion"] == \
        node.item["metadata"]["resourceVersion"] else []


def leftovers(worker, pristine):
    """The paths that are not as they were, but for those that someone else has written, and their directories."""
    now = snapshot(worker.root)
    theirs = [path for path, (*_, content, _) in now.items() if isinstance(content, bytes) and
              MARK.search(content.decode(errors="replace"))]
    for path in sorted({*now, *pristine}):
        if now.get(path) != pristine.get(path) and not BOOKKEEPING.match(path) and \
                not any(f"{each}/".startswith(f"{path}/") for each in theirs):
            yield worker.name, path, pristine.get(path), now.get(path)
