import json
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from harness import lab
from harness.command import BOOTSTRAP, Command
from mnist_replica.data import SAMPLE
from support import ROOT, TRAINERS, log_of, run, start, write
from support.browser import await_text, open_page
from support.clusters import archive


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The records of two real runs, in one runs folder."""
    folder = tmp_path_factory.mktemp("trained")

    def up(*words):
        job = [*BOOTSTRAP, "up", "--local", "--json", "--ps", 1, *words]
        return Command(job, folder, {}).finish().json

    return up("--label", 'v1 "$HOME" \\', "--workers", 1), up(
        "--label", "sync", "--", "--sync_replicas"
    )


@pytest.fixture
def runs(trained):
    return shutil.copytree(Path(trained[0]["dir"]).parent, Path("runs"))


def test_local_runs_train(trained):
    for record in trained:
        assert record["metrics"]["test_accuracy"] > 0.87
        assert Path(record["dir"], "output", "model", "saved_model.pb").exists()


def test_resuming_as_another_model_is_explained(trained):
    words = ["--resume", trained[0]["dir"], "--", "--hidden_units=7"]
    record = run("up", "--json", *words, code=1).json
    assert "belongs to another model" in log_of(record, "worker-0")


def test_runs_are_compared_and_a_damaged_one_hides_no_other(trained, runs):
    write(runs / "damaged/run.json", "{")
    listed = run("runs", "--json", "--plot", "curves.svg")
    assert [each["id"] for each in listed.json["runs"]] == [each["id"] for each in trained]
    assert [each["differs"] for each in listed.json["runs"]] == [
        "--workers 1",
        "-- --sync_replicas",
    ]
    assert "Cannot read the run in" in listed.text
    assert f"{trained[1]['metrics']['test_accuracy']:.2%}" in listed.text
    assert "sync" in Path("curves.svg").read_text()


def test_tensorboard_shows_the_run_folders_in_a_browser(trained, runs):
    board = start("tensorboard", "--port", 0)
    try:
        url = board.expect("TensorBoard is at http://127.0.0.1").text.split()[-1]
        with open_page(url) as browser:
            await_text(browser, f"sync ({trained[1]['id']})", reload=True)
            await_text(browser, "test_accuracy")
        board.process.send_signal(signal.SIGINT)
        board.finish()
    finally:
        board.kill()


def test_package_writes_a_context_and_spares_other_files(runs):
    said = run("package", "sync", "--tag", "digits:2", "--out", "context").text
    assert "input  images: float [-1, 784]" in said and "output classes: int64 [-1]" in said
    program = shlex.split(re.search(r"python -c .*", said)[0])[2]
    request = json.loads(Command([sys.executable, "-c", program], Path.cwd(), {}).finish().stdout)
    assert request == {"instances": [{"images": [0.0] * 784}]}
    assert "COPY model /models/digits/1" in Path("context/Dockerfile").read_text()
    assert Path("context/model/saved_model.pb").exists()
    assert (
        "has other files in it"
        in run("package", "last", "--tag", "a:1", "--out", runs, code=2).text
    )
    assert "NAME:VERSION" in run("package", "last", "--tag", "Digits", code=2).text


def test_the_packaged_image_holds_the_model_with_its_recorded_accuracy(trained, runs):
    base = archive("1.15")
    inside = [sys.executable, ROOT / "tests/support/build_and_score.py", base, trained[0]["id"]]
    docker = Command([lab.SCRIPTS / "with-docker", *inside, TRAINERS, SAMPLE], Path.cwd(), {})
    found, accuracy = docker.finish().json, trained[0]["metrics"]["test_accuracy"]
    assert found["accuracy"] == pytest.approx(accuracy, abs=0.002)
    labels = found["labels"]
    assert (labels["org.opencontainers.image.version"], labels["bootstrap.data"]) == ("7", "sample")
    assert labels["bootstrap.label"] == trained[0]["label"]
    assert float(labels["bootstrap.accuracy"]) == accuracy
    assert json.loads(labels["bootstrap.settings"])["workers"] == 1
