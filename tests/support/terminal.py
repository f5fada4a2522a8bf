"""Runs the command on a pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import threading

from bootstrap.events import COLOUR
from harness.command import BOOTSTRAP, eventually


class Screen:
    def __init__(self, descriptor):
        self._descriptor, self._shown = descriptor, b""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._descriptor, 2**16):
                self._shown += data

    def expect(self, pattern):
        eventually(
            lambda: re.search(pattern, re.sub(COLOUR, "", self._shown.decode(errors="ignore")))
        )

    def type(self, text):
        os.write(self._descriptor, text.encode())


@contextlib.contextmanager
def on_terminal(space, *words, code=0):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    env = {**os.environ, **space.env, "TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen([*BOOTSTRAP, *map(str, words)], cwd=space.folder, env=env, **streams)
    os.close(theirs)
    try:
        yield Screen(ours)
        assert process.wait(60) == code
    finally:
        process.kill()
        os.close(ours)
