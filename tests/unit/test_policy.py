import pytest

from bootstrap.hosts.protocol import Failure, ProcessStatus
from bootstrap.plan.specs import Job, Program
from bootstrap.run.policy import Observed, Restart, TaskStatus, decide

RUNS = {"beat": ProcessStatus("running")}
SILENT = {"beat": ProcessStatus("running"), "silent_for": 9}
LOST = {"loss": Failure("its pod was deleted")}
STARVED = {"beat": ProcessStatus("out-of-memory", 137, 5)}


def exited(code, ago=5):
    return {"beat": ProcessStatus("exited", code, ago)}


@pytest.mark.parametrize(
    ("ps", "chief", "other", "rules", "expected"),
    [
        (RUNS, RUNS, RUNS, {}, None),
        (RUNS, exited(0), exited(0), {}, "succeeded"),
        (exited(0), RUNS, RUNS, {}, None),
        (RUNS, exited(0), RUNS, {}, None),
        (RUNS, exited(0, ago=31), RUNS, {}, "succeeded"),
        (RUNS, exited(0, ago=31), RUNS, {"success": "workers"}, None),
        (RUNS, exited(0), RUNS, {"success": "chief"}, "succeeded"),
        (RUNS, exited(0), exited(1), {}, "failed"),
        (exited(1), RUNS, RUNS, {}, "failed"),
        (exited(1), RUNS, RUNS, {"retry": "errors"}, "restart"),
        (exited(1), RUNS, RUNS, {"retry": "signals"}, "failed"),
        (exited(134), RUNS, RUNS, {"retry": "signals"}, "restart"),
        (LOST, exited(1), exited(1), {}, "restart"),
        (SILENT, exited(1), RUNS, {}, None),
        (RUNS, RUNS, exited(137), {}, "restart"),
        (LOST, RUNS, RUNS, {"max_restarts": 0}, "failed"),
        (LOST, exited(0), exited(0), {}, "succeeded"),
        (RUNS, exited(0) | LOST, exited(0), {}, "restart"),
        (RUNS, RUNS, exited(0) | LOST, {}, None),
        (RUNS, STARVED, LOST, {"retry": "errors"}, "failed"),
        (RUNS, RUNS, RUNS, {"deadline": 50}, "failed"),
        (RUNS, RUNS, RUNS, {"stall_timeout": 5}, "failed"),
        (RUNS, RUNS, RUNS, {"deadline": 70, "stall_timeout": 20}, None),
    ],
)
def test_decide(ps, chief, other, rules, expected):
    program = Program("script", retry=rules.get("retry", "never"))
    job = Job({"ps": program, "worker": program}, **{k: rules[k] for k in rules.keys() - {"retry"}})
    tasks = [
        TaskStatus("ps-0", **ps),
        TaskStatus("worker-0", **chief),
        TaskStatus("worker-1", **other),
    ]
    action = decide(job, Observed(tasks, elapsed=60, quiet_for=10))
    assert ("restart" if isinstance(action, Restart) else action and action.state) == expected
