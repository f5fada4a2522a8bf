"""The short tour that each kind of cluster and image must pass."""

import subprocess
from pathlib import Path

from harness.command import BOOTSTRAP, eventually


def take_tour(space, image):
    job = ["up", "--json", "--image", image, "--ps", 1, "--workers", 1]
    space.run("doctor", *job[1:])
    assert space.run(*job).json["metrics"]["test_accuracy"] > 0.85
    pods = space.pod_names()

    # A run that cannot end before its chief is lost, with a checkpoint to go on from.
    again = [*job, "--", "--train_steps", 10**9]
    run = space.start(*again)
    run.expect("Saved the checkpoint of step [1-9]")
    assert space.pod_names() == pods
    output = Path(space.run("status", "--json").json["dir"], "output")
    eventually(lambda: any(output.glob("*ckpt-[1-9]*.index")))
    run.kill()
    space.admin("delete", "pod", pods["worker-0"])
    attached = space.start("attach", "--json")
    attached.expect("global step", attached.expect("Resumed from.* [1-9]").at)

    data = bytes(range(256)) * 2000
    shell = [*BOOTSTRAP, "shell", "ps-0", "--kubeconfig", space.kubeconfig, "--"]
    piped = subprocess.run([*shell, "cat"], input=data, capture_output=True, timeout=120)
    assert (piped.returncode, piped.stdout == data) == (0, True)
    with subprocess.Popen([*shell, "sh", "-c", "exit 7"], stdin=subprocess.PIPE) as open_input:
        assert open_input.wait(120) == 7

    space.run("down")
    record = attached.finish(1).json
    assert (record["state"], record["restarts"], record["collected"]) == ("stopped", 1, True)
    assert space.leftovers() == []
