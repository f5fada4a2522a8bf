"""The labels by which Kubeflow's operator tells a task who it is.

A Deployment's pods are all alike as they start. So a label that differs between them is put on the
pod later, and a variable that reads it is set as the task starts.
"""

import re

from bootstrap.plan.names import Json, index_of, role_of

PREFIX = "training.kubeflow.org/"
JOB_NAME, INDEX, JOB_ROLE = (f"{PREFIX}{key}" for key in ("job-name", "replica-index", "job-role"))
LABEL_PATH = r"metadata\.labels\['([^']+)'\]"


def task_labels(task: str, chief: str) -> dict[str, str]:
    labels = {INDEX: str(index_of(task))}
    if task == chief:
        labels[JOB_ROLE] = "master"
    return labels


def role_labels(name: str, role: str, replicas: int, chief: str) -> dict[str, str]:
    labels = {
        f"{PREFIX}operator-name": "tfjob-controller",
        JOB_NAME: name,
        f"{PREFIX}replica-type": role,
    }
    if replicas == 1:
        labels |= task_labels(f"{role}-0", chief)
    return labels


def late_labels(role: str, replicas: int, chief: str) -> list[str]:
    if replicas == 1:
        return []
    return [INDEX, JOB_ROLE] if role == role_of(chief) else [INDEX]


def field_path(entry: Json) -> str:
    """What a variable reads from its own pod, if anything."""
    source = entry.get("valueFrom")
    reference = source.get("fieldRef") if isinstance(source, dict) else None
    return str(reference.get("fieldPath")) if isinstance(reference, dict) else ""


def identity_variables(container: Json) -> dict[str, str]:
    """Each variable that reads one of a task's own labels, with that label."""
    found = {}
    for entry in container.get("env", []):
        label = re.fullmatch(LABEL_PATH, field_path(entry))
        if label and label[1] in (INDEX, JOB_ROLE):
            found[entry["name"]] = label[1]
    return found
