"""The command is killed in each phase, and pods fail after a detached run has ended.

The trainer needs no TensorFlow. It notes each of its starts, so a second training shows.
"""

import json
import random
import tempfile
from pathlib import Path

from harness import faults, lab
from harness.command import eventually
from harness.proxy import Proxy
from harness.space import Json, Space

RESULT_BYTES = 8_000_000
TRAINER = f"""
case "$1" in
  ps0) trap '' TERM; exec nc -ll -p 2222 -e true ;;  # slow to stop, so a kill finds that phase
  worker1) exit 0 ;;
esac
echo started | tee -a $TRAIN_DIR/starts
until [ -e /bootstrap/tmp/end ]; do sleep 0.1; done
head -c {RESULT_BYTES} /dev/zero >$TRAIN_DIR/result
"""
PHASES = ("pending", "provisioning", "preparing", "running", "stopping", "collecting", "deleting")
KILLS = {f"command killed while {phase}": phase for phase in (*PHASES, "restarting")}
LATE_FAULTS = {
    "worker deleted after the end": (faults.delete_pod, "worker-1"),
    "PS evicted after the end": (faults.evict_pod, "ps-0"),
    "PS killed after the end": (faults.kill_trainer, "ps-0"),
    "chief's container restarted after the end": (faults.restart_container, "worker-0"),
}
KINDS = [*KILLS, *LATE_FAULTS]


def disturbed_run(kind: str, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Space(lab.KUBECONFIG, Path(folder)) as space:
        Path(folder, "trainer.sh").write_text(TRAINER)
        job = ["up", "--image", lab.image("shell"), "--ps", "1", "--script", "trainer.sh"]
        job += ["--prepare", "sleep 2", "--no-host-flags"]
        if kind in KILLS:
            kill_command(space, job, KILLS[kind])
        else:
            fail_after_the_end(space, job, kind, random.Random(seed).choice(("attach", "down")))
        check_results(space, kind)


def kill_command(space: Space, job: list[str], phase: str) -> None:
    with Proxy(space) as proxy:
        # A phase may be over in a moment, so the proxy holds it until the command is dead.
        held = {"pending": "PATCH /apis/apps", "deleting": "DELETE /apis/apps"}.get(phase)
        proxy.intercept = lambda request: b"" if held and request.startswith(held) else None
        proxy.bytes_per_second = 10**6 if phase == "collecting" else None
        run = space.start(*job, "--rm", "--", "{job_name}{task_index}")
        has_ended = phase in ("stopping", "collecting", "deleting")
        if has_ended or phase in ("running", "restarting"):
            run.expect(r"\[worker-0\] started")
        if has_ended:
            let_finish(space)
        if phase == "restarting":
            with faults.restart_container(space, "worker-0"):
                run.expect("Restarting")
        elif phase in ("provisioning", "preparing"):
            run.expect("Waiting for pods" if phase == "provisioning" else "Preparing")
        else:
            eventually(lambda: stored_run(space).get("phase") == phase)
        run.kill()
        reached = stored_run(space)
        if reached["phase"] != phase and not (phase == "restarting" and is_restarting(reached)):
            raise SystemExit(f"The kill came while {reached['phase']}, and not while {phase}.")
    space.log_in()
    attached = space.start("attach")
    if not has_ended:
        attached.expect("Training")
        let_finish(space)
    attached.finish()


def fail_after_the_end(space: Space, job: list[str], kind: str, verb: str) -> None:
    space.run(*job, "--detach", "--", "{job_name}{task_index}")
    let_finish(space)
    eventually(lambda: space.has_exited("worker-0") and space.has_exited("worker-1"))
    fault, task = LATE_FAULTS[kind]
    with fault(space, task):
        space.run(verb)
    space.run("down")


def check_results(space: Space, kind: str) -> None:
    (path,) = space.folder.glob("runs/*/run.json")
    record, restarts = json.loads(path.read_text()), int(kind.endswith("restarting"))
    found = {
        "state": record["state"],
        "collected": record["collected"],
        "restarts": record["restarts"],
        "starts": (path.parent / "output/starts").read_text().count("started"),
        "logged": (path.parent / "logs/worker-0.log").read_text().count("started"),
        "bytes": (path.parent / "output/result").stat().st_size,
        "left": space.leftovers(),
    }
    expected = {"state": "succeeded", "collected": True, "bytes": RESULT_BYTES, "left": []}
    expected |= {"restarts": restarts, "starts": 1 + restarts, "logged": 1 + restarts}
    if found != expected:
        raise SystemExit(f"{kind}: the run ended with {found}, and not with {expected}.")


def let_finish(space: Space) -> None:
    space.sh("worker-0", "touch /bootstrap/tmp/end")


def stored_run(space: Space) -> Json:
    words = ("get", "configmap", "tensorflow-run", "--ignore-not-found", "-o=jsonpath={.data.run}")
    return dict(json.loads(space.admin(*words) or "{}"))


def is_restarting(stored: Json) -> bool:
    return bool(stored["record"]["state"] == "lost")
