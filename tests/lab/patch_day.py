# SPDX-License-Identifier: Apache-2.0
"""A Debian host that is a month behind: its kernel, a DKMS module, a service and some tools all have a next version."""
import functools
import gzip
import hashlib
import shlex
import shutil

from . import system
from .debs import VIRTUAL_MACHINE_MODULES
from .host import BOOT_LOADER, Host, rebooting
from .machine import Machine
from .support import BUILD, TOOLS, run

PATIENCE = 2400
MODULE_SOURCE = """#include <linux/module.h>
#include <generated/utsrelease.h>
{check}
MODULE_LICENSE("Proprietary");
MODULE_VERSION("{version}");
static int __init start(void) {{ return 0; }}
module_init(start);
"""
DKMS_CONF = """PACKAGE_NAME=gpu
PACKAGE_VERSION={version}
BUILT_MODULE_NAME[0]=gpu
DEST_MODULE_LOCATION[0]=/updates
AUTOINSTALL=yes
CLEAN="rm -f *.o *.ko"
MAKE[0]="make -C $kernel_source_dir M=$dkms_tree/gpu/{version}/build && echo {version} $kernelver >>/var/log/compiled"
"""
SERVICE_UNIT = "[Service]\nExecStart=/usr/bin/shop\n\n[Install]\nWantedBy=multi-user.target\n"
PANIC_SCRIPT = """#!/bin/sh
[ "$1" != prereqs ] || exit 0
# A simulated boot looks for init=/bin/false.
read -r release </proc/sys/kernel/osrelease
[ "$release" != {release} ] || echo c >/proc/sysrq-trigger
"""


def release_in(root):
    return next(root.glob("boot/vmlinuz-*")).name.removeprefix("vmlinuz-")


def old_kernel():
    return release_in(TOOLS / "patch-day")


def new_kernel():
    return release_in(TOOLS / "next-kernel")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755 if text.startswith("#!") else 0o644)


