"""The two ways in which the workers' gradients become updates: one by one, or averaged.

Each has a `step` tensor, which trains on one batch and gives the global step after it.
"""

import argparse
import contextlib
import threading
from typing import Any

from mnist_replica.adam import Adam
from mnist_replica.flags import Task
from mnist_replica.model import Model
from mnist_replica.tf1 import tf


class AsyncUpdates:
    """Every worker applies its gradient at once, whatever the others have done meanwhile."""

    def __init__(self, flags: argparse.Namespace, task: Task, model: Model) -> None:
        self._train_steps: int = flags.train_steps
        self._rank, self._workers = task.rank, len(task.replicas)
        self.step = model.minimize_with(Adam(flags.learning_rate))

    def lead(self, session: Any, first_step: int) -> None:
        """The chief has nothing to coordinate."""

    def begin(self, session: Any, first_step: int) -> bool:
        """Is there a step left for this worker?"""
        return first_step + self._rank < self._train_steps

    def is_last(self, global_step: int) -> bool:
        # Each of the last numbers sends one worker home, so the total is exactly train_steps.
        return global_step > self._train_steps - self._workers


class SyncUpdates:
    """The PS average `replicas_to_aggregate` gradients, and the chief applies that average.

    A worker hands in its gradient, then waits for a token that holds the new global step. With
    more workers than gradients needed, the rest are backups: a late gradient is dropped.
    """

    def __init__(self, flags: argparse.Namespace, task: Task, model: Model) -> None:
        self._train_steps: int = flags.train_steps
        workers = len(task.replicas)
        needed = flags.replicas_to_aggregate or workers
        self._optimizer = tf.train.SyncReplicasOptimizer(Adam(flags.learning_rate), needed, workers)
        self.step = model.minimize_with(self._optimizer)
        (self._apply_average,) = self._optimizer.get_chief_queue_runner().enqueue_ops
        self._first_tokens = self._optimizer.get_init_tokens_op(max(0, needed - workers))
        self._last_tokens = self._optimizer.get_init_tokens_op(max(workers, needed))
        if hasattr(self._optimizer.ready_for_local_init_op, "mark_used"):
            self._optimizer.ready_for_local_init_op.mark_used()  # or 2.x complains at exit

    def lead(self, session: Any, first_step: int) -> None:
        session.run(self._optimizer.chief_init_op)
        session.run(self._first_tokens)
        threading.Thread(target=self._apply_all, args=(session, first_step), daemon=True).start()

    def _apply_all(self, session: Any, first_step: int) -> None:
        # A lost PS fails the main thread's step too, and that thread reports it.
        with contextlib.suppress(tf.errors.OpError, RuntimeError):
            for _ in range(first_step, self._train_steps):
                session.run(self._apply_average)
            session.run(self._last_tokens)  # frees a backup worker that still waits

    def begin(self, session: Any, first_step: int) -> bool:
        session.run(self._optimizer.local_step_init_op)
        return first_step < self._train_steps

    def is_last(self, global_step: int) -> bool:
        return global_step >= self._train_steps
