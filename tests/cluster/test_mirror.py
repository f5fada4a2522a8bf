"""A lost chief goes on from a recent checkpoint, however the trainer saves."""

import time
from pathlib import Path

import pytest

from harness.command import eventually
from harness.faults import delete_pod
from support import TRAINERS
from support.counting import python_job, steps_in


def saver(*args):
    return python_job("--no-host-flags", "--script", TRAINERS / "saver.py", "--", *args)


def copied_step():
    steps = [0]
    for path in [*Path("runs").glob("*/output/*.h5"), *Path("runs").glob("*/output/*.data-*")]:
        try:
            steps.append(int(path.read_bytes()[:16]))
        except FileNotFoundError:
            continue  # it has just been pruned
    return max(steps)


def await_copy_of_latest_step(run):
    run.expect("global step", time.monotonic())
    step = steps_in(run.text)[-1]
    eventually(lambda: copied_step() >= step)
    return step


def step_after_losing_the_chief(space, run):
    with delete_pod(space, "worker-0") as struck:
        run.expect(r"goes on from (ckpt-\d+|model)\S*, which was saved \d+ s ago", struck)
        started = run.expect("starting at", struck)
    space.run("stop")
    assert run.finish(1).json["restarts"] == 1
    return int(started.text.split()[-1])


@pytest.mark.parametrize("style", ["tensorflow", "numbered", "rewritten", "held-open"])
def test_a_trainer_that_saves_twenty_times_a_second(warm, style):
    run = warm.start(*saver(style))
    for _ in range(5):
        step = await_copy_of_latest_step(run)
    (output,) = Path("runs").glob("*/output")
    eventually(lambda: (output / "progress.txt").exists())  # the trainer keeps it open
    eventually(lambda: len(list(output.glob("ckpt-*"))) <= 6)
    assert step_after_losing_the_chief(warm, run) >= step


@pytest.mark.parametrize("style", ["tensorflow", "rewritten"])
def test_a_link_that_is_slower_than_the_trainer_saves(space, proxy, style):
    proxy.bytes_per_second = 2 * 10**6
    run = space.start(*saver(style, "--kilobytes=10000", "--seconds=0.5"))
    step = await_copy_of_latest_step(run)
    run.expect("copy falls behind")
    assert step_after_losing_the_chief(space, run) >= step