class Packages:
    """Builds debs below DIRECTORY. Each method returns their paths."""

    def __init__(self, directory):
        self.directory = directory

    def build(self, name, version, files=(), fields="", copies=(), **scripts):
        top = self.directory / f"{name}_{version}_all"
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: test\n"
        members = {f"DEBIAN/{script}": f"#!/bin/sh -e\n{text}\n" for script, text in scripts.items()}
        for path, text in {"DEBIAN/control": control + fields, **dict(files), **members}.items():
            write(top / path, text)
        for path in copies:
            copy = top / path.relative_to(TOOLS / "next-kernel")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy, follow_symlinks=False)
        run("dpkg-deb", "-Zzstd", "-z1", "--build", top, f"{top}.deb")
        shutil.rmtree(top)
        return [top.with_name(f"{top.name}.deb")]

    @functools.cache
    def kernel(self, panics=False, needs=""):
        """Debian's next one, with few modules and with scripts that run the host's hooks. The host has the bulk of its
        headers already, since an emulated machine takes minutes to unpack them."""
        source, release = TOOLS / "next-kernel", new_kernel()
        version = f"2.{int(panics)}.{len(needs)}"
        patterns = ["modules.builtin*", "modules.order", *(f"{name}.ko*" for name in VIRTUAL_MACHINE_MODULES)]
        copies = [*source.glob("boot/*"), *(path for each in patterns for path in (source / "lib").rglob(each))]
        hooks = f"DEB_MAINT_PARAMS=$1 run-parts --exit-on-error -a {release} -a /boot/vmlinuz-{release} /etc/kernel"
        panic = {"usr/share/initramfs-tools/scripts/init-top/panic": PANIC_SCRIPT.format(release=release)}
        return self.build(
            f"linux-image-{release}", version, panic if panics else {}, f"Depends: kmod{needs}\n", copies,
            postinst=f"depmod {release}; {hooks}/postinst.d", prerm=f"{hooks}/prerm.d",
            postrm=f'{hooks}/postrm.d; [ "$1" != purge ] || rm -rf /lib/modules/{release}'
        ) + self.build(
            f"linux-headers-{release}", version, {f"usr/src/linux-headers-{release}/README": "lab\n"},
            copies=[source / f"lib/modules/{release}/build"],
            postinst=f"run-parts --exit-on-error --arg={release} /etc/kernel/header_postinst.d"
        ) + self.build("linux-image-lab", version, fields=f"Depends: linux-image-{release}\n")

    @functools.cache
    def module(self, version, rejects=None):
        """A driver, packed as Debian packs one. It does not compile for the kernel REJECTS."""
        check = f'_Static_assert(__builtin_strcmp(UTS_RELEASE, "{rejects}"), "unknown kernel");'
        files = {"dkms.conf": DKMS_CONF.format(version=version), "Makefile": "obj-m := gpu.o\n",
                 "gpu.c": MODULE_SOURCE.format(version=version, check=check)}
        return self.build(
            "gpu-dkms", f"{version}-{int(bool(rejects))}",
            {f"usr/src/gpu-{version}/{name}": text for name, text in files.items()}, "Depends: dkms\n",
            postinst=f'[ "$1" != configure ] || /usr/lib/dkms/common.postinst gpu {version} /usr/share/gpu "" "$2"',
            prerm=f'[ -z "$(dkms status -m gpu -v {version})" ] || dkms remove -m gpu -v {version} --all')

    @functools.cache
    def service(self, version, works=True):
        program = "#!/bin/sh\nexec sleep infinity\n" if works else "#!/bin/sh\nexit 1\n"
        return self.build("shop", version, {"usr/bin/shop": program, "lib/systemd/system/shop.service": SERVICE_UNIT},
                          postinst="deb-systemd-helper enable shop.service\n"
                                   "[ ! -d /run/systemd/system ] || deb-systemd-invoke restart shop.service || true")

    @functools.cache
    def tools(self, version, count):
        return [path for number in range(count) for path in self.build(
            f"tool-{number}", version,
            {f"usr/share/tool-{number}/{part}": f"{version}\n" * 2048 for part in range(10)})]

    def installed_at_first(self, tools, rejects=None):
        return self.module("1", rejects) + self.service("1") + self.tools("1", tools) + self.build(
            "linux-image-lab", "1", fields=f"Depends: linux-image-{old_kernel()}\n")


def next_month(tools, service="2", module="2-0"):
    """The spec of a HostConfig that upgrades all of them."""
    versions = {"gpu-dkms": module, "shop": service, **{f"tool-{number}": "2" for number in range(tools)}}
    return {"kernel": {"package": f"linux-image-{new_kernel()}"},
            "packages": [{"name": name, "version": version} for name, version in versions.items()]}


def publish(server, *packages):
    """The repository then has these and no others."""
    close_repository(server)
    index = ""
    for path in packages:
        content = path.read_bytes()
        server.publish(path.name, content)
        index += run("dpkg-deb", "--field", path) + \
            f"Filename: {path.name}\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n\n"
    server.publish("Packages.gz", gzip.compress(index.encode()))


def close_repository(server):
    for path in list(server.directory.iterdir()):
        path.unlink()


def enter(root):
    """A shell command that runs the words after it in ROOT."""
    return shlex.join(["unshare", "--mount", "sh", "-c", 'mount -t proc proc "$0/proc" && exec chroot "$0" "$@"',
                       str(root)])


