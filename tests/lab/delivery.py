# SPDX-License-Identifier: Apache-2.0
"""The image's pods on a container host with no kubelet: a mount namespace with the image's files and its user."""
import re
import shlex
import shutil

from .support import RELEASE, TOP, run


def make_bundle(output):
    run(TOP / "deploy/image/make-bundle", RELEASE, output)
    return (output / "current").resolve()


def image_user():
    users = re.findall(r"^USER ([^:\s]+)", (TOP / "deploy/image/Containerfile").read_text(), re.M)
    return users[-1] if users else "0"


def pod_command(host, bundle, preparation, command, user="0", source=TOP):
    """The host's /opt and /var/lib are out of the pod's sight, but for /rootfs. SOURCE has the image's deploy/."""
    image = host.root / "srv" / bundle.name
    if not image.exists():
        shutil.copytree(bundle.parent, image / "refit", symlinks=True)
        for name in ("refit-deliver", "machine-config-daemon"):
            shutil.copy(source / "deploy/image/refit-deliver", image / name)
    script = f"""mkdir -p /rootfs && mount --rbind / /rootfs && mount --bind /srv/{bundle.name} /opt &&
        mount -t tmpfs tmpfs /var/lib && {preparation} && export PATH=/opt:/opt/refit/current/bin:$PATH &&
        exec setpriv --reuid={user} {command}"""
    return shlex.join(["unshare", "--mount", "sh", "-c", script])


def forbid_what_selinux_would(host, opt):
    """No kernel here enforces a policy. Nothing can run from the host's /opt, and systemd-run takes no pipe."""
    host.write("/usr/local/sbin/selinuxenabled", "#!/bin/sh\n", 0o755)
    host.write("/usr/local/sbin/chcon", '#!/bin/sh\necho "$@" >/run/labelled\n', 0o755)
    host.write("/usr/local/sbin/systemd-run", """#!/bin/sh
case " $* " in *" --pipe "*) echo "Connection reset by peer" >&2 && exit 1 ;; esac
exec /usr/bin/systemd-run "$@"
""", 0o755)
    host.shell({"read-only": "mount -t tmpfs -o ro tmpfs /opt",
                "coreos": "touch /run/ostree-booted && rmdir /opt && ln -s var/opt /opt && "
                          "mount -t tmpfs -o noexec tmpfs /var/opt"}[opt])
