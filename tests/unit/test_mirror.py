"""The mirror and pod/files.sh on a real `sh`, with the trainer's saves placed at chosen moments."""

import os
import shutil
import subprocess
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bootstrap.hosts.transfer import file_names, write_history
from bootstrap.hosts.transfer.checkpoints import restart_point
from bootstrap.hosts.transfer.mirror import CheckpointSync
from bootstrap.hosts.transfer.pod_files import Listing, PodFiles, Stat
from bootstrap.kube import STDOUT
from support import write

LARGE = 2**21
DATA = ".data-00000-of-00001"


class Pod:
    """A shell as `PodFiles` wants it. `during_copy` runs just before files are sent."""

    def __init__(self, process):
        self._process, self.during_copy, self.sent = process, lambda: None, []
        self.files = PodFiles(self)
        folders = (str(Path(name).absolute()) for name in ("train", "scratch"))
        self.sync = CheckpointSync(*folders, Path("run/output"), can_link=True)

    def write(self, data):
        if data.startswith(b"pack "):
            self.sent.append(data.decode())
            self.during_copy()
        self._process.stdin.write(data)
        self._process.stdin.flush()

    def output(self):
        return ((STDOUT, data) for data in iter(lambda: self._process.stdout.read1(2**16), b""))

    def update(self):
        self.sync.update(self.files)
        return sorted(os.listdir("run/output")) if os.path.isdir("run/output") else []


@pytest.fixture
def pod():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["sh"], **pipes) as process:
        yield Pod(process)


def save(step, size=1, keep=5, named=None):
    write(f"train/c-{step}{DATA}", b"d" * size)
    write(f"train/c-{step}.index", "i")
    index = f'model_checkpoint_path: "{Path.cwd()}/train/c-{named or step}"'
    os.replace(write("train/index.tmp", index), "train/checkpoint")
    for path in Path("train").glob(f"c-{step - keep}.*"):
        path.unlink()


def copied(name):
    return Path("run/output", name).read_text()


def test_the_newest_comes_first_and_alone_and_older_ones_when_there_is_time(pod):
    for step in 1, 2, 3:
        save(step, LARGE)
    assert pod.update() == [f"c-3{DATA}", "c-3.index", "checkpoint"]
    assert copied("checkpoint") == 'model_checkpoint_path: "c-3"'
    assert "c-2.index" in pod.update() and "c-1.index" in pod.update()
    sent = len(pod.sent)
    pod.update()
    assert len(pod.sent) == sent


def test_a_checkpoint_that_is_deleted_during_its_copy_still_comes(pod):
    save(1, keep=1)
    steps = iter(range(2, 99))
    pod.during_copy = lambda: save(next(steps), keep=1)
    for step in 1, 2, 3:
        assert pod.update() == [f"c-{step}{DATA}", f"c-{step}.index", "checkpoint"]
        assert copied("checkpoint") == f'model_checkpoint_path: "c-{step}"'


@pytest.mark.parametrize("half", [f"c-2{DATA}", "c-2.index", "c-2.data-00000-of-00002"])
def test_half_a_checkpoint_never_replaces_a_whole_one(pod, half):
    save(1, named=2)
    write(f"train/{half}", "x")
    assert pod.update() == [f"c-1{DATA}", "c-1.index", "checkpoint"]
    assert copied("checkpoint").startswith('model_checkpoint_path: "c-1"')
    for path in Path("train").glob("c-1.*"):
        path.unlink()
    assert pod.update() == pod.update() == [f"c-1{DATA}", "c-1.index", "checkpoint"]


def test_an_index_without_a_checkpoint_comes_only_with_the_last_copy(pod):
    write("train/checkpoint", 'model_checkpoint_path: "on-the-ps"')
    assert pod.update() == []
    assert pod.sync.collect(pod.files) == []
    assert "on-the-ps" in copied("checkpoint")


def test_a_file_that_is_rewritten_during_every_copy_still_comes_whole(pod):
    texts = iter(str(number) * (number + 1) for number in range(1, 9))
    write("train/model.h5", "0")
    pod.during_copy = lambda: write("train/model.h5", next(texts))
    assert pod.update() == []
    assert pod.update() == ["model.h5"] and copied("model.h5") == "11"


def test_a_numbered_file_that_is_still_written_is_never_copied(pod, monkeypatch):
    monkeypatch.setattr(write_history, "HELD_OPEN_SECONDS", 0)
    write("train/weights.1.h5", "whole")
    assert pod.update() == ["weights.1.h5"]
    with open("train/weights.2.h5", "w"):
        os.remove("train/weights.1.h5")
        assert pod.update() == pod.update() == ["weights.1.h5"]
    assert pod.update() == ["weights.2.h5"]


