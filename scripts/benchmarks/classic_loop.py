"""The baseline for steps/s: four variables, a feed_dict of floats, and a line for each step."""

import argparse
import gzip
import json
import os
import time
from typing import Any

import numpy as np
import tensorflow

tf = tensorflow.compat.v1
tf.disable_eager_execution()


def read(name: str, header_bytes: int) -> Any:
    with gzip.open(os.path.join(os.environ["DATA_DIR"], name)) as file:
        return np.frombuffer(file.read(), np.uint8, offset=header_bytes)


def variable(value: Any, trainable: bool = True) -> Any:
    return tf.Variable(value, trainable=trainable, use_resource=False)


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in "ps_hosts", "worker_hosts", "job_name":
        parser.add_argument(f"--{name}")
    for name in "task_index", "train_steps":
        parser.add_argument(f"--{name}", type=int)
    flags = parser.parse_args()
    cluster = {"ps": flags.ps_hosts.split(","), "worker": flags.worker_hosts.split(",")}
    server = tf.train.Server(cluster, flags.job_name, flags.task_index)
    if flags.job_name == "ps":
        server.join()

    all_images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784) / np.float32(255)
    all_labels = read("train-labels-idx1-ubyte.gz", 8).astype(np.int32)
    worker = f"/job:worker/task:{flags.task_index}"
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=worker)):
        global_step = variable(0, trainable=False)
        hid_w = variable(tf.truncated_normal([784, 100], stddev=1 / 28))
        hid_b = variable(tf.zeros([100]))
        sm_w = variable(tf.truncated_normal([100, 10], stddev=0.1))
        sm_b = variable(tf.zeros([10]))
        images, labels = tf.placeholder(tf.float32, [None, 784]), tf.placeholder(tf.int32, [None])
        logits = tf.nn.xw_plus_b(tf.nn.relu(tf.nn.xw_plus_b(images, hid_w, hid_b)), sm_w, sm_b)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        train = tf.train.AdamOptimizer(0.01).minimize(tf.reduce_sum(losses), global_step)

    session = tf.Session(server.target, config=tf.ConfigProto(device_filters=["/job:ps", worker]))
    unset = tf.report_uninitialized_variables()
    if flags.task_index == 0:
        session.run(tf.global_variables_initializer())
    while len(session.run(unset)):
        time.sleep(0.02)

    began, step, local_step = time.monotonic(), 0, 0
    while step < flags.train_steps:
        start = local_step * 100 % (len(all_labels) - 100)
        feed = {images: all_images[start : start + 100], labels: all_labels[start : start + 100]}
        _, step = session.run([train, global_step], feed)
        local_step += 1
        print(f"training step {local_step} done (global step: {step})")
    if flags.task_index == 0:
        with open(os.path.join(os.environ["TRAIN_DIR"], "metrics.json"), "w") as file:
            json.dump({"steps_per_second": int(step) / (time.monotonic() - began)}, file)


if __name__ == "__main__":
    main()
