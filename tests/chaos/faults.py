# SPDX-License-Identifier: Apache-2.0
"""What goes wrong. A fault is a generator: it strikes, yields for how long it lasts, and heals. One that finds
nothing to strike yields nothing."""
import contextlib
import os
import signal
import time

from lab.api import UNREACHABLE

from . import backup


class Faults:
    # Those that stop the whole fleet for half a minute are rare, or nothing would be under way when the others strike.
    DECK = {"kill_agent": 30, "kill_worker": 40, "power_cut": 15, "kill_coordinator": 8, "restart_api_server": 1,
            "restart_etcd": 1, "restore_etcd": 2, "compact": 8, "partition": 8, "one_way_partition": 8, "half_open": 1,
            "jump_clock": 15, "fill_disk": 15}
    KINDS = tuple(DECK)

    def __init__(self, fleet, workers, coordinators, random, note, on_restore):
        self.fleet, self.workers, self.coordinators, self.random = fleet, workers, coordinators, random
        self.note, self.on_restore = note, on_restore
        self.spared, self.lasting, self.deck = [], {}, []

    def strike(self):
        """Faults are dealt from a shuffled deck, so that the rare ones come too."""
        self.deck = self.deck or self.random.sample(list(self.DECK), sum(self.DECK.values()), counts=self.DECK.values())
        name = self.deck.pop()
        self.dice, self.choice, self.victim = self.random.random(), self.random.randrange(1 << 20), ""
        if name not in self.lasting:
            fault = getattr(self, name)()
            if (seconds := next(fault, None)) is not None:
                self.lasting[name] = time.monotonic() + seconds, fault
                self.note(name, self.victim, f"{seconds:.1f} s")

    def heal(self, everything=False):
        for name, (end, fault) in list(self.lasting.items()):
            if everything or time.monotonic() > end:
                next(fault, None)
                del self.lasting[name]

    def _pick(self, machines):
        machine = machines[self.choice % len(machines)]
        self.victim = machine.name
        return machine

    def _busy_worker(self, mortal=False):
        workers = [each for each in self.workers if not (mortal and each in self.spared)]
        return self._pick([each for each in workers if self.fleet.nodes[each.name].slot] or workers)

    def _any_machine(self):
        return self._pick(self.coordinators) if self.choice < 1 << 18 else self._busy_worker()

    def _down(self, process, seconds):
        assert process.stop(signal.SIGKILL) == -signal.SIGKILL, process.output()
        yield seconds
        if process.child.poll() is not None:
            process.start()

    def kill_agent(self):
        yield from self._down(self._busy_worker(mortal=True).daemon, self.dice)

    def kill_worker(self):
        if busy := [each for each in self.workers if each.daemon.children()]:
            self._pick(busy).host.kill_worker()
            yield 0

    def power_cut(self):
        worker = self._busy_worker(mortal=True)
        worker.cut_power()
        yield from self._down(worker.daemon, self.dice)

    def kill_coordinator(self):
        victim = self._pick([each for each in self.coordinators if each not in self.spared])
        # Without its Lease the other takes over at once, even beside one that still believes it leads.
        if self.dice < 0.8:
            with contextlib.suppress(*UNREACHABLE):
                self.fleet.api.delete("Lease", "refit-coordinator")
        yield from self._down(victim.daemon, self.dice)

    def restart_api_server(self):
        yield from self._down(self.fleet.plane.server, self.dice)

    def restart_etcd(self):
        yield from self._down(self.fleet.plane.etcd, self.dice)

    def restore_etcd(self):
        backup.take(self.fleet.plane)
        yield 2 + 20 * self.dice
        self.on_restore(backup.restore(self.fleet))

    def compact(self):
        self.fleet.plane.compact()
        yield 0

    def _switch(self, switch):
        switch(True)
        yield 0.5 + 40 * self.dice ** 12
        switch(False)

    def partition(self):
        yield from self._switch(self._any_machine().network.partition)

    def one_way_partition(self):
        yield from self._switch(self._any_machine().network.deafen)

    def half_open(self):
        """The server's end of each connection goes away, and no client is told."""
        machines = self.workers + self.coordinators
        for machine in machines:
            machine.network.partition(True)
        yield from self._down(self.fleet.plane.server, 1)
        for machine in machines:
            machine.network.partition(False)

    def jump_clock(self):
        machine = self._any_machine()
        machine.set_clock([-86400, -3600, -90, 90, 3600, 86400][self.choice // 7 % 6])
        yield 1 + 8 * self.dice
        machine.set_clock(0)

    def fill_disk(self):
        root = self._busy_worker().root
        with (root / "filler").open("wb", buffering=0) as filler:
            os.unlink(filler.name)
            with contextlib.suppress(OSError):
                while True:
                    filler.write(bytes(1 << 20))
            yield 0.5 + 3 * self.dice
