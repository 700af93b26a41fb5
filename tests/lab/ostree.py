# SPDX-License-Identifier: Apache-2.0
"""An offline root that runs from real ostree deployments: ostree stages them, merges /etc and orders the boot entries.

rpm-ostree, bootc and skopeo are stand-ins, whose images and packages are directories. A boot mounts the first
deployment's /etc and /usr in the root. As a program: python3 -m lab.ostree TOOL ARGUMENT...
"""
import ctypes
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

AUTH_FILES = ["run/ostree/auth.json", "etc/ostree/auth.json", "usr/lib/ostree/auth.json"]
ENVIRONMENT = {"PATH": "/run/bin:/usr/sbin:/usr/bin", "OSTREE_SYSROOT_DEBUG": "mutable-deployments"}
# ostree stages only on the system that it has booted, so it runs in the deployment, with this machine's programs.
ENTER = """mount --bind $1 $1; mount --bind $0/sysroot $1/sysroot; mount --bind $0/sysroot/boot $1/boot
mount --bind -o ro /usr $1/usr; mount --bind $0/run $1/run; mount -t proc proc $1/proc; mount --rbind /dev $1/dev
exec chroot "$@\""""


def call(*command):
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True,
                          env=ENVIRONMENT).stdout.strip()


def write_tree(top, files):
    """A content of "-> TARGET" is a link."""
    for path, content in files.items():
        place = top / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(content[3:]) if content.startswith("-> ") else place.write_text(content)


