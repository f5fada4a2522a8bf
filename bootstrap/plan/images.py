"""What the tags of the official TensorFlow images mean."""

import re

# With the registry, because CRI-O refuses to guess it.
DEFAULT_IMAGE = "docker.io/tensorflow/tensorflow:2.17.0"
TF1_IMAGE = "docker.io/tensorflow/tensorflow:1.15.5-py3"
PYTHON_IMAGE = "docker.io/library/python:3.12-slim"
VARIANTS = ("gpu", "py3", "jupyter")  # in the order in which a tag lists them
OFFICIAL = r"((?:[^@]*/)?tensorflow/tensorflow)(?::(\w[\w.]*)((?:-(?:gpu|py3|jupyter))*))?"


def is_always_pulled(image: str | None) -> bool:
    """Kubernetes' rule for a container that has no imagePullPolicy."""
    if not image:
        return False
    name, _, digest = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return tag == "latest" or not (tag or digest)


def twin(image: str, **wanted: bool) -> str:
    """The official image of the same version, with or without `gpu` or `jupyter`.

    Nothing is known of other images' tags, so those stay as they are.
    """
    official = re.fullmatch(OFFICIAL, image)
    if not official:
        return image
    repository, version, variants = official.groups("")
    kept = [name for name in VARIANTS if wanted.get(name, name in variants)]
    return "-".join([f"{repository}:{version or 'latest'}", *kept])
