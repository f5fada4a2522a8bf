"""MNIST with no parameter server: each worker has all the weights, and gradients are all-reduced.

The loop is written out because Keras 3's `fit` fails under MultiWorkerMirroredStrategy.
"""

import argparse
import gzip
import json
import os
from typing import Any, Dict, Tuple

import numpy as np
import tensorflow as tf

BATCH_SIZE, LEARNING_RATE = 64, 0.5


def read_digits(part: str) -> Tuple[Any, Any]:
    def read(name: str, header_bytes: int) -> Any:
        with gzip.open(os.path.join(os.environ["DATA_DIR"], f"{part}-{name}-ubyte.gz")) as file:
            return np.frombuffer(file.read(), np.uint8, offset=header_bytes)

    images = read("images-idx3", 16).reshape(-1, 784) / np.float32(255)
    return images, read("labels-idx1", 8).astype(np.int32)


def predict(weights: Any, images: Any) -> Any:
    hidden_w, hidden_b, out_w, out_b = weights
    return tf.nn.relu(images @ hidden_w + hidden_b) @ out_w + out_b


def train(strategy: Any, train_steps: int) -> Any:
    tf.random.set_seed(0)  # so that every run gives the same model
    with strategy.scope():
        shapes = [(784, 100), (100,), (100, 10), (10,)]
        weights = [tf.Variable(tf.random.normal(shape, stddev=0.05)) for shape in shapes]

    def gradients_of(images: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = predict(weights, images)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        return loss, tape.gradient(loss, weights)

    def step(images: Any, labels: Any) -> Any:
        loss, gradients = strategy.run(gradients_of, (images, labels))
        for weight, gradient in zip(weights, gradients):
            weight.assign_sub(LEARNING_RATE * strategy.reduce("MEAN", gradient, axis=None))
        return strategy.reduce("MEAN", loss, axis=None)

    compiled_step = tf.function(step)
    images, labels = read_digits("train")
    random = np.random.default_rng(strategy.cluster_resolver.task_id)
    for number in range(1, train_steps + 1):
        batch = random.integers(len(labels), size=BATCH_SIZE)
        loss = compiled_step(images[batch], labels[batch])
        if number % 50 == 0 or number == train_steps:
            print(f"loss {float(loss):.4f} (global step: {number})")
    return [weight.numpy() for weight in weights]


def export(weights: Any, folder: str) -> None:
    """From plain values, so that the other workers need not take part in the saving."""

    def serve(images: Any) -> Dict[str, Any]:
        return {"scores": tf.nn.softmax(predict(weights, images))}

    model = tf.Module()
    model.serve = tf.function(serve, input_signature=[tf.TensorSpec([None, 784], name="images")])
    tf.saved_model.save(model, folder, signatures=model.serve)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--train_steps", type=int, default=200)
    train_steps = parser.parse_args().train_steps
    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # reads TF_CONFIG
    weights = train(strategy, train_steps)
    if not strategy.cluster_resolver.task_id:
        images, labels = read_digits("t10k")
        accuracy = float(np.mean(np.argmax(predict(weights, images), 1) == labels))
        export(weights, os.path.join(os.environ["TRAIN_DIR"], "model"))
        with open(os.path.join(os.environ["TRAIN_DIR"], "metrics.json"), "w") as file:
            json.dump({"test_accuracy": accuracy, "global_step": train_steps}, file)


if __name__ == "__main__":
    main()
