# SPDX-License-Identifier: Apache-2.0
"""The people who run Refit: they edit, revert, rotate, relabel and retry, whatever else is going on."""
import itertools
import time

from lab.cards import image
from lab.objects import (data_url, dpu_set, file, flavor, host_config, host_secret, machine_config, pool,
                         quiet_policy)

from . import leaks, packages
from .world import RACK, TOKEN

BUDGET = 4
# The hosts of "apt" get packages, the cards of "tainted" need no drain, and "mixed" has agents of the first release.
POOL_BUDGETS = {"apt": 3, "tainted": 2, "mixed": 2}
POOLS_WITH_SECRETS = "apt", "tainted"
CARD_TAINT = "example.com/flashing"
PLACE = "/etc/chaos/place"


def _is_unhealthy(edit):
    return data_url("unhealthy") in str(edit)


class Operator:
    KINDS = "edit", "revert", "unhealthy config", "upgrade revision", "Secret rotation", "new label", "retry"

    def __init__(self, fleet, repository, random, note):
        self.fleet, self.api, self.repository, self.random, self.note = fleet, fleet.api, repository, random, note
        self.numbers, self.edits = itertools.count(2), []
        self.api.apply(quiet_policy("/etc/chaos", maxUnavailable=BUDGET, maxFailed=3, drift="Repair",
                                    health={"timeout": "4s", "commands": [["check"]]}), *self._secrets(1))
        for name, budget in POOL_BUDGETS.items():
            effect = {"taint": {"key": CARD_TAINT, "effect": "NoSchedule"}} if name == "tainted" else None
            self.api.apply(pool(name, maxUnavailable=budget), flavor(name, bfcfgParameters=[f"POOL={name}"]),
                           dpu_set(name, flavor=name, effect=effect, budget="100%",
                                   dpuNodeSelector={"matchLabels": {f"node-role.kubernetes.io/{name}": ""}}))

    def _chance(self, probability):
        return self.random.random() < probability

    def _secrets(self, number):
        return [host_secret(name, token=leaks.secret_value(name, number)) for name in POOLS_WITH_SECRETS]

    def _common_config(self, number):
        files = [file(f"/etc/chaos/{name}", f"{name} {number}\n") for name in
                 self.random.sample(["original", "a", "b/c", "b/d"], self.random.randint(1, 3))]
        if self._chance(0.5):
            files.append({"path": "/etc/chaos/shared", "append": [{"source": data_url(f"ours {number}\n")}]})
        # This file takes a reboot.
        if len(self.edits) % 6 == 4:
            files.append(file("/etc/motd", "unhealthy"))
        elif self._chance(0.5):
            files.append(file("/etc/motd", f"{number}\n"))
        return machine_config(files=files)

    def _blanks(self, name, number):
        return [{"path": TOKEN, "secret": {"name": name, "key": "token"}},
                {"path": PLACE, "template": f"${{node.name}} ${{node.labels[{RACK}]}} {number}\n"}]

    def _software(self, number):
        entries = [{"name": "app", "version": self.random.choice("123")}] + [{"name": "tool"}] * self._chance(0.5)
        if not self._chance(0.3):
            return {"packages": entries}
        self.repository.release_update(str(number))
        return {"packages": entries, "upgrade": {"revision": f"r{number}"}}

    def _pool_config(self, name, number):
        files = [each for each in self._blanks(name, number) if self._chance(0.85)]
        files += [{"path": "/etc/chaos/unwanted", "state": "absent"}] * self._chance(0.3)
        users = [{"name": user, "sshKeys": [f"ssh-rsa KEY{number}"]} for user in ("root", "ops") if self._chance(0.4)]
        return host_config(*files, name=f"60-{name}", role=name, users=users,
                           **(self._software(number) if name == "apt" else {}))

    def _invent(self):
        number = next(self.numbers)
        return [self._common_config(number)] + [image(self.fleet, f"5.{number}")] * self._chance(0.75) + \
            [self._pool_config(name, number) for name in POOLS_WITH_SECRETS if self._chance(0.6)]

    def edit(self):
        reverts = len(self.edits) > 1 and self._chance(0.25)
        self.edits.append(self.edits[-2] if reverts else self._invent())
        self.api.apply(*self.edits[-1])
        self.note("revert" if reverts else "edit")
        if _is_unhealthy(self.edits[-1]):
            self.note("unhealthy config")
        if any("upgrade" in each["spec"] for each in self.edits[-1]):
            self.note("upgrade revision")

    def mend(self):
        if any("the health command" in node.reason for node in list(self.fleet.nodes.values())) and \
                _is_unhealthy(self.edits[-1]):
            self.edit()

    def rotate(self):
        self.api.apply(self.random.choice(self._secrets(next(self.numbers))))
        self.note("Secret rotation")

    def relabel(self):
        name = self.random.choice(sorted(self.fleet.nodes))
        self.api.patch("Node", name, {"metadata": {"labels": {RACK: f"r{next(self.numbers)}"}}})
        self.note("new label", name)

    def retry(self):
        for node in list(self.fleet.nodes.values()):
            if node.state in ("Degraded", "Unreconcilable") and not node.reason.startswith("Drift"):
                self.fleet.annotate(node.name, retry=str(time.time()))
                self.note("retry", node.name, node.reason)

    def ask_for_stock_packages(self):
        """With a new value and a new template for each pool. Returns the number that those end in."""
        number = next(self.numbers)
        stock = [{"name": name, "version": version} for name, version in packages.STOCK.items()]
        self.api.apply(machine_config(), *self._secrets(number), *(
            host_config(*self._blanks(name, number), name=f"60-{name}", role=name,
                        **({"packages": stock} if name == "apt" else {})) for name in POOLS_WITH_SECRETS))
        return number

    def take_every_config_away(self, version):
        self.api.apply(image(self.fleet, version),
                       *(host_config(name=f"60-{name}", role=name) for name in POOLS_WITH_SECRETS))
