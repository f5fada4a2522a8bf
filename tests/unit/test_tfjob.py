import copy
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bootstrap import InputError, Settings, render
from bootstrap.plan.launch import shell_word
from bootstrap.plan.planning import make_job, make_plan
from bootstrap.plan.templates import main_container
from support import TFJOBS, write

V1 = (TFJOBS / "v1.yaml").read_text()


def read(path, **settings):
    notices = []
    plan = make_plan(Settings(file=str(path), **settings), notices.append)
    job = make_job(plan, notices.append)
    return plan, job, " ".join(notice.text for notice in notices)


def sizes(plan):
    return {name: (role.replicas, role.port) for name, role in plan.cluster.roles.items()}


def test_the_first_dialect_renders_but_cannot_run_without_a_command():
    assert len(render(Settings(file=str(TFJOBS / "mlkube.yaml")))) == 7
    with pytest.raises(InputError, match="--command"):
        read(TFJOBS / "mlkube.yaml")
    plan, job, _ = read(TFJOBS / "mlkube.yaml", command="python train.py")
    assert (plan.cluster.name, sizes(plan)) == ("first-job", {"ps": (2, 2222), "master": (1, 3333)})
    assert (job.programs["ps"].kind, job.programs["master"].gpus) == ("server", 1)
    assert "--logdir=/logs" in main_container(plan.cluster.apps["tensorboard"].template)["command"]


def test_args_alone_are_run_with_a_warning():
    plan, job, notices = read(TFJOBS / "v1alpha1.yaml")
    assert job.programs["worker"].command == ["python", "train.py", "--rate", "0.10"]
    assert (job.programs["worker"].host_flags, job.success) == (False, "chief")
    assert main_container(plan.cluster.roles["ps"].template)["image"] == "lab.invalid/stock:1"
    assert "--host-flags" in notices


def test_policies_directly_under_spec():
    plan, job, notices = read(TFJOBS / "v1beta2.yaml")
    assert sizes(plan) == dict.fromkeys(["ps", "master", "evaluator"], (1, 2223))
    assert (job.max_restarts, job.deadline, job.chief) == (5, 3600, "master-0")
    assert (job.programs["master"].retry, plan.draft.clean_up, notices) == ("signals", False, "")


def test_v1_keeps_its_template_and_flags_override_it():
    plan, job, notices = read(TFJOBS / "v1.yaml", workers=6, max_restarts=9)
    worker = plan.cluster.roles["worker"]
    assert (worker.replicas, job.max_restarts, job.success) == (6, 9, "workers")
    assert worker.template["metadata"]["annotations"]["team"] == "ranking"
    assert "secretKeyRef" in main_container(worker.template)["env"][0]["valueFrom"]
    assert (plan.draft.clean_up, notices) == (True, "")


def test_a_file_saved_on_windows_gives_the_same():
    saved = write(
        "job.yaml", "\ufeff---\n" + V1.replace("Worker:", "worker:").replace("\n", "\r\n")
    )
    assert render(Settings(file=str(saved))) == render(Settings(file=str(TFJOBS / "v1.yaml")))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("replicas: 4", "replica: 4", "Worker.replica is not a valid field here"),
        ("backoffLimit: 2", "backofLimit: 2", "Did you mean backoffLimit?"),
        ("backoffLimit: 2", "suspend: true", "runPolicy.suspend is ignored"),
        (
            "successPolicy: AllWorkers",
            "enableDynamicWorker: true",
            "enableDynamicWorker is ignored",
        ),
        ("apiVersion", "kind: Secret\nmetadata: {name: keys}\n---\napiVersion", "Secret (keys)"),
    ],
)
def test_nothing_is_passed_over_in_silence(old, new, words):
    assert words in read(write("job.yaml", V1.replace(old, new)))[2]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BOMB, "expand to more than 1 MiB"),
        ("a: &a [*a]", "refers to itself"),
        ("#" * 2**20 + "\n", "larger than 1 MiB"),
        ("kind: Pod", "has no TFJob, only Pod"),
        (V1.replace("  name:", "\tname:"), "not valid YAML at line 4"),
        (V1.replace("PS:", "Server:"), "is not a valid role"),
        (V1.replace("PS:", "Worker:"), "given twice"),
    ],
    ids=range(7),
)
def test_what_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        read(write("job.yaml", text))


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [(value, key) for key in keys] + [each for key in keys for each in places(value[key])]


@pytest.mark.parametrize("name", ["v1", "mlkube"])
@given(junk=st.sampled_from([None, 3, -1, "text", [], [1], [{}], {"a": 1}, True]))
def test_any_damage_gives_manifests_or_a_clear_error(name, junk):
    sound = yaml.safe_load((TFJOBS / f"{name}.yaml").read_text())
    for number in range(len(places(sound))):
        damaged = copy.deepcopy(sound)
        holder, key = places(damaged)[number]
        holder[key] = junk
        try:
            assert render(Settings(file=str(write("job.yaml", yaml.dump(damaged)))))
        except InputError as error:
            assert error.remedy


def test_typed_arguments_are_not_expanded_like_the_files_own():
    _, job, _ = read(TFJOBS / "v1.yaml", args=["pa$$word $(TOKEN)"])
    worker = job.programs["worker"]
    script = f"TOKEN=x; printf %s {shell_word(worker.args[0], worker.variables)}"
    assert subprocess.check_output(["sh", "-c", script]) == b"pa$$word $(TOKEN)"


def test_a_bare_ps_is_a_stock_server_and_only_whole_gpus_count():
    job = yaml.safe_load(V1)
    roles = job["spec"]["tfReplicaSpecs"]
    roles["PS"] = None
    resources = main_container(roles["Worker"]["template"])["resources"]
    resources["limits"]["nvidia.com/gpumem"], resources["claims"] = 3000, [{"name": "card"}]
    path = write("job.yaml", yaml.dump(job))
    programs = read(path)[1].programs
    assert (programs["ps"].kind, programs["worker"].gpus) == ("server", 1)
    assert read(path, gpus=2)[1].programs["worker"].gpus == 2
