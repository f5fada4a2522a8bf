"""How long the default job stands still when the node of its chief dies."""

from collections.abc import Iterator
from statistics import median

from benchmarks.rows import line
from chaos_cases.training import inject
from harness import lab
from harness.space import Space


def measure(space: Space, rounds: int) -> Iterator[str]:
    times = []
    for _ in range(rounds):
        run = space.start("up", "--image", lab.image("current"), "--", "--train_steps", 10**9)
        run.expect("Saved the checkpoint")
        times.append(inject(space, run, "node killed", "worker-0", 0)[0].training_after)
        space.run("down")  # so that the next round has pods on both nodes again
    took = median(times)
    cells = (f"{took:.1f} s", "", "", "at most 30 s")
    yield line("From a dead node to training again", *cells, is_met=took <= 30)
