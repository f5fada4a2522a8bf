"""Synthetic images, noise whose tint tells the class: made on the fly, or read from TFRecords.

`python pictures.py FOLDER` writes the records.
"""

import os
import sys
from typing import Any, Tuple

import numpy as np
import tensorflow as tf
from networks import CLASSES

SHARDS, SHARD_IMAGES, STORED_SIDE = 4, 256, 32
TINTS = np.random.RandomState(0).randint(128, size=(CLASSES, 1, 1, 3))


def invent(count: int, side: int, seed: int) -> Tuple[Any, Any]:
    random = np.random.RandomState(seed)
    labels = random.randint(CLASSES, size=count)
    images = TINTS[labels] + random.randint(128, size=(count, side, side, 3))
    return images.astype(np.uint8), labels


def synthetic(side: int, worker: int) -> Any:
    return tf.data.Dataset.from_tensor_slices(invent(64, side, worker)).repeat()


def recorded(folder: str, side: int, worker: int) -> Any:
    def parse(record: Any) -> Tuple[Any, Any]:
        kinds = {"image": tf.string, "label": tf.int64}
        features = {name: tf.io.FixedLenFeature([], kind) for name, kind in kinds.items()}
        example = tf.io.parse_single_example(record, features)
        image = tf.reshape(tf.io.decode_raw(example["image"], tf.uint8), [STORED_SIDE] * 2 + [3])
        return tf.image.resize(image, [side, side]), example["label"]

    files = tf.data.Dataset.list_files(os.path.join(folder, "*.tfrecord"), seed=worker)
    return tf.data.TFRecordDataset(files).repeat().shuffle(SHARD_IMAGES, seed=worker).map(parse)


def write_records(folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    for shard in range(SHARDS):
        with tf.io.TFRecordWriter(os.path.join(folder, f"{shard}.tfrecord")) as writer:
            for image, label in zip(*invent(SHARD_IMAGES, STORED_SIDE, shard)):
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(image.tobytes())
                example.features.feature["label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())
    print(f"Wrote {SHARDS * SHARD_IMAGES} images to {folder}")


if __name__ == "__main__":
    write_records(sys.argv[1])
