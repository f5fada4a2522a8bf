"""An Estimator for TensorFlow 1.15. It reads TF_CONFIG, and its PS write the checkpoints."""

import os
import sys

import tensorflow as tf


def inputs():
    return tf.data.Dataset.from_tensors(({"x": [[1.0], [2.0]]}, [[3.0], [6.0]])).repeat()


tf.logging.set_verbosity(tf.logging.INFO)
strategy = tf.distribute.experimental.ParameterServerStrategy() if "strategy" in sys.argv else None
config = tf.estimator.RunConfig(os.environ["TRAIN_DIR"], train_distribute=strategy)
estimator = tf.estimator.LinearRegressor([tf.feature_column.numeric_column("x")], config=config)
tf.estimator.train_and_evaluate(
    estimator,
    tf.estimator.TrainSpec(inputs, max_steps=300),
    tf.estimator.EvalSpec(inputs, steps=1, start_delay_secs=0, throttle_secs=1),
)
