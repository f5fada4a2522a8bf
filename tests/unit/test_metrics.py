"""The lines here are as Estimators, Keras 2 and Keras 3 print them."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bootstrap.events import Progress
from bootstrap.results.folder import RunFolder
from bootstrap.results.log_parser import LogParser
from bootstrap.results.metrics import curves_of, with_reported_metrics
from bootstrap.results.readings import LineReader
from bootstrap.results.record import Record, TaskRecord
from support import write

ESTIMATOR = """\
INFO:tensorflow:Using config: {'_save_summary_steps': 100, '_log_step_count_steps': 100}
INFO:tensorflow:loss = 2.3025851, step = 0
INFO:tensorflow:global_step/sec: 345.5
I1227 09:00:00.1 140 basic_session_run_hooks.py:260] loss = 0.5, step = 100 (0.289 sec)
INFO:tensorflow:probabilities = [[0.1 0.9]] (0.3 sec)
INFO:tensorflow:Loss for final step: 0.25.
"""
EVALUATED = (
    "INFO:tensorflow:Saving dict for global step 200: accuracy = 0.9, global_step = 200, "
    "label/mean = 1e-05, loss = 0.75\n"
)
KERAS_2 = (
    "Epoch 1/2\n\r 1/10 [==>....] - ETA: 3s - loss: 2.0000 - acc: 0.1000\b\b\b\r"
    "10/10 [======] - 1s 2ms/step - loss: 1.0000 - acc: 0.5000 - val_loss: 0.9000\n"
    "Epoch 2/2\n\r 9/10 [=====>.] - ETA: 0s - loss: 0.6000 - acc: 0.7000\n"
    "Epoch 00002: saving model to a.h5\n"
    "\r10/10 [======] - 1s 2ms/step - loss: 5.0000e-01 - acc: 0.8000 - val_loss: 0.4000\n"
)
KERAS_3 = (
    "Epoch 1/2\n\x1b[1m10/10\x1b[0m \x1b[32m━━━━━━\x1b[0m\x1b[37m\x1b[0m \x1b[1m1s\x1b[0m 2ms/step"
    " - acc: 0.5000 - loss: 1.0000\nEpoch 2/2\n"
    "10/10 ━━━━━━ 0s 2ms/step - acc: 0.8000 - loss: 0.5000\r"
    "10/10 ━━━━━━ 1s 2ms/step - acc: 0.8000 - loss: 0.5000 - val_loss: 0.4000\n"
)
ONE_LINE_EACH = (
    "Epoch 1/2\n10/10 - 1s - loss: 1.0000 - acc: 0.5000\n"
    "Epoch 2/2\n10/10 - 1s - 2ms/step - loss: 0.5000 - acc: 0.8000 - val_loss: 0.4000\n"
)
FITTED = {"loss": 0.5, "acc": 0.8, "val_loss": 0.4}


def collected(tmp_path, metrics_json=None, **logs):
    folder, tasks = RunFolder(tmp_path / "run"), []
    folder.create()
    for role, text in logs.items():
        write(folder.log_path(f"{role}-0"), text)
        tasks.append(TaskRecord(f"{role}-0", "pod", "ip"))
    if metrics_json:
        write(folder.output / "metrics.json", json.dumps(metrics_json))
    return folder.with_output_facts(folder.own(Record(id="run", state="succeeded", tasks=tasks)))


def test_an_estimators_training_and_evaluation_are_kept_apart(tmp_path):
    other = "INFO:tensorflow:loss = 9.0, step = 199 (0.3 sec)\n"
    record = collected(tmp_path, worker=other, chief=ESTIMATOR, evaluator=EVALUATED)
    assert record.metrics == {
        "loss": 0.25,
        "steps_per_second": 345.5,
        "accuracy": 0.9,
        "label/mean": 1e-05,
        "eval_loss": 0.75,
    }
    assert curves_of(record)["accuracy"] == {200: 0.9}


@pytest.mark.parametrize("log", [KERAS_2, KERAS_3, ONE_LINE_EACH, KERAS_2.replace("\n", "\r\n")])
def test_keras_gives_its_last_values_and_a_progress_bar(tmp_path, log):
    record = collected(tmp_path, worker=log)
    assert record.metrics == FITTED
    assert curves_of(record)["val_loss"][20] == 0.4
    events = []
    LogParser(events.append).feed("worker-0", "log", 0, log.encode())
    last = [event for event in events if isinstance(event, Progress)][-1]
    assert (last.step, last.total, last.loss) == (20, 20, 0.5)


@pytest.mark.parametrize(
    ("log", "evaluation"),
    [
        (KERAS_2, "4/4 [======] - 0s 1ms/step - loss: 0.7000 - acc: 0.6000\n"),
        (KERAS_3, " 1/10 ━ 0s - acc: 0.1 - loss: 3.0\r10/10 ━━ 0s - acc: 0.6 - loss: 0.7\n"),
        (ONE_LINE_EACH, "10/10 - 0s - loss: 0.7000 - acc: 0.6000\n"),
    ],
)
def test_what_evaluate_prints_is_not_taken_for_training(tmp_path, log, evaluation):
    metrics = collected(tmp_path, worker=log + evaluation).metrics
    assert metrics == FITTED | {"eval_loss": 0.7, "eval_acc": 0.6}


def test_many_fits_of_one_epoch_are_one_training(tmp_path):
    log = "".join(f"1/2 [=>] - ETA: 1s - loss: 9.0\r2/2 [==] - 1s - loss: {n}.0\n" for n in (3, 2))
    assert curves_of(collected(tmp_path, worker=log))["loss"] == {1: 9, 2: 3, 3: 9, 4: 2}


def test_metrics_json_comes_first_and_a_diverged_loss_is_null(tmp_path):
    log = KERAS_2 + "Epoch 3/3\n10/10 [===] - 1s - loss: nan - acc: 0.1000\n"
    record = collected(tmp_path, {"acc": 0.123}, worker=log)
    assert record.metrics == {"loss": None, "acc": 0.123, "val_loss": 0.4}


@pytest.mark.parametrize(
    ("words", "loss"),
    [
        ("loss: .25", 0.25),
        ("val loss 0.9, train loss 0.1", 0.1),
        ("loss 1,234.5", None),
        ('"Loss": -2e-3.', -0.002),
    ],
)
def test_a_loss_is_read_rightly_or_not_at_all(words, loss):
    assert LineReader().read(f"global step: 1 {words}").values.get("loss") == loss


def test_other_lines_give_no_metrics(tmp_path):
    log = "step = 5\n12/27 - 3s\n1/1 [===] - 0s 20ms/step\nlearning_rate = 0.1, steps = 5\n"
    assert collected(tmp_path, worker=log).metrics == {}


def test_the_record_stays_small_whatever_is_printed(tmp_path):
    log = "".join(f"metric_{n} = 1.0, step = {n}\n" for n in range(5000))
    assert len(collected(tmp_path, worker=log).metrics) == 200


def test_a_broken_tensorboard_costs_only_a_warning(tmp_path, monkeypatch):
    write("site/tensorboard/__init__.py", "raise TypeError('another protobuf')")
    monkeypatch.syspath_prepend(tmp_path / "site")
    for name in [name for name in sys.modules if name.startswith("tensorboard")]:
        monkeypatch.delitem(sys.modules, name)
    write("output/events.out.tfevents.1", "")
    record = Record(id="run", state="succeeded", settings={"script": "a"}, metrics={"score": 1})
    record = with_reported_metrics(record, tmp_path)
    assert record.metrics == {"score": 1} and "another protobuf" in record.warnings[0]["message"]


WORDS = ["Epoch ", "1", "/", "0", " - ", "loss", ": ", " = ", "step", "1e999", "[=]", "nan", " "]


@given(st.lists(st.lists(st.sampled_from([*WORDS, "Unknown", "global step: "])).map("".join)))
def test_no_line_breaks_the_reader(lines):
    for reading in filter(None, map(LineReader().read, lines)):
        assert all(isinstance(value, float) for value in reading.values.values())
