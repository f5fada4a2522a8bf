import pytest

import write_manifests
from bootstrap import Settings, render
from support import write


def pods(**settings):
    return {
        each["metadata"]["name"].rpartition("-")[2]: each["spec"]["template"]["spec"]
        for each in render(Settings(**settings))
        if each["kind"] == "Deployment"
    }


def variables(pod):
    return {entry["name"]: entry.get("value") for entry in pod["containers"][0]["env"]}


def test_the_folder_has_not_drifted():
    stored = {path.name: path.read_text() for path in write_manifests.FOLDER.iterdir()}
    assert stored == write_manifests.texts()


def test_the_job_never_enters_a_pod_template():
    script = str(write("train.py", ""))
    job = Settings(script=script, env=["A=1"], args=["--x"], preload=False, max_restarts=9)
    assert render(job) == render(Settings())


def test_gpus_are_one_switch():
    found = pods(gpus=2, runtime_class="nvidia", node_selector=["pool=gpu"])
    ps, worker = found["ps"], found["worker"]
    assert worker["containers"][0]["image"] == ps["containers"][0]["image"] + "-gpu"
    assert worker["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 2}
    assert worker["tolerations"][0]["key"] == "nvidia.com/gpu"
    assert (worker["runtimeClassName"], worker["nodeSelector"]) == ("nvidia", {"pool": "gpu"})
    assert not {"tolerations", "runtimeClassName", "nodeSelector"} & ps.keys()
    assert "NVIDIA_VISIBLE_DEVICES" not in variables(worker)
    assert variables(ps)["NVIDIA_VISIBLE_DEVICES"] == "void"


def test_nodes_without_a_device_plugin_are_asked_for_no_resource():
    worker = pods(gpus=1, gpu_resource="none")["worker"]
    assert "limits" not in worker["containers"][0]["resources"]
    assert "CUDA_VISIBLE_DEVICES" not in variables(worker)


@pytest.mark.parametrize(
    ("image", "for_ps", "for_worker"),
    [
        ("tensorflow/tensorflow:1.15.5-py3", "1.15.5-py3", "1.15.5-gpu-py3"),
        ("tensorflow/tensorflow:2.16.1-gpu", "2.16.1", "2.16.1-gpu"),
        ("lab.invalid/own:7", "7", "7"),
    ],
)
def test_gpu_workers_get_the_twin_of_the_ps_image(image, for_ps, for_worker):
    images = [pod["containers"][0]["image"] for pod in pods(gpus=1, image=image).values()]
    assert [each.rpartition(":")[2] for each in images] == [for_ps, for_worker]
