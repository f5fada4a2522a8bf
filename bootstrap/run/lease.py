"""The right to act on a run. Only one supervisor holds it, and shows so with a heartbeat."""

import secrets
import threading
import time
from dataclasses import replace
from typing import Any

from bootstrap.errors import BootstrapError
from bootstrap.run.store import Conflict, Entry, Ledger

BEAT_SECONDS = 1
STALE_SECONDS = 8
GAP_SECONDS = 4


class Superseded(Exception):
    """Another supervisor has taken over."""


class StopRequested(Exception):
    """Someone ran `stop` or `down`."""


class Lease:
    def __init__(self, ledger: Ledger, entry: Entry) -> None:
        """Take it. `entry.version` must still be current, or this raises Superseded."""
        self.ledger, self._token = ledger, secrets.token_hex(8)
        self.entry = replace(entry, supervisor=self._token)
        self.is_deleted = False
        self.steady_from = self.steady_until = time.monotonic()
        """The last stretch of time in which we were awake and the API server answered."""
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._failure: Exception | None = None
        self.update()
        threading.Thread(target=self._keep_beating, daemon=True).start()

    def update(self, **changes: Any) -> None:
        with self._lock:
            wanted = replace(self.entry, heartbeat=self.entry.heartbeat + 1, **changes)
            self.entry = wanted if self.is_deleted else self._write(wanted)
            now = time.monotonic()
            if now - self.steady_until > GAP_SECONDS:
                self.steady_from = now
            self.steady_until = now

    def check(self) -> None:
        if self._failure:
            raise self._failure
        if self.entry.stop_requested:
            raise StopRequested

    def release(self, **changes: Any) -> None:
        self.abandon()
        self.update(supervisor="", **changes)

    def abandon(self) -> None:
        self._ended.set()

    def _write(self, wanted: Entry) -> Entry:
        while True:
            try:
                return self.ledger.write(wanted)
            except Conflict:
                stored = self.ledger.read()
            if stored is None:
                self.is_deleted = True
                return replace(wanted, stop_requested=True)
            if stored.supervisor != self._token:
                raise Superseded
            wanted = replace(wanted, version=stored.version, stop_requested=stored.stop_requested)

    def _keep_beating(self) -> None:
        try:
            while not self._ended.wait(BEAT_SECONDS):
                self.update()
        except (Superseded, BootstrapError) as failure:
            self._failure = failure


class Pulse:
    """Tells by our own clock whether another supervisor's heartbeat has stood still."""

    def __init__(self) -> None:
        self._last: tuple[str, int] | None = None
        self._changed_at = time.monotonic()
        self.has_moved = False

    def is_stale(self, entry: Entry, troubled_at: float) -> bool:
        if (entry.supervisor, entry.heartbeat) != self._last:
            self.has_moved = self._last is not None
            self._last, self._changed_at = (entry.supervisor, entry.heartbeat), time.monotonic()
        still_for = time.monotonic() - max(self._changed_at, troubled_at)
        return not entry.supervisor or still_for > STALE_SECONDS
