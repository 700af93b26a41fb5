# SPDX-License-Identifier: Apache-2.0
"""An apt repository whose packages note when they are installed, and what a host has of them."""
import re

from lab.debs import AptHost, build_deb, offer_debs

SETTINGS = "/etc/app/app.conf"
STOCK = {"app": "1", "lib": "1", "other": "1"}
NOTE = 'echo $DPKG_MAINTSCRIPT_PACKAGE $(env -u LD_PRELOAD date +%s.%N) >>"$DPKG_ROOT/../installs"'


class Repository:
    def __init__(self, server, directory):
        self.server, self.directory, self.labels = server, directory, []
        for version in "123":
            self._build("lib", version)
            self._build("app", version, f"Depends: lib (>= {version})\n", {
                "/usr/bin/app": version, f"/usr/share/app/only-in-{version}": "", SETTINGS: f"{version}\n"})
        self._build("helper", "1")
        self._build("tool", "1", "Depends: helper\n")
        self.release_update("1")

    def _build(self, name, version, fields="", files=None):
        build_deb(self.directory, name, version, fields, files, postinst=NOTE)
        self.labels.append(f"{name}-{version}")

    def release_update(self, version):
        """A newer version of the package that only an upgrade moves."""
        self._build("other", version)
        offer_debs(self.server, self.directory, *self.labels)

    def equip(self, host):
        apt = AptHost(host, self.server, self.directory)
        apt.install(*(f"{name}-{version}" for name, version in STOCK.items()))
        (host.directory / "installs").unlink()
        # dpkg never replaces a config file that has been edited, so only Refit could lose a later edit.
        host.write(SETTINGS, "edited\n")
        return apt


def installs(host):
    """Each package that has been installed since the start, and when."""
    log = host.directory / "installs"
    return [(name, float(moment)) for name, moment in re.findall(r"(\S+) (\S+)\n", log.read_text())] \
        if log.exists() else []


def installed(host):
    """The version of each package that is wholly there."""
    return dict(re.findall(r"^Package: (\S+)\nStatus: \w+ ok installed\n(?:.+\n)*?Version: (\S+)",
                           host.read("/var/lib/dpkg/status"), re.MULTILINE))
