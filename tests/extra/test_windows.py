"""Windows' Python, under Wine, drives the lab's cluster."""

import shutil
import subprocess
from pathlib import Path

from harness import lab
from support import write
from support.clusters import image, missing

WINDOWS = [lab.SCRIPTS / "wine-python", "-m", "bootstrap"]


def test_up_status_shell_and_down(space):
    if not shutil.which("wine"):
        missing("install Debian's wine and wine64")
    write("Zoë 家/config", space.kubeconfig.read_text().replace('"test"', '"Zoë 家"'))
    space.env["KUBECONFIG"] = "Zoë 家\\config"

    def run(*words):
        return space.spawn(*WINDOWS, *words).finish(patience=800)

    record = run("up", "--json", "--image", image("1.15"), "--ps", 1, "--workers", 1).json
    assert record["metrics"]["test_accuracy"] > 0.85 and "\\" in record["dir"]
    assert run("status", "--json").json["state"] == "succeeded"
    shell = [*WINDOWS, "shell", "ps-0", "--kubeconfig", space.env["KUBECONFIG"], "--", "cat"]
    data = bytes(range(256))
    assert subprocess.run(shell, input=data, capture_output=True, timeout=120).stdout == data

    write(
        "code/run.sh", '#!/bin/sh\ncat "$TRAIN_DIR/at 12:30?"; echo kept >"$TRAIN_DIR/at 12:30?"\n'
    )
    own = ["--image", image("shell"), "--ps", 0, "--workers", 1]
    record = run("up", "--json", *own, "--code", "code", "--command", "./run.sh").json
    assert Path("runs", record["id"], "output", "at 12\uf03a30\uf03f").read_text() == "kept\n"
    assert run("up", "--resume", "last").find(r"\] kept")
    run("down")
    assert space.leftovers() == []
