"""How far the trainer's weights are from those of TensorFlow's stock Adam, after the same steps."""

import itertools
import json

import numpy as np

from mnist_replica import data
from mnist_replica.adam import Adam
from mnist_replica.batches import shuffled_batches, split
from mnist_replica.model import Model
from mnist_replica.tf1 import tf

examples = split(data.load(data.SAMPLE)).train
server = tf.train.Server({"ps": ["localhost:0"]})


def weights_after(steps, optimizer, is_packed):
    with tf.Graph().as_default():
        model = Model(100, 0, is_packed)
        step = optimizer(0.01).minimize(model.loss, model.global_step)
        with tf.Session(server.target) as session:
            session.run(tf.global_variables_initializer())
            for batch in itertools.islice(shuffled_batches(examples, 100, [0]), steps):
                session.run(step, {model.images: batch.images, model.labels: batch.labels})
            assert session.run(model.global_step) == steps
            return np.concatenate([each.ravel() for each in session.run(model.weights).values()])


stock = weights_after(10, tf.train.AdamOptimizer, False)
others = {
    "moved": weights_after(0, Adam, False),
    "spread": weights_after(10, Adam, False),
    "packed": weights_after(10, Adam, True),
}
print(json.dumps({name: float(np.abs(each - stock).max()) for name, each in others.items()}))
