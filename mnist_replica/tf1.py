"""TensorFlow's graph-and-session API, as it is on 1.15 and on every 2.x."""

import tensorflow

tf = tensorflow.compat.v1
tf.disable_eager_execution()
tf.logging.set_verbosity(tf.logging.ERROR)  # 2.x calls most of this API deprecated
