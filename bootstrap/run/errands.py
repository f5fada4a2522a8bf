"""What is done beside a running attempt, on threads that may be slow without delaying it."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from bootstrap.errors import BootstrapError
from bootstrap.events import Notice
from bootstrap.hosts.protocol import Hosts, TaskPod
from bootstrap.plan.names import role_of
from bootstrap.results.log_parser import LogParser
from bootstrap.run.monitor import Monitor
from bootstrap.run.policy import End
from bootstrap.run.store import Entry

MIRROR_SECONDS = 5
REACH_SECONDS = 15
BLOCKED_CHECKS = 2


class Errands:
    def __init__(
        self, hosts: Hosts, entry: Entry, monitor: Monitor, narrator: LogParser, output: Path
    ) -> None:
        self._hosts, self._entry, self._monitor = hosts, entry, monitor
        self._narrator, self._output = narrator, output
        self._ended = threading.Event()
        self._said: set[str] = set()
        self.verdict: End | None = None
        self._mirroring = self._begin(self._keep_mirroring)
        self._begin(self._check_reach)

    def end(self, wait: bool = True) -> None:
        self._ended.set()
        if wait:  # its every call has a deadline, and two copies at once could undo each other
            self._mirroring.join()

    def _begin(self, errand: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=errand, daemon=True)
        thread.start()
        return thread

    def _say_once(self, text: str) -> None:
        if text not in self._said and not self._ended.is_set():
            self._said.add(text)
            self._narrator(Notice(text))

    def _keep_mirroring(self) -> None:
        """Copy the chief's output as soon as it has a new checkpoint, and now and then anyway."""
        chief, copied, due = self._entry.chief, "", time.monotonic() + MIRROR_SECONDS
        while not self._ended.wait(0.1):
            checkpoint, began = self._monitor.checkpoint(chief.task), time.monotonic()
            if checkpoint is None or (checkpoint == copied and began < due):
                continue
            try:
                self._hosts.collect(chief, self._output, is_final=False)
            except OSError as error:
                self._say_once(
                    f"Cannot copy the output to {self._output}: {error.strerror}. It stays in "
                    f"the pod {chief.pod}, and would be lost with it."
                )
            except BootstrapError as error:
                self._say_once(f"Cannot copy the output for now: {error.message}")
            took = time.monotonic() - began
            copied, due = checkpoint, time.monotonic() + max(MIRROR_SECONDS, 4 * took)

    def _check_reach(self) -> None:
        """A task that waits for a peer never says why. Find out whom it cannot reach."""
        blocked_checks = 0
        while not self._ended.wait(0.5):
            waiting = [each for each in self._entry.places if each.task in self._narrator.waiting]
            if not waiting:
                continue
            self._narrator.waiting.clear()
            try:
                blocked = [finding for place in waiting[:8] for finding in self._probe(place)]
            except BootstrapError:
                continue  # a lost pod is for the supervisor to see
            blocked_checks = blocked_checks + 1 if blocked else 0
            if blocked_checks >= BLOCKED_CHECKS:
                self.verdict = End(
                    "failed",
                    " ".join(blocked[:8]),
                    "Look for a NetworkPolicy, a firewall or a service mesh between those pods.",
                )
            self._ended.wait(REACH_SECONDS)

    def _probe(self, place: TaskPod) -> list[str]:
        running = {seen.task for seen in self._monitor.observe() if seen.state == "running"}
        peers = [
            peer
            for peer in self._entry.places
            if peer != place and peer.task in running and role_of(peer.task) != "evaluator"
        ]
        verdicts, blocked = self._hosts.reach(place, [peer.address for peer in peers]), []
        for peer in peers:
            finding = f"{place.task} cannot reach {peer.task} at {peer.address}"
            if verdicts.get(peer.address) == "refused":
                self._say_once(f"{finding}: nothing listens there yet.")
            elif verdicts.get(peer.address) == "blocked":
                blocked.append(f"{finding}: the network lets nothing through.")
                self._say_once(blocked[-1])
        return blocked