def test_a_file_that_stays_open_is_copied_and_holds_up_no_pruning(pod, monkeypatch):
    monkeypatch.setattr(write_history, "HELD_OPEN_SECONDS", 0)
    with write("train/notes", "").open("w") as notes:
        for step in range(1, 5):
            print(step, file=notes, flush=True)
            save(step, keep=1)
            assert pod.update() == [f"c-{step}{DATA}", f"c-{step}.index", "checkpoint", "notes"]
    assert copied("notes") == "1\n2\n3\n4\n"


def test_a_file_that_is_reopened_and_held_is_copied_but_not_while_it_is_refilled(pod, monkeypatch):
    monkeypatch.setattr(write_history, "HELD_OPEN_SECONDS", 0)
    write("train/model.h5", "seed")
    pod.update()
    with open("train/model.h5", "a"):
        for saved, expected in ("aaaa", "aaaa"), ("b", "aaaa"), ("bbbb", "bbbb"):
            write("train/model.h5", saved)
            pod.update()
            assert copied("model.h5") == expected


def test_a_large_first_save_comes_at_the_first_try_although_it_is_rewritten(pod):
    write("train/model.h5", "a" * LARGE)
    pod.during_copy = lambda: write("train/model.h5", "b" * LARGE)
    assert pod.update() == ["model.h5"] and copied("model.h5") == "a" * LARGE


@pytest.mark.parametrize("name", ["events.out.tfevents.1", "history.csv"])
def test_a_large_log_comes_in_pieces_between_the_checkpoints(pod, name):
    log = "".join(f"{number}\n" for number in range(400_000))
    write(f"train/{name}", log)
    for step in 1, 2, 3:
        save(step)
        assert f"c-{step}.index" in pod.update()
        assert copied(name) == log[: step * 2**20]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["graph.pbtxt", "c-1.index", f"c-1{DATA}", "checkpoint"], ("c-1", True)),
        (["weights.9.h5", "weights.10.h5", "config.json"], ("weights.10.h5", True)),
        (["graph.pbtxt", "events.out.tfevents.1"], ("graph.pbtxt", False)),
        (["events.out.tfevents.1"], None),
    ],
)
def test_what_a_restart_is_said_to_use(names, expected):
    found = restart_point(Listing({name: Stat(name, 1, 5) for name in names}, now=9))
    assert (found and (found.name, found.is_recognised)) == expected


def test_a_supervisor_that_slept_in_a_copy_leaves_its_successors_files(pod):
    write("train/model.h5", "old")
    pod.during_copy = lambda: write("run/output/model.h5", "final")
    pod.update()
    assert copied("model.h5") == "final"


def test_the_last_copy_is_exact_and_names_what_it_leaves_out(pod):
    for name in "was-file", "was-folder/inside", "deleted":
        write(f"train/{name}", "1")
    pod.update()
    shutil.rmtree("train")
    for name in "was-file/inside", "was-folder", "it's $odd\n":
        write(f"train/{name}", "2")
    os.symlink("was-folder", "train/link")
    os.mkfifo("train/pipe")
    assert pod.sync.collect(pod.files) == ["link", "pipe"]
    assert sorted(os.listdir("run/output")) == ["it's $odd\n", "was-file", "was-folder"]
    assert copied("was-file/inside") == copied("was-folder") == "2"


def test_windows_keeps_names_that_it_refuses_in_another_form(pod, monkeypatch):
    monkeypatch.setattr(file_names, "IS_WINDOWS", True)
    for name in f"12:30/c?-1{DATA}", "12:30/c?-1.index", "aux.txt", "a\\b", "end.":
        write(f"train/{name}", name)
    write("train/12:30/checkpoint", f'model_checkpoint_path: "{Path.cwd()}/train/12:30/c?-1"')
    pod.update()
    assert copied("12\uf03a30/checkpoint") == 'model_checkpoint_path: "c?-1"'
    assert pod.sync.collect(pod.files) == []
    assert sorted(os.listdir("run/output")) == [
        "12\uf03a30",
        "a\uf05cb",
        "end\uf02e",
        "\uf061ux.txt",
    ]
    assert copied("12\uf03a30/c\uf03f-1.index") == "12:30/c?-1.index"


@given(
    st.lists(st.sampled_from([*'<>:"\\|?*. \n/aé', "nul", "COM1", "Con"]), min_size=1).map("".join)
)
def test_every_name_has_a_form_for_windows_and_comes_back(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_names, "IS_WINDOWS", True)
        local = file_names.local_name(name)
        assert file_names.pod_name(local) == name
    for part in filter(None, local.split("/")):
        assert PureWindowsPath(part).parts == (part,) and part[-1] not in ". "
        assert not set(part) & set('<>:"|?*\n')
        assert (
            part.partition(".")[0].strip().upper() not in ("NUL", "COM1", "CON") or part[0] == " "
        )
