"""What containers and virtual machines share: a stock root with Refit installed and a stand-in for the kubelet."""
import shutil

from .support import BUILD, TOOLS, run

KUBELET_UNIT = """[Service]
ExecStart=/bin/sleep infinity
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
"""


def mount_root(base, directory):
    """A private, writable view of one of the roots that scripts/setup has built."""
    for name in ("upper", "work", "root"):
        (directory / name).mkdir(parents=True)
    run("mount", "-t", "overlay", "overlay", "-o",
        f"lowerdir={TOOLS / base},upperdir={directory}/upper,workdir={directory}/work", directory / "root")
    return directory / "root"


def install(root, name, kubeconfig, extra_units=None):
    """The agent gets no option: it must find its name and the kubelet's kubeconfig by itself."""
    units = root / "usr/lib/systemd/system"
    for program in ("refit-agent", "refitctl"):
        shutil.copy(BUILD / program, root / "usr/local/bin")
    for unit in (BUILD / "systemd").glob("*.service"):
        shutil.copy(unit, units)
    own_units = {"kubelet.service": KUBELET_UNIT, **(extra_units or {})}
    for unit, text in own_units.items():
        (units / unit).write_text(text)
    run("chroot", root, "systemctl", "enable", *own_units, *["refit-agent.service"] * bool(kubeconfig),
        "refit-recover.service", "refit-resume.service")

    (root / "etc/hostname").write_text(name + "\n")
    (root / "etc/machine-id").write_text(run("systemd-id128", "new"))
    (root / "etc/kubernetes").mkdir()
    if kubeconfig:
        shutil.copy(kubeconfig, root / "etc/kubernetes/kubelet.conf")
