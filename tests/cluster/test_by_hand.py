import json
import os
import shutil
from pathlib import Path

from harness.lab import KUBECTL
from support import HOSTILE, TRAINERS
from support.clusters import image


def with_only_kubectl(space, script):
    tools = Path("tools").absolute()
    tools.mkdir()
    for program in KUBECTL, "dirname", "rm":
        os.symlink(shutil.which(program), tools / Path(program).name)
    return space.spawn("env", f"PATH={tools}", f"./{script}").finish()


def test_the_script_trains_with_only_kubectl(space):
    space.run("render", "--image", image("1.15"), "--script-out", "train.sh")
    assert "Test accuracy" in with_only_kubectl(space, "train.sh").text
    assert json.loads(Path("train.files/output/metrics.json").read_text())["test_accuracy"] > 0.87
    assert "mnist_replica" not in space.admin(
        "exec", "deploy/tensorflow-ps", "--", "sh", "-c", "cat /proc/*/cmdline; :"
    )


def test_the_script_and_the_explained_command_keep_arguments_as_they_are(space):
    job = ["--image", image("python"), "--ps", 0, "--workers", 1, "--no-host-flags"]
    job += ["--script", TRAINERS / "report.py"]
    space.run("render", *job, "--script-out", "odd.sh", "--", *HOSTILE, "END")
    with_only_kubectl(space, "odd.sh")
    assert json.loads(Path("odd.files/output/report.json").read_text())["argv"] == [*HOSTILE, "END"]

    explained = space.run("up", *job, "--explain", "--", "it's $HOME")
    space.sh("worker-0", "rm /bootstrap/runs/*/train/report.json")
    for line in explained.find(r"^\$ kubectl .* (get|label|exec|cp tensorflow)"):
        space.spawn(
            "env", f"PATH={Path('tools').absolute()}", "/bin/sh", "-c", line.text[2:]
        ).finish()
    assert json.loads(Path("output/report.json").read_text())["argv"] == ["it's $HOME"]
