"""`lab`, as an instructor and two students."""

import json
import os
import secrets
from pathlib import Path

import pytest

from harness.space import kubectl, manifest
from support import ROOT, write
from support.clusters import image
from support.handout import follow_handout


@pytest.fixture
def teach(space):
    def lab(*words, code=0):
        return space.run(
            "lab", *words, "--json", "--kubeconfig", space.admin_kubeconfig, code=code
        ).json

    return lab


@pytest.fixture
def seats(teach):
    tag = secrets.token_hex(3)
    write("class.txt", f"Student A {tag}\nstudent.b.{tag}@example.org\n")
    yield teach("create", "--roster", "class.txt")["students"]
    assert len(teach("delete", "--roster", "class.txt")["deleted"]) == 2


def test_two_students_train_at_once_and_cannot_touch_each_other(space, teach, seats):
    job = ["up", "--json", "--image", image("1.15"), "--ps", 1, "--workers", 1, "--kubeconfig"]
    runs = [space.start(*job, seat["kubeconfig"]) for seat in seats]
    ids = [run.finish().json["id"] for run in runs]
    standings = {each["student"]: each["clusters"] for each in teach("status")["students"]}
    assert [standings[seat["student"]][0]["id"] for seat in seats] == ids

    mine, theirs = Path(seats[0]["kubeconfig"]), seats[1]["namespace"]
    their_pod = runs[1].json["tasks"][0]["pod"]
    opening = manifest("networking.k8s.io/v1", "NetworkPolicy", "open") | {"spec": {}}
    for attempt in [
        f"-n {theirs} get pods",
        f"-n {theirs} logs {their_pod}",
        f"-n {theirs} exec {their_pod} -- true",
        "delete networkpolicy lab",
        "delete resourcequota lab",
        "create -f -",
        "create token default",
        f"label namespace {seats[0]['namespace']} pod-security.kubernetes.io/enforce-",
    ]:
        with pytest.raises(AssertionError, match=r"(?i)forbidden"):
            kubectl(mine, *attempt.split(), stdin=json.dumps(opening))
    assert kubectl(mine, "auth", "can-i", "create", "pods", "--subresource=exec") == "yes\n"

    before = mine.read_text()
    teach("renew", seats[0]["student"], "--expires", "1h")
    assert mine.read_text() != before and os.stat(mine).st_mode & 0o077 == 0
    space.run("down", "--kubeconfig", mine)


def test_the_handout_works_from_top_to_bottom_with_a_students_kubeconfig(space, seats):
    space.env |= {"KUBECONFIG": str(space.folder / seats[0]["kubeconfig"])}
    follow_handout(space)
    assert kubectl(Path(seats[0]["kubeconfig"]), "get", "pods", "-o=name") == ""


def test_doctor_counts_default_limits_against_a_quota_that_is_changed_in_part(space, teach, seats):
    doctor = ["doctor", "--workers", 12, "--kubeconfig", seats[0]["kubeconfig"]]
    assert "limits.memory=14336Mi" in space.run(*doctor, code=3).text
    teach("create", seats[0]["student"], "--memory", "20Gi")
    teach("create", seats[0]["student"], "--gpus", 1)
    assert "the job fits" in space.run(*doctor).text
    assert "--roster" in teach("create", "class.txt", code=2)["error"]["remedy"]


def test_only_what_lab_create_made_is_deleted_or_taken(space, teach):
    stranger = space.namespace
    space.admin("create", "namespace", f"lab-{stranger}")
    assert "did not make it" in teach("create", stranger, code=3)["error"]["message"]
    assert "made nothing for" in teach("delete", stranger, code=2)["error"]["message"]
    assert "administrator" in space.run("lab", "status", code=3).text
    space.admin("delete", "namespace", f"lab-{stranger}", "--wait=false")


def test_a_cluster_with_pod_security_gets_no_warning(space, teach):
    name = secrets.token_hex(3)
    said = space.run("lab", "create", name, "--kubeconfig", space.admin_kubeconfig).text
    assert "Pod Security" not in said
    teach("delete", name)


def test_the_plain_yaml_makes_a_students_place(space, teach):
    kubectl(space.admin_kubeconfig, "apply", "-f", str(ROOT / "manifests/lab.yaml"))
    assert teach("renew", "student-1")["students"][0]["namespace"] == "lab-student-1"
    teach("delete", "student-1")
