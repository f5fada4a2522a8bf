"""A Flyte task that trains through the Python API, and hands on the model.

    pyflyte run examples/flyte_task.py train_mnist --workers 2 --train_steps 500

The cluster, the namespace and the image come from KUBECONFIG and the BOOTSTRAP_* variables.
"""

import os
from typing import NamedTuple

import flytekit
from flytekit.types.directory import FlyteDirectory

import bootstrap


class Trained(NamedTuple):
    accuracy: float
    model: FlyteDirectory


@flytekit.task  # type: ignore[untyped-decorator]
def train_mnist(workers: int = 2, train_steps: int = 200) -> Trained:
    settings = bootstrap.load_settings(
        workers=workers,
        args=[f"--train_steps={train_steps}"],
        runs_dir=flytekit.current_context().working_directory,
        rm=True,
    )
    record = bootstrap.up(settings)
    if record.error:
        raise RuntimeError(record.error["message"])
    model = FlyteDirectory(os.path.join(record.dir, "output", "model"))
    return Trained(record.metrics["test_accuracy"], model)
