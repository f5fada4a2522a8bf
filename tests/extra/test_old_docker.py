"""Docker before 20.10.10 refuses `clone3`, with which a new C library starts its threads."""

import json
from pathlib import Path

import pytest

from harness import lab
from harness.space import CertifiedSpace
from support import write
from support.clusters import archive

REFUSE_CLONE3 = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [{"names": ["clone3"], "action": "SCMP_ACT_ERRNO"}],
}


@pytest.fixture
def space(tmp_path, monkeypatch):
    image = archive("2.17")
    monkeypatch.setenv("K8S_VERSION", "1.20.3")
    monkeypatch.setenv(
        "DOCKER_SECCOMP", str(write(tmp_path / "old.json", json.dumps(REFUSE_CLONE3)))
    )
    try:
        kubeconfig = Path(lab.run("old-cluster", "up").strip())
        lab.run("old-cluster", "load", str(image))
        with CertifiedSpace(kubeconfig, tmp_path) as space:
            yield space
    finally:
        lab.run("old-cluster", "down")


def test_the_pods_are_made_again_without_the_profile_and_then_stay(space):
    job = ["up", "--json", "--image", lab.image("2.17"), "--ps", 1, "--workers", 1]
    first = space.run(*job)
    assert len(first.find("without that profile")) == 1 and first.json["restarts"] == 0
    assert space.run(*job).json["tasks"] == first.json["tasks"]
