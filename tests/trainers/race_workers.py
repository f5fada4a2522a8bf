"""The furthest that any weight moves when four workers take their first step at the same time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mnist_replica.adam import Adam
from mnist_replica.tf1 import tf
from mnist_replica.variables import make_variable

RACES = 200
SLOPES = [0, 1, 0, 1]  # a pixel that is blank in one worker's batch, and not in the next one's

server = tf.train.Server({"ps": ["localhost:0"]})
with tf.Graph().as_default():
    weights = make_variable("weights", tf.zeros([1_000_000]))
    slope = tf.placeholder(tf.float32, [])
    step = Adam(0.01).minimize(slope * tf.reduce_sum(weights), tf.train.create_global_step())
    reset = tf.global_variables_initializer()
    furthest = []
    with tf.Session(server.target) as session, ThreadPoolExecutor(len(SLOPES)) as workers:
        for _ in range(RACES):
            session.run(reset)
            list(workers.map(lambda value: session.run(step, {slope: value}), SLOPES))
            furthest.append(np.abs(session.run(weights)).max())
print(max(furthest))
