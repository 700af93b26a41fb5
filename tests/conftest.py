# SPDX-License-Identifier: Apache-2.0
import os

import pytest

from lab import support
from lab.bluefield.image import write_bfb
from lab.control_plane import ControlPlane
from lab.file_server import FileServer
from lab.fleet import Fleet
from lab.host import Host
from lab.network import ADDRESS, make_bridge
from lab.objects import flavor


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a sampled test, every case but the first is slow."""
    seen = set()
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("slow"):
            if item.function in seen:
                item.add_marker("slow")
            seen.add(item.function)


@pytest.fixture(scope="session", autouse=True)
def private_machine():
    support.isolate()
    make_bridge()
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("KUBE"):
            del os.environ[name]


@pytest.fixture(autouse=True)
def no_sanitizer_report(tmp_path_factory, monkeypatch):
    """A daemon's or a worker's report would otherwise go unseen."""
    directory = tmp_path_factory.mktemp("sanitizers")
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        monkeypatch.setenv(name, f"log_path={directory}/report")
    monkeypatch.setenv("G_DEBUG", "fatal-criticals")
    monkeypatch.setenv("G_SLICE", "always-malloc")
    yield
    reports = [text for report in directory.iterdir() if "SUMMARY" in (text := report.read_text())
               or "runtime error" in text]
    assert not reports, reports[0]


@pytest.fixture
def make_host(tmp_path):
    hosts = []

    def make(**traits):
        hosts.append(Host(tmp_path / f"host{len(hosts)}", **traits))
        return hosts[-1]
    yield make
    for each in hosts:
        each.stop()


@pytest.fixture
def host(make_host):
    return make_host()


@pytest.fixture
def files(tmp_path):
    server = FileServer(tmp_path / "served")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def control_plane(private_machine, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), ADDRESS, durable=False) as plane:
        yield plane


@pytest.fixture
def bare_fleet(control_plane, tmp_path, no_sanitizer_report):
    """A cluster with no coordinator yet."""
    control_plane.clear()
    with Fleet(control_plane, tmp_path) as fleet:
        yield fleet
        daemons = fleet.coordinators + [each.agent for each in fleet.hosts.values() if each.agent]
    for daemon in daemons:
        assert daemon.child.returncode in (0, -9), daemon.output()


@pytest.fixture
def foreign_fleet(bare_fleet):
    """A cluster in which the test stands for another controller, which names targets and grants nothing."""
    bare_fleet.plane.let_nodes_read_all_configs()
    return bare_fleet


@pytest.fixture
def fleet(bare_fleet):
    bare_fleet.start_coordinator()
    return bare_fleet


@pytest.fixture
def install(tmp_path):
    """Runs refitctl dpu install with a new image, and gives all that it printed."""
    def run_install(host, *options, status=0, spec=None, image=None, **contents):
        image = image or write_bfb(tmp_path / "image.bfb", **contents)
        options += (f"--flavor={host.save(flavor(**spec))}",) if spec else ()
        result = host.ctl("dpu", "install", image, *options, status=status)
        return result.stdout + result.stderr
    return run_install
