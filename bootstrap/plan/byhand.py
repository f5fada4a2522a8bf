"""The kubectl commands that do by hand what `up` does, for --explain."""

import shlex
from dataclasses import dataclass

from bootstrap.events import Explanation
from bootstrap.plan.launch import PYTHON, Launch
from bootstrap.plan.names import COMPONENT, INSTANCE, TASK_LABEL, WORK_DIR, supervisor_name


@dataclass(frozen=True)
class Commands:
    """Holds the namespace and the name that every explained command needs."""

    namespace: str
    name: str

    def _kubectl(self, *words: str) -> str:
        return shlex.join(["kubectl", "-n", self.namespace, *words])

    def apply(self) -> Explanation:
        return Explanation(
            "Each role gets a Deployment, which keeps its pods alive, and a Service. "
            "Give `render` the options that you gave `up`. "
            f"In a class, leave out the NetworkPolicy with -l '{COMPONENT}!=policy'.",
            f"bootstrap render --name {self.name} | {self._kubectl('apply', '-f', '-')}",
        )

    def discover(self) -> Explanation:
        return Explanation(
            "The pods are idle. When they all run, their IPs form the host lists.",
            self._kubectl("get", "pods", "-l", f"{INSTANCE}={self.name}", "-o", "wide"),
        )

    def label_and_copy(self, task: str, pod: str) -> list[Explanation]:
        return [
            Explanation(
                "Every pod has been given the code and the data, like this one.",
                "\n".join(
                    self._kubectl("cp", f"{folder.upper()}/.", f"{pod}:{WORK_DIR}/{folder}")
                    for folder in ("code", "data")
                ),
            ),
            Explanation(
                "A label records which task each pod is.",
                self._kubectl("label", "--overwrite", "pod", pod, f"{TASK_LABEL}={task}"),
            ),
        ]

    def supervise(self) -> Explanation:
        return Explanation(
            "One more Deployment repairs the run while no terminal does. Its code is in a "
            "ConfigMap, and `bootstrap render --supervisor` prints its other objects.",
            self._kubectl("logs", f"deployment/{supervisor_name(self.name)}"),
        )

    def execute(self, task: str, pod: str, launch: Launch) -> Explanation:
        argv = ["python" if word == PYTHON else word for word in launch.argv]
        # The user's own variables may be secret, so only ours are shown.
        ours = [name for name in ("DATA_DIR", "TRAIN_DIR", "TF_CONFIG") if name in launch.env]
        for name in launch.kept:
            argv = [word.replace(f"$({name})", launch.env[name]) for word in argv]
        words = ["env", *(f"{name}={launch.env[name]}" for name in ours), *argv]
        if launch.workdir:
            words = ["sh", "-c", f'cd {shlex.quote(launch.workdir)} && exec "$@"', "-", *words]
        return Explanation(
            f"Start {task}. By hand, this takes a terminal of its own.",
            self._kubectl("exec", pod, "--", *words),
        )

    def collect(self, pod: str, train_dir: str) -> Explanation:
        return Explanation(
            "Bring back what the chief wrote. By hand, stop each PS too: it never ends by itself.",
            self._kubectl("cp", f"{pod}:{train_dir}", "output"),
        )
