"""build_and_score.py ARCHIVE RUN TRAINERS DATA: runs beside a Docker engine, in with-docker."""

import json
import subprocess
import sys

from testcontainers.core.container import DockerContainer

import bootstrap

archive, run, trainers, data = sys.argv[1:]
subprocess.run(["docker", "load", "-qi", archive], check=True, stdout=sys.stderr)
bootstrap.package(
    bootstrap.Settings(), run, tag="lab.invalid/digits:7", base="lab.invalid/tensorflow:1.15"
)
container = DockerContainer("lab.invalid/digits:7", command="sleep 300")
with container.with_volume_mapping(trainers, "/trainers").with_volume_mapping(data, "/data"):
    score = "python /trainers/score.py $MODEL_BASE_PATH/$MODEL_NAME/1 /data"
    output = container.exec(["sh", "-c", score]).output
    labels = container.get_wrapped_container().labels
    print(output.decode(), file=sys.stderr)
    print(json.dumps({"accuracy": float(output.split()[-1]), "labels": labels}))