class System:
    def __init__(self, root):
        self.root, self.top = Path(root), Path(root).parent / "ostree"
        self.sysroot = self.top / "sysroot"

    def publish(self, image, files=()):
        """An image has the /etc that the root had at first, and FILES. Returns its reference by digest."""
        digest = hashlib.sha256(repr((image, files)).encode()).hexdigest()
        pinned = f"{image.rpartition(':')[0]}@sha256:{digest}"
        tree, tag = self.top / "registry" / pinned, self.top / "registry" / image
        shutil.copytree(self.top / "etc", tree / "usr/etc", symlinks=True)
        for name in ("sysroot", "proc", "dev", "run", "var", "boot", "tmp"):
            (tree / name).mkdir()
        write_tree(tree, {**{name: f"-> usr/{name}" for name in ("bin", "sbin", "lib", "lib64")},
                          "ostree": "-> sysroot/ostree", "usr/lib/modules/1/vmlinuz": "",
                          **{re.sub("^/etc/", "/usr/etc/", path): text for path, text in dict(files).items()}})
        tag.unlink(missing_ok=True)
        tag.symlink_to(tree)
        return pinned

    def publish_package(self, name, files):
        write_tree(self.top / "packages" / name, files)

    def install(self, image, files=()):
        self.sysroot.mkdir(parents=True)
        shutil.copytree(self.root / "etc", self.top / "etc")
        write_tree(self.top, {"run/ostree-booted": "", "run/bin/systemctl": "-> /usr/bin/true", "log": ""})
        write_tree(self.root, {"run/ostree-booted": "", "usr/.keep": ""})
        call("ostree", "admin", "init-fs", "--modern", self.sysroot)
        call("ostree", "admin", "os-init", f"--sysroot={self.sysroot}", "os")
        for setting in ("core.fsync false", "sysroot.bootloader none", "core.min-free-space-percent 0"):
            self.repository("config", "set", *setting.split())
        self.publish(image, files)
        call("ostree", "admin", "deploy", f"--sysroot={self.sysroot}", "--os=os", "--karg=root=/dev/vda",
             self.compose({"image": image, "packages": [], "removals": [], "arguments": ["root=/dev/vda"]}))
        self.boot()

    def options(self, *tools):
        return [f"--tool={tool}={self.command(tool)}" for tool in tools]

    @staticmethod
    def command(tool):
        return shlex.join(["env", f"PYTHONPATH={Path(__file__).parents[1]}", sys.executable,
                           "-SBm", "lab.ostree", tool])

    def log(self, line=None):
        """What the tools have fetched and staged, and each boot."""
        with (self.top / "log").open("a") as log:
            log.write(line + "\n" if line else "")
        return (self.top / "log").read_text().splitlines()

    def repository(self, *arguments):
        return call("ostree", f"--repo={self.sysroot}/ostree/repo", *arguments)

    def ostree(self, *arguments):
        return call("unshare", "--mount", "--pid", "--fork", "sh", "-ec", ENTER, self.top,
                    (self.top / "booted").resolve(), "ostree", *arguments)

    def deployments(self):
        lines = re.findall(r"^(\*?) *os (\S+)(.*)", self.ostree("admin", "status"), re.M)
        return [{"id": name, "booted": mark == "*", "staged": "staged" in rest,
                 **json.loads((self.sysroot / "ostree/deploy/os/deploy" / name / "usr/origin").read_text())}
                for mark, name, rest in lines]

    def booted(self):
        return json.loads((self.root / "usr/origin").read_text())

    def shut_down(self):
        self.ostree("admin", "finalize-staged")

    def boot(self):
        """Without shut_down(), this follows a power cut."""
        shutil.rmtree(self.top / "run/ostree", ignore_errors=True)
        deployment = Path(call("ostree", "admin", f"--sysroot={self.sysroot}", "--print-current-dir"))
        self.stop()
        (self.top / "booted").symlink_to(deployment)
        for name in ("etc", "usr"):
            call("mount", "--bind", deployment / name, self.root / name)
        entry = max((self.sysroot / "boot/loader/entries").iterdir()).read_text()
        words = re.search("^options (.*)", entry, re.M)[1].split()
        (self.root / "proc/cmdline").write_text(" ".join(word for word in words if "/ostree/" not in word))
        self.log("boot " + self.booted()["image"])

    def stop(self):
        if (self.top / "booted").is_symlink():
            call("umount", "--lazy", self.root / "etc", self.root / "usr")
            (self.top / "booted").unlink()

    def reach(self, image, secret):
        """A registry called private wants credentials, and one called mirrored a registries.conf."""
        registry = image.split("/")[0]
        known = json.loads(secret.read_text())["auths"] if secret else {}
        if registry.startswith("private") and registry not in known:
            sys.exit("error: unauthorized")
        if registry.startswith("mirrored") and not (self.root / "etc/containers/registries.conf").exists():
            sys.exit("error: no such host")

    def fetch(self, origin, booted, cache_only=False):
        if origin["image"] != booted["image"]:
            self.reach(origin["image"], next(filter(Path.exists, (self.root / path for path in AUTH_FILES)), None))
        for definition in [] if cache_only else self.root.glob("etc/yum.repos.d/*.repo"):
            directory = self.root / re.search("^baseurl=file:///(.*)", definition.read_text(), re.M)[1]
            self.log("repository with " + " ".join(sorted(os.listdir(directory))))
        for name in [origin["image"], *origin["packages"]]:
            if name not in (booted["image"], *booted["packages"]) and f"fetch {name}" not in self.log():
                if cache_only:
                    sys.exit(f"error: {name} is not in the cache")
                self.log(f"fetch {name}")

    def compose(self, origin):
        with tempfile.TemporaryDirectory() as extra:
            os.chmod(extra, 0o755)
            write_tree(Path(extra), {"usr/origin": json.dumps(
                {key: origin[key] for key in ("image", "packages", "removals", "arguments")})})
            trees = [(self.top / "registry" / origin["image"]).resolve(), extra,
                     *filter(Path.exists, (self.top / "packages" / name for name in origin["packages"]))]
            return self.repository("commit", "--orphan", "--no-xattrs", *(f"--tree=dir={tree}" for tree in trees))

    def stage(self, origin):
        self.ostree("admin", "deploy", "--stage", "--karg-none",
                    *(f"--karg-append={word}" for word in origin["arguments"]), self.compose(origin))
        self.log("stage " + origin["image"])

    def roll_back(self):
        """Swaps the first two deployments, for which this ostree has no command."""
        if self.deployments()[0]["staged"]:
            self.ostree("admin", "undeploy", "0")
        library, pointer = ctypes.CDLL("libostree-1.so.1"), ctypes.c_void_p
        for name in ("g_file_new_for_path", "ostree_sysroot_new", "ostree_sysroot_get_deployments"):
            getattr(library, name).restype = pointer
        sysroot = pointer(library.ostree_sysroot_new(pointer(library.g_file_new_for_path(bytes(self.sysroot)))))
        assert library.ostree_sysroot_load(sysroot, None, None)
        array = pointer(library.ostree_sysroot_get_deployments(sysroot))
        items = ctypes.cast(array, ctypes.POINTER(ctypes.POINTER(pointer)))[0]
        items[0], items[1] = items[1], items[0]
        assert library.ostree_sysroot_write_deployments(sysroot, array, None, None)


