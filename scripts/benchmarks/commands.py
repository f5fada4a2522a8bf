"""The commands that need no cluster, against a bare import of click."""

import sys
from collections.abc import Iterator

from benchmarks.rows import compared, seconds
from harness.space import Space


def measure(space: Space, rounds: int) -> Iterator[str]:
    bare, helping, rendering = [], [], []
    for _ in range(4 * rounds):
        bare.append(seconds(space.spawn(sys.executable, "-c", "import click")))
        helping.append(seconds(space.start("--help")))
        rendering.append(seconds(space.start("render")))
    yield compared("`--help`", helping, bare, 3)
    yield compared("`render`", rendering, bare, 5)
