# SPDX-License-Identifier: Apache-2.0
"""What a bundle's installer does and logs, in the order of the vendor's install.sh."""
import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from . import settings

ERR, INFO = "ERR[MISC]: ", "INFO[MISC]: "
# Stand-ins for what the installer gives to bf.cfg. Its hooks say what they do on descriptor 3.
HOOK_ENVIRONMENT = """pciids="0 1"; exec 3>&1
log() { echo "log $*" >&3; }
chroot() { :; }
curl() { echo "fetch ${*: -1}" >&3; }
ip() { :; }
dhclient() { :; }
mlxconfig() { [[ " $LISTED " == *" ${5%%=*} "* ]] && echo "set $2 $5" >&3; }
"""


def fetch(url):
    import urllib.request  # here, since it would double the time that each simulated tool takes to start
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url)


def firmware_lines(source):
    return ["INFO[BL2]: start", f"INFO[BL2]: boot mode ({source})", "INFO[BL2]: UEFI loaded", "INFO[BL31]: start",
            "INFO[UEFI]: eMMC init"]


def boot_lines(state):
    if (state["generation"], state["mode"]) == (3, "nic"):
        return firmware_lines("emmc") + ["INFO[UEFI]: In Enhanced NIC mode"]
    return firmware_lines("emmc") + ["INFO[UEFI]: exit Boot Service", INFO + "Linux up", INFO + "DPU is ready"]


class Installer:
    def __init__(self, card, stream, fault):
        self.card, self.stream, self.fault = card, stream, fault

    def is_yes(self, variable, default="yes"):
        return [default, *re.findall(rf"^{variable}=['\"]?(\w*)", self.stream.bfcfg, re.MULTILINE)][-1] == "yes"

    def steps(self):
        """Each step is the lines that it logs."""
        card, fault = self.card, self.fault
        if not self.stream.has_installer:
            yield firmware_lines("rshim")
            card.set(os=self.stream.versions.get("BSP"))
            yield card.boot()
            return
        card.set(boot_state="UEFI")
        yield firmware_lines("rshim") + ["INFO[UEFI]: exit Boot Service"]
        card.set(boot_state="OsStarting", installing=True)
        writes_os = self.stream.has_os and self.is_yes("UPDATE_DPU_OS")
        skips_os = card["psid"].startswith("BD_") and not self.is_yes("FORCE_UPDATE_DPU_OS", "no")
        started = [INFO + "Ubuntu installation started", INFO + "Installing OS image"]
        yield [INFO + "Found bf.cfg"] * bool(self.stream.bfcfg) + \
            writes_os * ([INFO + "Skip DPU OS installation"] if skips_os else started)
        if fault == "silence":
            return
        if fault in ("fail", "reboot"):
            yield [ERR + "Failed to access target device: /dev/nvme0n1", ERR + "Installation failed"] * \
                (fault == "fail") + card.boot()
            return
        if fault in ("vanish", "move"):
            card.unplug()
            yield []
            if fault == "vanish":
                return
            card.plug(slot="0000:8a:00", index=card["index"] + 8)

        card.set(bfcfg=self.stream.bfcfg)
        card.note("install")
        if writes_os and skips_os:
            card.set(os_name="")
        elif writes_os:
            yield self._write_os()
        for line in card["says"]:
            yield [line]
        lines = self._update_bmc() + self._update_nic_firmware() + self._run_hook("bfb_post_install")
        if card["recovery"]:
            card.unplug()
            card.plug(recovery=False)
        lines += [INFO + "a hook that says far too much"] * 40 * (fault == "overflow")
        yield lines + [INFO + "Installation finished"] + self._reset_nic() + [INFO + "Rebooting..."]
        card.set(os=self.stream.versions.get("BSP"))
        yield card.boot() + ["PANIC(BL31): PC = 0x400018"] * (fault == "crash")
        while fault == "boot-loop":
            yield card.boot()[:3]

    def _write_os(self):
        with tempfile.TemporaryDirectory() as system:
            lines = self._run_hook("bfb_modify_os", "/proc/no-room" if self.fault == "flavor" else system)
            url = Path(system) / "opt/refit/report-url"
            self.card.set(os_name=self.stream.os_name, report_url=url.read_text() if url.exists() else None)
        return lines + [INFO + "Ubuntu installation completed"] * self.card["says_completed"]

    def _update_bmc(self):
        card, versions, lines = self.card, self.stream.versions, []
        if "BMC_PASSWORD=" not in self.stream.bfcfg:
            return lines
        if self.fault == "bmc":
            return [ERR + "Failed to update BMC firmware"]
        if (version := versions.get("BMC_FW")) not in (None, card["bmc_running"]):
            restarts = self.is_yes("BMC_REBOOT", "no")
            card.set(bmc_stored=version, **{"bmc_running": version} if restarts else {})
            lines += [f"{INFO}BMC firmware was updated to: {version}" + ". BMC restart is required" * (not restarts)]
        if self.fault == "cec":
            return lines + [ERR + "Failed to update CEC firmware"]
        if (version := versions.get("CEC_FW")) not in (None, card["cec_running"]):
            restarts = self.is_yes("CEC_REBOOT", "no") and card["cec_running"] >= "00.02.0180"
            card.set(cec_stored=version, **{"cec_running": version} if restarts else {})
            lines += [f"{INFO}CEC firmware was updated to {version}." +
                      " Host power cycle is required" * (not restarts)]
        return lines

    def _update_nic_firmware(self):
        version = self.stream.versions.get("NIC_FW")
        if self.fault == "firmware":
            return [ERR + "NIC firmware update failed"]
        if version in (None, self.card["stored"]) or not self.is_yes("WITH_NIC_FW_UPDATE"):
            return []
        self.card.set(stored=version)
        return [INFO + "NIC firmware update done" + f": {version}" * (self.fault != "terse")]

    def _run_hook(self, name, system="/proc/unmounted"):
        """SYSTEM stands for /mnt."""
        if name not in self.stream.bfcfg:
            return []
        script = HOOK_ENVIRONMENT + re.sub(r"(?<![\w+/])/mnt\b", system, self.stream.bfcfg) + f"\n{name}\n"
        listed = "" if self.fault == "setting" else " ".join(settings.DEFAULTS)
        output = subprocess.run(["bash"], input=script, text=True, capture_output=True,
                                env={**os.environ, "LISTED": listed}).stdout
        with self.card.edit() as state:
            for port, key, value in re.findall(r"^set (\d) (\S+?)=(.*)$", output, re.MULTILINE):
                state["next"] = {**state["next"], settings.key(key, "arm", int(port)): settings.spell(key, value)}
        for url in re.findall(r"^fetch (\S+)$", output, re.MULTILINE):
            with contextlib.suppress(OSError):
                fetch(url).close()
        return [ERR + line for line in re.findall(r"^log ERR (.*)$", output, re.MULTILINE)]

    def _reset_nic(self):
        card = self.card
        if card["stored"] == card["running"] or not self.is_yes("NIC_FW_RESET"):
            return []
        if card["mode"] == "nic":
            return [INFO + "Run mlxfwreset or system-level reset to load new NIC firmware"]
        if card["loads_at"] not in ("live", "firmware"):
            return [INFO + "NIC Firmware reset is not supported. Host power cycle is required"]
        card.plug(running=card["stored"])
        return [INFO + "Running NIC Firmware reset"]
