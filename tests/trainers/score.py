"""score.py MODEL DATA: the test accuracy of a SavedModel, through its serving signature."""

import gzip
import sys

import numpy as np
import tensorflow as tf


def read(name, header_bytes):
    with gzip.open(f"{sys.argv[2]}/t10k-{name}-ubyte.gz") as file:
        return np.frombuffer(file.read(), np.uint8, offset=header_bytes)


tf.compat.v1.enable_eager_execution()
model = tf.compat.v2.saved_model.load(sys.argv[1])
images = tf.constant(read("images-idx3", 16).reshape(-1, 784) / np.float32(255))
scores = model.signatures["serving_default"](images=images)["scores"]
print(np.mean(np.argmax(scores, 1) == read("labels-idx1", 8)))
