"""What other people's clusters do: their policies, schedulers, limits and field managers."""

import contextlib
import json

import pytest

from harness.command import eventually
from harness.space import kubectl, manifest
from support import write
from support.clusters import image
from support.counting import python_job

ADMISSION = "admissionregistration.k8s.io/v1"


@contextlib.contextmanager
def policy(space, resource, rule, message):
    """The cluster refuses objects of one kind in this namespace, unless the rule holds."""
    rules = [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"]}]
    constraints = {
        "resourceRules": [rules[0] | {"resources": [resource]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.namespace}},
    }
    spec = {
        "matchConstraints": constraints,
        "validations": [{"expression": rule, "message": message}],
    }
    binding = {"policyName": space.namespace, "validationActions": ["Deny"]}
    space.apply(
        manifest(ADMISSION, "ValidatingAdmissionPolicy", space.namespace) | {"spec": spec},
        manifest(ADMISSION, "ValidatingAdmissionPolicyBinding", space.namespace)
        | {"spec": binding},
    )
    eventually(lambda: space.start("doctor").process.wait() == 3)
    yield
    space.admin(
        "delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", space.namespace
    )


def tfjob(**pod):
    container = {"name": "tensorflow", "image": image("shell"), "command": ["true"]}
    worker = {"template": {"spec": {"containers": [container], **pod}}}
    job = manifest("kubeflow.org/v1", "TFJob", "job")
    return write("job.yaml", json.dumps(job | {"spec": {"tfReplicaSpecs": {"Worker": worker}}}))


def test_a_cluster_that_assigns_user_ids_names_the_flag_and_the_flag_works(space):
    words = "unable to validate against any security context constraint"
    job = python_job("--command", "id -u", "--no-host-flags", "--image", image("nonroot"))
    with policy(space, "pods", "!has(object.spec.securityContext.runAsUser)", words):
        assert "--run-as-user auto" in space.run(*job, code=3).json["error"]["remedy"]
        assert space.run(*job, "--run-as-user", "auto").find(r"\] 1000650000$")


def test_a_user_id_is_used_and_auto_needs_a_cluster_that_gives_one(space):
    job = python_job("--command", "sh -c 'id -u; id -g'")
    assert len(space.run(*job, "--run-as-user", 4321).find(r"\] 4321$")) == 2
    error = space.run(*job, "--run-as-user", "auto", code=3).json["error"]
    assert "Give --run-as-user a number" in error["remedy"]


@pytest.mark.parametrize("resource", ["services", "deployments", "configmaps", "networkpolicies"])
def test_doctor_tries_every_object(space, resource):
    with policy(space, resource, "false", "ask the platform team"):
        assert "ask the platform team" in space.run("doctor", code=3).text
    assert space.leftovers() == []


def test_a_default_storage_limit_is_named_with_the_flag_that_raises_it(space):
    limits = [{"type": "Container", "default": {"ephemeral-storage": "10Mi"}}]
    space.apply(manifest("v1", "LimitRange", "small") | {"spec": {"limits": limits}})
    write("fill.sh", "head -c 30000000 /dev/zero >/bootstrap/tmp/big; sleep $1")
    job = python_job("--script", "fill.sh", "--no-host-flags")
    record = space.run(*job, "--", 280, code=1).json
    assert "ephemeral local storage" in record["error"]["message"] and record["restarts"] == 0
    assert "--ephemeral-storage" in record["error"]["remedy"]
    space.run(*job, "--ephemeral-storage", "100Mi", "--", 0)
    (container,) = space.pods()["worker-0"]["spec"]["containers"]
    assert container["resources"]["limits"]["ephemeral-storage"] == "100Mi"


@pytest.mark.parametrize(
    ("pod", "shown"),
    [
        ({"schedulerName": "volcano"}, "The scheduler volcano has not looked at the pod"),
        ({"schedulingGates": [{"name": "example.org/queue"}]}, "waits in a queue"),
    ],
)
def test_a_wait_for_a_scheduler_is_explained(space, pod, shown):
    run = space.run("up", "--json", "-f", tfjob(**pod), "--start-timeout", "10s", code=3)
    assert run.find(f"Waiting for pods.*{shown}") and shown in run.json["error"]["message"]


def test_up_takes_over_what_kubectl_applied_with_other_options(space):
    job = python_job("--command", "true")
    rendered = space.run("render", *job[2:], "--memory", "300Mi", "--cpu", "100m").stdout
    kubectl(space.kubeconfig, "apply", "-f", "-", stdin=rendered.replace("2222", "3333"))
    space.run(*job)
    (container,) = space.pods()["worker-0"]["spec"]["containers"]
    assert "limits" not in container["resources"] and len(container["ports"]) == 1
    assert "OMP_NUM_THREADS" not in [each["name"] for each in container["env"]]
    assert [each["port"] for each in space.get("services")[0]["spec"]["ports"]] == [2222]
    pods = space.pod_names()
    space.run(*job)
    assert space.pod_names() == pods
