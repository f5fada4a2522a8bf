"""How long one waits: for the first step, cold and warm, and for the prompt at the end."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import mnist_replica
from benchmarks.operator_baseline import seconds_to_first_step
from benchmarks.rows import bounded, compared
from harness import lab
from harness.command import Command
from harness.space import Space


def measure(space: Space, rounds: int) -> Iterator[str]:
    # The baseline's code and data are in place on a hostPath, which `restricted` forbids.
    space.admin("label", "namespace", space.namespace, "pod-security.kubernetes.io/enforce-")
    # `python -m bootstrap` finds this copy first, so it is the one that we edit and upload.
    trainer = shutil.copytree(Path(mnist_replica.__file__).parent, space.folder / "mnist_replica")
    baseline, light, cold, warm, ending, memory = [], [], [], [], [], []
    for _ in range(rounds):
        baseline.append(seconds_to_first_step(space, space.folder, "--classic_ps"))
        light.append(seconds_to_first_step(space, space.folder))
        cold.append(first_step(space.run("up", "--image", lab.image("current"))))
        with (trainer / "train.py").open("a") as source:
            source.write("# an edit\n")
        run = space.run("up", "--image", lab.image("current"))
        warm.append(first_step(run))
        ending.append(run.ended - chiefs_exit(space))
        memory.append(megabytes(space, "max_usage_in_bytes"))
        space.run("down")
    yield compared("Command to first step, no pods yet", cold, baseline, 0.85)
    yield compared("The same, against a baseline with our light PS", cold, light, 1.15)
    yield compared("The same for a second `up`, after an edit", warm, baseline, 0.18)
    yield compared("Chief's exit to prompt, results collected", ending, baseline, 0.15)
    yield bounded(
        "The default job's pods together, while training", in_training(space, rounds), 1100
    )
    yield bounded("The same, adding up each pod's highest moment", memory, 1500)


def in_training(space: Space, rounds: int) -> list[float]:
    run = space.start("up", "--image", lab.image("current"), "--", "--train_steps", 10**9)
    run.expect("Saved the checkpoint")
    samples = [megabytes(space, "usage_in_bytes") for _ in range(rounds)]
    space.run("stop")
    return samples


def megabytes(space: Space, gauge: str) -> float:
    read = f"cat /sys/fs/cgroup/memory/memory.{gauge}"
    return sum(int(space.sh(task, read)) for task in space.pods()) / 1e6


def first_step(run: Command) -> float:
    return run.expect("global step").at - run.began


def chiefs_exit(space: Space) -> float:
    """The runner notes the uptime, and the lab's pods share our kernel."""
    uptime = float(space.sh("worker-0", "cat /bootstrap/runs/*/1-task/exit").split()[-1])
    return uptime - time.clock_gettime(time.CLOCK_BOOTTIME) + time.monotonic()
