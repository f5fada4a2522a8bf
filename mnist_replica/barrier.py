"""Workers meet before and after training, at three queues that live on the first PS.

So a worker that starts late still takes part, and the chief evaluates the final weights.
"""

from typing import Any

from mnist_replica.flags import Task
from mnist_replica.server import waiting_for
from mnist_replica.tf1 import tf


class SharedQueue:
    """A queue that every worker's graph shares, because they all give it the same name."""

    def __init__(self, name: str, capacity: int) -> None:
        with tf.device("/job:ps/task:0"):
            queue = tf.FIFOQueue(capacity, tf.int64, shapes=[], shared_name=name)
            self._value = tf.placeholder(tf.int64, [])
            self._send = queue.enqueue(self._value)
            self._receive = queue.dequeue()

    def send(self, session: Any, value: int = 0) -> None:
        session.run(self._send, {self._value: value})

    def receive(self, session: Any) -> int:
        return int(session.run(self._receive))


class Barrier:
    """The chief calls `open` and `close`. Each other worker calls `join` and `leave`."""

    def __init__(self, task: Task) -> None:
        self._others = range(len(task.replicas) - 1)
        self._ready, self._go, self._done = (
            SharedQueue(name, len(task.replicas)) for name in ("ready", "go", "done")
        )

    def open(self, session: Any, first_step: int) -> None:
        """The chief waits for all the others, then tells them where training starts."""
        with waiting_for("the other workers"):
            for _ in self._others:
                self._ready.receive(session)
        for _ in self._others:
            self._go.send(session, first_step)

    def join(self, session: Any) -> int:
        self._ready.send(session)
        with waiting_for("the chief"):
            return self._go.receive(session)

    def leave(self, session: Any) -> None:
        self._done.send(session)

    def close(self, session: Any) -> None:
        for _ in self._others:
            self._done.receive(session)
