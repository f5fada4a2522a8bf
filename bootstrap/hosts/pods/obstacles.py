"""Why a pod does not start, or an image cannot serve: the server's words, and a remedy. Pure."""

import re
from dataclasses import dataclass

from bootstrap.errors import ClusterError
from bootstrap.kube.errors import remedy_for
from bootstrap.kube.pods import Pod
from bootstrap.plan.images import DEFAULT_IMAGE, TF1_IMAGE
from bootstrap.plan.names import Json
from bootstrap.plan.specs import Job

PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
WRONG_PROCESSOR = (
    "The image is built for another processor: the official TensorFlow images are amd64, and "
    "Apple silicon is arm64. Use an arm64 image with --image, or train here with --local."
)
AUTOSCALING = "On a cluster that adds nodes by itself, wait for them with --start-timeout 10m."


@dataclass(frozen=True)
class Obstacle:
    """A reason why a pod does not start. It becomes an error only if it lasts."""

    message: str
    remedy: str
    timeout: float = 0
    """For how many seconds it may last, as it sometimes passes by itself."""
    is_capacity: bool = False
    """--start-timeout waits for this kind."""

    def error(self) -> ClusterError:
        return ClusterError(self.message, self.remedy)


def pod_obstacle(pod: Pod) -> Obstacle | None:
    scheduled = pod.condition("PodScheduled")
    if scheduled.get("status") == "False":
        return unschedulable(pod, scheduled.get("message", ""))
    statuses = pod.status.get("initContainerStatuses", []) + pod.status.get("containerStatuses", [])
    obstacles = (container_obstacle(pod, status) for status in statuses)
    return next(filter(None, obstacles), None)


def unschedulable(pod: Pod, words: str) -> Obstacle:
    message = f"No node can take the {pod.role} pod {pod.name}: {words}"
    if re.search(r"persistentvolumeclaim \S+ not found", words):
        return Obstacle(message, "Make that claim, or add --create-volume SIZE.", 2)
    if "PersistentVolumeClaim" in words:
        remedy = "No volume is bound to that claim: see `kubectl describe pvc` for the reason."
        return Obstacle(message, remedy, 30, is_capacity=True)
    prefix = "--ps-" if pod.role == "ps" else "--"
    if lacking := re.search(r"Insufficient (\S+/[\w.-]*\w)", words):
        remedy = (
            f"No node has a free {lacking[1]}. Lower --gpus or --workers, install NVIDIA's device "
            "plugin, or name the nodes' resource with --gpu-resource."
        )
    elif lacking := re.search(r"Insufficient (cpu|memory)", words):
        remedy = f"Lower {prefix}{lacking[1]} or the number of pods, or use larger nodes."
    else:
        remedy = "Check --node-selector, and the nodes' taints and readiness."
    return Obstacle(message, f"{remedy} {AUTOSCALING}", 3, is_capacity=True)


def container_obstacle(pod: Pod, status: Json) -> Obstacle | None:
    state, image = status.get("state", {}), status.get("image", "")
    waiting = state.get("waiting", {})
    ended = (
        state.get("terminated") or (waiting and status.get("lastState", {}).get("terminated")) or {}
    )
    reason = waiting.get("reason", "")
    words = (ended.get("message") or waiting.get("message") or "").strip()
    if re.search(r"exec format error|no match for platform|no matching manifest", words):
        return Obstacle(f"The image {image} cannot run on {pod.node}: {words}", WRONG_PROCESSOR)
    if reason in PULL_FAILURES:
        return Obstacle(
            f"Cannot pull the image {image}: {words}",
            "Check its name and tag, and give --pull-secret for a private one. If a large pull "
            "timed out on minikube, use `minikube image load`.",
            timeout=120 if "QPS exceeded" in words else 0,
        )
    if re.search(r'"sh": executable file not found', words):
        remedy = f"Use an image that has sh, such as {DEFAULT_IMAGE}."
        return Obstacle(f"The image {image} has no sh: {words}", remedy)
    message = f"The container {status['name']} of {pod.name} does not start: {words}"
    if "executable file not found" in words:
        return Obstacle(
            message, f"The image {image} does not have that program: name one that has it."
        )
    if reason.startswith("Create"):
        return Obstacle(
            message, "Create the object that it names. If it needs root, add --run-as-root.", 2
        )
    if ended.get("exitCode"):
        # 137 and 143 are kills, after which a container comes back by itself.
        message = f"{message} ({ended.get('reason')}, exit code {ended['exitCode']})"
        remedy = "Check that container's image and command, and its memory limit."
        return Obstacle(message, remedy, 45 if ended["exitCode"] in (137, 143, 255) else 3)
    return None


def deployment_obstacle(deployment: Json) -> Obstacle | None:
    for condition in deployment.get("status", {}).get("conditions", []):
        if condition["type"] == "ReplicaFailure" and condition["status"] == "True":
            words, name = condition["message"], deployment["metadata"]["name"]
            # A quota needs a moment to notice pods that have gone, and a namespace its account.
            is_passing = "exceeded quota" in words or 'serviceaccount "default"' in words
            return Obstacle(
                f"Kubernetes refuses the pods of {name}: {words}",
                remedy_for(words),
                timeout=4 if is_passing else 1,
                is_capacity="exceeded quota" in words,
            )
    return None


def event_obstacle(event: Json) -> Obstacle | None:
    words, pod = event.get("message", ""), event["involvedObject"]["name"]
    if event.get("reason") in ("FailedMount", "FailedAttachVolume"):
        return Obstacle(
            f"The pod {pod} cannot mount a volume: {words}",
            "Create the object that it names. A claim used on several nodes must be ReadWriteMany.",
            timeout=2 if "not found" in words else 120,
        )
    if event.get("reason") == "FailedCreatePodSandBox":
        remedy = "Check --runtime-class, and the node's network plugin."
        return Obstacle(f"The node cannot set up the pod {pod}: {words}", remedy, 30)
    return None


def check_image(image: str, facts: Json, job: Job, role: str) -> None:
    """Refuse an image whose Python or TensorFlow cannot run the role's program."""
    program = job.programs[role]
    is_python_script = program.kind == "script" and not program.command[0].endswith(".sh")
    is_ours = program.kind in ("bundled", "server")
    fitting = f"Use --image {DEFAULT_IMAGE}, or {TF1_IMAGE} for TensorFlow 1."
    if "python" not in facts and (is_ours or is_python_script or job.requirements):
        raise ClusterError(f"The image {image} has no Python.", fitting)
    if "tensorflow" not in facts and (job.needs_tensorflow or program.kind == "server"):
        raise ClusterError(f"The image {image} has no TensorFlow.", fitting)
    python, tensorflow = facts.get("python", ""), facts.get("tensorflow", "")
    if program.kind == "bundled" and (is_older(python, 3, 6) or is_older(tensorflow, 1, 15)):
        raise ClusterError(
            "The bundled trainer needs Python 3.6 and TensorFlow 1.15, or later. "
            f"The image {image} has Python {python} and TensorFlow {tensorflow}.",
            f"{fitting} Your own --script can run in this one.",
        )


def is_older(version: str, *than: int) -> bool:
    return bool(version) and tuple(map(int, version.split("."))) < than
