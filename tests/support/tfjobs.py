"""Small TFJob files, built from the few fields that a test is about."""

import json

from support import write

IMAGE = "lab.invalid/tensorflow:shell"


def role(script="true", *args, replicas=1, pod=None, metadata=None, **fields):
    container = {"name": "tensorflow", "image": IMAGE}
    container |= {"command": ["sh", "-c", script, "sh", *args]} | fields
    spec = dict(pod or {})
    spec["containers"] = [container, *spec.get("containers", [])]
    return {"replicas": replicas, "template": {"metadata": metadata or {}, "spec": spec}}


def tfjob(name="job", **roles):
    document = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": {"name": name}}
    return write("job.json", json.dumps(document | {"spec": {"tfReplicaSpecs": roles}}))


def helper(name, script, **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def from_field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def from_label(name, label):
    return from_field(name, f"metadata.labels['training.kubeflow.org/{label}']")
