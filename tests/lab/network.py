"""The bridge that joins containers and virtual machines to the control plane, inside support.isolate()'s namespace."""
import itertools

from .support import run

BRIDGE, ADDRESS = "lab", "10.77.0.1"
_numbers = itertools.count(10)


def make_bridge():
    run("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
    run("ip", "address", "add", f"{ADDRESS}/24", "dev", BRIDGE)
    run("ip", "link", "set", BRIDGE, "up")
    run("mount", "-t", "tmpfs", "tmpfs", "/run")


def new_port():
    """A name for an interface on the bridge, and an address for the host behind it."""
    number = next(_numbers)
    return f"port{number}", f"10.77.0.{number}"
