"""The nodes only advertise a GPU, so scheduling is real, and so is the refusal to train."""

import json

import pytest

from support.clusters import image

RESOURCE = "test.invalid/gpu"


@pytest.fixture
def gpu_node(space):
    node = space.get("nodes")[-1]["metadata"]["name"]

    def advertise(count):
        status = {"status": {key: {RESOURCE: count} for key in ("capacity", "allocatable")}}
        space.admin(
            "patch", "node", node, "--subresource=status", "--type=merge", "-p", json.dumps(status)
        )

    advertise("1")
    yield node
    advertise(None)


def test_workers_land_on_the_gpu_node_and_never_fall_back_to_the_cpu(space, gpu_node):
    job = ["--image", image("current"), "--ps", 1, "--workers", 1, "--gpus", 1, "--json"]
    job += ["--gpu-resource", RESOURCE]
    as_admin = ["--kubeconfig", space.admin_kubeconfig, "-n", space.namespace]
    assert space.run("doctor", *job, *as_admin).json["checks"][-1]["name"] == "GPUs"
    space.run("up", *job, "--no-run")
    assert space.pods()["worker-0"]["spec"]["nodeName"] == gpu_node
    assert space.sh("ps-0", "echo $NVIDIA_VISIBLE_DEVICES") == "void\n"
    assert space.sh("worker-0", "echo $NVIDIA_VISIBLE_DEVICES") != "void\n"

    refused = space.run("up", *job, code=3)
    assert "worker-0 cannot compute on its GPU" in refused.json["error"]["message"]
    assert "built without CUDA" in refused.text and "global step" not in refused.text
