"""A stock parameter server, for a TFJob whose PS has no template. Works from TensorFlow 1.0 on."""

import json
import os

import tensorflow


def main():
    tf = getattr(getattr(tensorflow, "compat", None), "v1", tensorflow)
    config = json.loads(os.environ["TF_CONFIG"])
    # On Python 2, JSON gives unicode, and TensorFlow 1.0 takes only str.
    cluster = {str(job): [str(host) for host in hosts] for job, hosts in config["cluster"].items()}
    job, index = str(config["task"]["type"]), config["task"]["index"]
    server = tf.train.Server(tf.train.ClusterSpec(cluster), job_name=job, task_index=index)
    print("The stock server listens at %s" % cluster[job][index])
    server.join()


if __name__ == "__main__":
    main()
