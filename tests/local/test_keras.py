import re
from pathlib import Path

import pytest

import bootstrap
from bootstrap.events import Progress
from bootstrap.results.metrics import with_reported_metrics
from support import TRAINERS, log_of, run


def test_an_unedited_keras_program_has_a_progress_bar_and_its_own_metrics():
    events, script = [], str(TRAINERS / "keras_fit.py")
    job = bootstrap.Settings(local=True, ps=0, workers=1, script=script, host_flags=False)
    record = bootstrap.up(job, events.append)
    last = [event for event in events if isinstance(event, Progress)][-1]
    assert (last.step, last.total) == (60, 60)
    truth = re.search(r"Truth: (.*)", log_of(record.to_json(), "worker-0"))[1].split()
    val_loss, loss, eval_loss = (pytest.approx(float(each), abs=1e-4) for each in truth)
    found = record.metrics
    assert (found["val_loss"], found["loss"], found["eval_loss"]) == (val_loss, loss, eval_loss)
    assert "val_accuracy" in run("runs").stdout

    # With no log, the event files alone give the same, even if the last one is cut.
    Path(record.dir, "logs/worker-0.log").unlink()
    with next(Path(record.dir).glob("output/train/*tfevents*")).open("ab") as file:
        file.write(b"cut")
    bare = bootstrap.Record(id="", state="succeeded", settings=record.settings)
    found = with_reported_metrics(bare, Path(record.dir)).metrics
    assert (found["val_loss"], found["loss"]) == (val_loss, loss)
    run("runs", "--plot", "curves.svg", "--metric", "val_accuracy", "--metric", "loss")
    assert "val_accuracy" in Path("curves.svg").read_text()
