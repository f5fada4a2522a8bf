"""A between-graph trainer as people wrote them for TensorFlow 1.0: flags, and a Supervisor."""

import numpy as np
import tensorflow as tf

for name in "ps_hosts", "worker_hosts", "job_name":
    tf.app.flags.DEFINE_string(name, "", "")
tf.app.flags.DEFINE_integer("task_index", 0, "")
FLAGS = tf.app.flags.FLAGS


def main(_):
    hosts = {"ps": FLAGS.ps_hosts.split(","), "worker": FLAGS.worker_hosts.split(",")}
    cluster = tf.train.ClusterSpec(hosts)
    server = tf.train.Server(cluster, job_name=FLAGS.job_name, task_index=FLAGS.task_index)
    if FLAGS.job_name == "ps":
        server.join()
    worker = "/job:worker/task:%d" % FLAGS.task_index
    with tf.device(tf.train.replica_device_setter(worker_device=worker, cluster=cluster)):
        global_step, slope = tf.Variable(0, trainable=False), tf.Variable(0.0)
        x = tf.placeholder(tf.float32)
        loss = tf.reduce_mean(tf.square(slope * x - 3 * x))
        train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, global_step)
    supervisor = tf.train.Supervisor(is_chief=FLAGS.task_index == 0, recovery_wait_secs=1)
    config = tf.ConfigProto(device_filters=["/job:ps", worker])
    session = supervisor.prepare_or_wait_for_session(server.target, config=config)
    for _ in range(200):
        _, step = session.run([train, global_step], {x: np.random.rand(16)})
    print("slope %.2f (global step: %d)" % (session.run(slope), step))


if __name__ == "__main__":
    tf.app.run()
