"""The least that a between-graph trainer does: each worker adds to a variable on the PS."""

import json
import os

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
config = json.loads(os.environ["TF_CONFIG"])
job, index = config["task"]["type"], config["task"]["index"]
server = tf.train.Server(tf.train.ClusterSpec(config["cluster"]), job, index)
if job == "ps":
    server.join()
with tf.device("/job:ps/task:0"):
    step = tf.Variable(0, name=f"step-{index}")
filters = tf.ConfigProto(device_filters=["/job:ps", f"/job:worker/task:{index}"])
with tf.Session(server.target, config=filters) as session:
    session.run(step.initializer)
    print("global step:", session.run(step.assign_add(1)), flush=True)