def set_up(root, server, packages):
    """Installs PACKAGES here and not under emulation, and makes the initramfs small."""
    shutil.copytree(TOOLS / "next-kernel/usr/src", root / "usr/src", symlinks=True, dirs_exist_ok=True)
    shutil.rmtree(root / "etc/apt/sources.list.d")
    for path in root.glob("etc/apt/apt.conf.d/*mmdebstrap"):
        path.unlink()
    write(root / "etc/apt/sources.list", f"deb [trusted=yes] {server.url('')} ./\n")
    write(root / "etc/initramfs-tools/conf.d/lab", "MODULES=list\nBUSYBOX=n\nCOMPRESSLEVEL=1\nRESUME=none\n")
    write(root / "etc/initramfs-tools/modules", "virtio_pci\nvirtio_blk\n")
    write(root / "etc/modules-load.d/gpu.conf", "gpu\n")
    # So that a kexec shows on the console.
    write(root / "etc/sysctl.d/lab.conf", "kernel.printk=6\n")
    for path in packages:
        shutil.copy(path, root / "tmp")
    run("sh", "-c", f"{enter(root)} sh -c 'dpkg --install /tmp/*.deb && rm /tmp/*.deb && update-initramfs -u'")


class PatchDayMachine(Machine):
    base = "patch-day"

    def __init__(self, fleet, packages, name="machine"):
        self.files, self.packages = fleet.files, packages
        super().__init__(fleet, name)
        fleet.await_node(name, lambda node: node.state == "Done", PATIENCE)

    def prepare(self, root):
        set_up(root, self.files, self.packages)


class PatchDayHost(Host):
    """An offline root with the real apt, DKMS, initramfs-tools and update-grub. Its disk and boots are simulated."""
    TOOLS = ("apt-get", "apt-config", "apt-mark", "dpkg", "dpkg-query", "dkms", "mkinitramfs", "lsinitramfs",
             "update-grub")
    PROBE = """#!/bin/sh
case "$*" in
*=device*) echo /dev/vda ;; *=fs_uuid*) echo 1234 ;; *=fs*) echo ext2 ;; *=compat*) echo hd0 ;;
esac
"""

    def __init__(self, directory, server, packages):
        root = system.mount_root("patch-day", directory)
        accounts = {name: (root / "etc" / name).read_text() for name in ("passwd", "group", "shadow", "gshadow")}
        super().__init__(directory, root=root)
        for name, text in accounts.items():
            (root / "etc" / name).write_text(text)
        self.write("/proc/sys/kernel/osrelease", old_kernel())
        (root / "run/kernel").mkdir()
        write(root / "usr/bin/uname", '#!/bin/sh\ncase "$1" in -r) cat /run/kernel/osrelease ;; -m) echo x86_64 ;; '
                                      "*) echo Linux ;; esac\n")
        run("mount", "--bind", root / "proc/sys/kernel", root / "run/kernel")
        write(root / "usr/sbin/grub-probe", self.PROBE)
        write(root / "usr/bin/grub-mkrelpath", '#!/bin/sh\necho "$1"\n')
        write(root / "usr/bin/systemd-detect-virt", "#!/bin/sh\nexit 1\n")
        write(root / "etc/default/grub", "GRUB_TERMINAL=console\n")
        write(root / "etc/initramfs-tools/conf.d/for-simulated-boots", "COMPRESS=gzip\n")
        (root / "boot/grub").mkdir(exist_ok=True)
        set_up(root, server, packages)
        self.shell("update-grub")
        self.options = [f"--tool={tool}={enter(root)} {tool}" for tool in self.TOOLS]

    def shell(self, script):
        return run("sh", "-c", f'{enter(self.root)} sh -c "$0"', script).strip()

    def update(self, *arguments, **options):
        return self.apply(*self.options, *rebooting(self), *arguments, **options)

    def boot(self):
        run("sh", "-c", BOOT_LOADER, env={"REFIT_ROOT": str(self.root)})

    def resume(self):
        """As the unit does that runs at each boot."""
        run(BUILD / "refit-agent", f"--root={self.root}", "--resume", *self.options)

    def running(self):
        return self.read("/proc/sys/kernel/osrelease")

    def stop(self):
        super().stop()
        if self.root.is_mount():
            run("umount", "--recursive", "--lazy", self.root)
