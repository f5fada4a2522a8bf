"""A between-graph image classifier that measures its own speed, in images per second.

bootstrap up --code examples/image_classifier --script classifier.py -- --network tiny
"""

import argparse
import json
import os
import time
from typing import Any

import pictures
from networks import NETWORKS, tf, variable

CHECKPOINT_SECONDS = 30


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in "ps_hosts", "worker_hosts", "job_name":
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--task_index", type=int, required=True)
    parser.add_argument("--network", choices=list(NETWORKS), default="resnet50")
    parser.add_argument("--records", help="a folder of TFRecords (default: synthetic images)")
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--train_steps", type=int, default=100)
    return parser.parse_args()


def make_loss(flags: argparse.Namespace) -> Any:
    network, side = NETWORKS[flags.network]
    if flags.records:
        dataset = pictures.recorded(flags.records, side, flags.task_index)
    else:
        dataset = pictures.synthetic(side, flags.task_index)
    batches = dataset.batch(flags.batch_size, drop_remainder=True).prefetch(1)
    images, labels = tf.data.make_one_shot_iterator(batches).get_next()
    logits = network(tf.cast(images, tf.float32) / 255)
    return tf.losses.sparse_softmax_cross_entropy(labels, logits)


class Worker:
    def __init__(self, flags: argparse.Namespace, cluster: Any, target: Any) -> None:
        self._flags, self._workers = flags, len(cluster["worker"])
        self._folder, self._is_chief = os.environ["TRAIN_DIR"], flags.task_index == 0
        device = f"/job:worker/task:{flags.task_index}"
        with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=device)):
            self._step = tf.Variable(0, name="global_step", trainable=False, use_resource=False)
            self._loss = make_loss(flags)
            self._train = tf.train.MomentumOptimizer(0.02, 0.5).minimize(self._loss, self._step)
            self._state = tf.global_variables()
            self._warm_workers = variable("warm_workers", [], tf.zeros_initializer())
        with tf.device(device + "/cpu:0"):  # the chief writes it, so no shared volume is needed
            self._saver = tf.train.Saver(self._state, max_to_keep=2, save_relative_paths=True)
        config = tf.ConfigProto(allow_soft_placement=True, device_filters=["/job:ps", device])
        self._session = tf.Session(target, config=config)

    def set_variables(self) -> None:
        if self._is_chief:
            if tf.train.latest_checkpoint(self._folder):
                self._saver.restore(self._session, tf.train.latest_checkpoint(self._folder))
            else:
                self._session.run(tf.variables_initializer(self._state))
            self._session.run(self._warm_workers.initializer)
        self._wait_until(tf.is_variable_initialized(self._warm_workers))

    def warm_up(self) -> None:
        """A first step is slow. The clock starts once every worker has taken one."""
        arrive = tf.assign_add(self._warm_workers, 1, use_locking=True)
        are_all_warm = tf.equal(self._warm_workers, self._workers)
        self._train_once()
        self._session.run(arrive)
        self._wait_until(are_all_warm)

    def train(self) -> None:
        first_step = step = int(self._session.run(self._step))
        began = saved_at = time.monotonic()
        while step < self._flags.train_steps:
            step = self._train_once()
            if self._is_chief and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                saved_at = time.monotonic()
                self._save(step)
        if self._is_chief:
            rate = (step - first_step) * self._flags.batch_size / (time.monotonic() - began)
            print(f"{rate:.1f} images/s on {self._workers} workers")
            self._save(step)
            with open(os.path.join(self._folder, "metrics.json"), "w") as file:
                json.dump({"images_per_second": rate, "global_step": step}, file)

    def _train_once(self) -> int:
        _, loss, step = self._session.run([self._train, self._loss, self._step])
        print(f"loss {loss:.4f} (global step: {step})")
        return int(step)

    def _save(self, step: int) -> None:
        path = os.path.join(self._folder, "model.ckpt")
        self._saver.save(self._session, path, step, write_meta_graph=False)

    def _wait_until(self, condition: Any) -> None:
        while not self._session.run(condition):
            time.sleep(0.05)


def main() -> None:
    tf.disable_eager_execution()
    flags = parse_flags()
    cluster = {"ps": flags.ps_hosts.split(","), "worker": flags.worker_hosts.split(",")}
    server = tf.train.Server(cluster, flags.job_name, flags.task_index)
    if flags.job_name == "ps":
        server.join()
    worker = Worker(flags, cluster, server.target)
    worker.set_variables()
    worker.warm_up()
    worker.train()


if __name__ == "__main__":
    main()
