"""Reads steps and metrics in the lines that TensorFlow programs already print. Pure.

worker-0: loss 0.31, training step 40 done (global step: 81)          the classic trainers
INFO:tensorflow:loss = 0.31, step = 100 (0.25 sec)                     an Estimator
INFO:tensorflow:Saving dict for global step 300: accuracy = 0.9        its evaluation
40/60 [=====>...] - ETA: 1s - loss: 0.31 - accuracy: 0.9               Keras
"""

import re
from dataclasses import dataclass, field

MAX_LINE = 4000
NAME = r"[A-Za-z_][\w/.@-]{0,99}"
NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|inf)"
COUNT = r"\d{1,18}"

MAY_MATTER = re.compile(r"step|Epoch | - ")
GLOBAL_STEP = re.compile(rf"global step: ({COUNT})")
OWN_STEP = re.compile(rf"training step ({COUNT}) done")
LOSS = re.compile(
    rf"(?<!val )(?<!test )(?<!validation )\bloss[^\w.+-]{{1,3}}({NUMBER})(?!\w|[.,]\d)",
    re.IGNORECASE,
)
PAIR = re.compile(rf"(?<![\w/.@-])({NAME}) = ({NUMBER})(?=,| \(|\s*$)")
ESTIMATOR_STEP = re.compile(rf"(?<![\w/])(?:global_)?step = ({COUNT})(?=,| \(|\s*$)")
INTERVAL = re.compile(r"\((\d+\.\d+) sec\)")
EVALUATION = re.compile(rf"Saving dict for global step ({COUNT}): (.*)")
FINAL_LOSS = re.compile(rf"Loss for final step: ({NUMBER})")
ESTIMATOR_RATE = re.compile(rf"global_step/sec: ({NUMBER})")
EPOCH = re.compile(rf"\s*Epoch ({COUNT})/({COUNT})\s*$")
BATCH = re.compile(rf"\s*({COUNT})/({COUNT}|Unknown) +(?:(\[[=>.]+\]|━+|=+)|-|\d+s) ")
KERAS_PAIR = re.compile(rf" - ({NAME}): ({NUMBER})(?=\s|$)")


@dataclass(frozen=True)
class Reading:
    """What one line says."""

    step: int | None
    values: dict[str, float] = field(default_factory=dict)
    is_evaluation: bool = False
    total: int | None = None
    """The step at which training ends."""
    own_step: int | None = None
    """The steps that this task has taken, where `step` counts those of all."""
    interval: float | None = None
    """Seconds since this task's previous line of the kind."""


class LineReader:
    """For one task's log, in order: a Keras line means little without those before it."""

    def __init__(self) -> None:
        self._epoch, self._epochs = 1, 0
        self._batches: int | None = None
        self._batch = 0
        self._is_epoch_open = True
        self._is_evaluating = False

    def read(self, line: str) -> Reading | None:
        if len(line) > MAX_LINE or not MAY_MATTER.search(line):
            return None
        return classic(line) or estimator(line) or self._keras(line)

    def _keras(self, line: str) -> Reading | None:
        if header := EPOCH.match(line):
            self._epoch, self._epochs = int(header[1]), int(header[2])
            self._is_epoch_open, self._is_evaluating = True, False
            return None
        bar, values = BATCH.match(line), numbers(KERAS_PAIR, line)
        if not (bar and values):
            # Old versions print no count of batches with verbose=2.
            is_summary = self._epochs and values and re.match(r"( - )?\d+s - ", line)
            return Reading(self._epoch, values, total=self._epochs) if is_summary else None
        batch, batches = int(bar[1]), None if bar[2] == "Unknown" else int(bar[2])
        if not self._is_epoch_open:
            self._begin_bar(batch, batches, is_drawn=bool(bar[3]))
        if self._is_evaluating:
            return Reading(self._step(), values, is_evaluation=True)
        self._batch, self._batches = batch, batches or self._batches
        self._is_epoch_open = batch != batches
        total = batches and batches * max(self._epochs, self._epoch)
        return Reading(self._step(), values, total=total)

    def _begin_bar(self, batch: int, batches: int | None, is_drawn: bool) -> None:
        """A line after an epoch's end, with no heading. `evaluate` draws the same bar as `fit`."""
        is_same_length = batches == self._batches
        if is_same_length and batch == batches and is_drawn and not self._is_evaluating:
            return  # the epoch's last line is drawn again, with the validation's values
        # A `fit` of one epoch has no heading, and some scripts call it again and again.
        self._is_evaluating = bool(self._epochs) or not is_same_length
        if not self._is_evaluating:
            self._epoch += 1

    def _step(self) -> int:
        return (self._epoch - 1) * (self._batches or 0) + self._batch


def classic(line: str) -> Reading | None:
    step = GLOBAL_STEP.search(line)
    if not step:
        return None
    loss, own = LOSS.search(line), OWN_STEP.search(line)
    values = {"loss": float(loss[1])} if loss else {}
    return Reading(int(step[1]), values, own_step=int(own[1]) if own else None)


def estimator(line: str) -> Reading | None:
    if found := EVALUATION.search(line):
        return Reading(int(found[1]), numbers(PAIR, found[2]), is_evaluation=True)
    if found := FINAL_LOSS.search(line):
        return Reading(None, {"loss": float(found[1])})
    if found := ESTIMATOR_RATE.search(line):
        return Reading(None, {"steps_per_second": float(found[1])})
    if (found := ESTIMATOR_STEP.search(line)) and (values := numbers(PAIR, line)):
        interval = INTERVAL.search(line)
        return Reading(int(found[1]), values, interval=float(interval[1]) if interval else None)
    return None


def numbers(pair: re.Pattern[str], text: str) -> dict[str, float]:
    found = pair.findall(text)
    return {name: float(value) for name, value in found if name not in ("step", "global_step")}