def change_packages(origin, install, uninstall):
    if set(uninstall) - set(origin["packages"]) or set(install) & (set(origin["packages"]) - set(uninstall)):
        sys.exit("error: a package is not currently requested, or already requested")
    origin["packages"] = [name for name in origin["packages"] if name not in uninstall] + install


def rpm_ostree(system, verb, *arguments):
    def values(option):
        return [word.split("=", 1)[1] for word in arguments if word.startswith(f"--{option}=")]
    operands = [word for word in arguments if not word.startswith("--")]
    deployments = system.deployments()
    booted, origin = next(each for each in deployments if each["booted"]), dict(deployments[0])
    signed = (system.root / "run/signed").exists()
    transport = "ostree-image-signed:docker://" if signed else "ostree-unverified-registry:"
    if verb == "status":
        return print(json.dumps({"deployments": [
            {**each, "container-image-reference": transport + each["image"],
             "requested-packages": each["packages"], "requested-base-removals": each["removals"]}
            for each in deployments]}))
    if verb == "kargs" and (not arguments or values("deploy-index")):
        return print(" ".join(deployments[int("".join(values("deploy-index")) or 0)]["arguments"]))
    if verb == "cleanup":
        return system.ostree("admin", "undeploy", "0")
    if verb == "rollback":
        return system.roll_back()

    if verb == "rebase" and (system.root / "run/zincati").exists() and "--bypass-driver" not in arguments:
        sys.exit("error: Updates and deployments are driven by Zincati")
    origin["image"] = operands[0].split(transport, 1)[1] if verb == "rebase" else origin["image"]
    origin["arguments"] = [word for word in origin["arguments"] if word not in values("delete-if-present")] + \
        values("append")
    origin["removals"] = {"remove": origin["removals"] + operands[1:], "reset": []}[operands[0]] \
        if verb == "override" else origin["removals"]
    change_packages(origin, values("install") + operands * (verb == "install"),
                    values("uninstall") + operands * (verb == "uninstall"))
    system.fetch(origin, booted, "--cache-only" in arguments)
    if "--download-only" in arguments:
        return None
    if ("kernel-rt-core" in origin["packages"]) != ("kernel-core" in origin["removals"]):
        sys.exit("error: a deployment needs exactly one kernel")
    return system.stage(origin)


def bootc(system, verb, *arguments):
    deployments = system.deployments()
    roles = {"staged" if each["staged"] else "booted" if each["booted"] else "rollback": each
             for each in reversed(deployments)}
    if verb == "switch":
        origin = {**roles["booted"], "image": arguments[0]}
        system.fetch(origin, roles["booted"])
        system.log("bootc switch")
        system.stage(origin)
    elif verb == "rollback":
        system.roll_back() if "rollback" in roles else sys.exit("error: No rollback available")
    else:
        print(json.dumps({"status": {
            "rollbackQueued": deployments[0] is roles.get("rollback"),
            **{role: {"image": {"image": {"image": each["image"]}, "imageDigest": "sha256:" + each["image"]},
                      "incompatible": bool(each["packages"])}
               for role, each in roles.items()}}}))


def skopeo(system, *arguments):
    image = next(word for word in arguments if word.startswith("docker://")).removeprefix("docker://")
    system.reach(image, Path(arguments[-1]) if "--authfile" in arguments else None)
    print((system.top / "registry" / image).resolve(strict=True).name.partition("@")[2])


if __name__ == "__main__":
    {"rpm-ostree": rpm_ostree, "bootc": bootc, "skopeo": skopeo, "ostree": System.ostree, "power-cut": System.boot,
     "reboot": lambda system: (system.shut_down(), system.boot())}[sys.argv[1]](
        System(os.environ["REFIT_ROOT"]), *sys.argv[2:])
