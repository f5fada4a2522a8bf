"""Makes a role's pod template: the user's wishes, and what every pod of ours needs."""

import copy
import math
import re

from bootstrap.plan.images import DEFAULT_IMAGE, twin
from bootstrap.plan.names import CONTAINER, TRAINING_ROLES, WORK_DIR, Json, store_name
from bootstrap.plan.settings import Settings, values

GPU_RESOURCE = "nvidia.com/gpu"
COUNTS_GPUS = r"[/-]gpu(\.shared)?$|^nvidia\.com/mig-"
SMALL_REQUESTS = {"cpu": "25m", "memory": "256Mi"}  # so that a whole class fits on a few nodes
USER_ID = 1000
ID_FIELDS = ("runAsUser", "runAsGroup", "fsGroup")
WORK_VOLUME = "bootstrap"

# The container's first process. Tasks come later, by exec: it only relays their log to
# `kubectl logs`, reaps orphans, and ends at once on TERM. A pid file is stale after a restart.
# After exit 0, Kubernetes would call an evicted pod `Succeeded`, and drop the reason.
IDLE_SCRIPT = f"""\
trap 'exit 143' TERM INT
cd {WORK_DIR} && mkdir -p home tmp && rm -f ./*.pid && touch task.log || exit 1
tail -n +1 -F task.log 2>/dev/null &
[ -z "$PRELOADER" ] || sh -c "$PRELOADER" >/dev/null 2>&1 &
while :; do sleep 3600 & wait $!; done
"""


def blank_template() -> Json:
    return {"spec": {"containers": [{"name": CONTAINER}]}}


def main_container(template: Json) -> Json:
    containers: list[Json] = template["spec"]["containers"]
    return next(container for container in containers if container["name"] == CONTAINER)


def gpus_of(role: str, template: Json, settings: Settings) -> int:
    if settings.gpus is not None and role in TRAINING_ROLES:
        return settings.gpus
    limits = main_container(template).get("resources", {}).get("limits", {})
    return sum(int(limits[name]) for name in gpu_names(limits, settings))


def gpu_names(resources: Json, settings: Settings) -> list[str]:
    return [
        name for name in resources if name == settings.gpu_resource or re.search(COUNTS_GPUS, name)
    ]


def pod_template(role: str, base: Json, settings: Settings) -> Json:
    """`base`, blank or from a TFJob, with the settings laid over it."""
    template = copy.deepcopy(base)
    gpus = gpus_of(role, template, settings)
    pod, container = template["spec"], main_container(template)
    set_image(container, role, gpus, settings)
    set_resources(container, role, settings)
    set_gpus(pod, container, role, gpus, settings)
    set_access(pod, container, settings)
    set_idle(pod, container, settings.cluster_name)
    annotations = template.setdefault("metadata", {}).setdefault("annotations", {})
    annotations.setdefault("sidecar.istio.io/inject", "false")  # its proxy breaks gRPC's start-up
    annotations.setdefault("kubectl.kubernetes.io/default-container", CONTAINER)
    return template


def add_variables(container: Json, **variables: str) -> None:
    """Set those that the template does not set itself."""
    env = container.setdefault("env", [])
    present = {entry["name"] for entry in env}
    env += [
        {"name": name, "value": text} for name, text in variables.items() if name not in present
    ]


def set_image(container: Json, role: str, gpus: int, settings: Settings) -> None:
    image = settings.image or container.get("image") or DEFAULT_IMAGE
    if role == "ps" and settings.ps_image:
        image = settings.ps_image
    elif settings.gpus:
        image = twin(image, gpu=gpus > 0)
    container["image"] = image
    container.setdefault("imagePullPolicy", "IfNotPresent")


def set_resources(container: Json, role: str, settings: Settings) -> None:
    resources = container.setdefault("resources", {})
    is_ps = role == "ps"
    wishes = {
        "cpu": settings.ps_cpu if is_ps else settings.cpu,
        "memory": settings.ps_memory if is_ps else settings.memory,
    }
    for name, wish in wishes.items():
        if wish:
            resources.setdefault("limits", {})[name] = wish
            resources.setdefault("requests", {})[name] = wish
        elif name not in resources.get("limits", {}):
            resources.setdefault("requests", {}).setdefault(name, SMALL_REQUESTS[name])
    if settings.ephemeral_storage:
        for key in "limits", "requests":
            resources.setdefault(key, {})["ephemeral-storage"] = settings.ephemeral_storage
    if limit := resources.get("limits", {}).get("cpu"):
        # TensorFlow sizes its pools by the node's cores, and is then throttled.
        threads = math.ceil(values.cores(str(limit)))
        add_variables(
            container,
            OMP_NUM_THREADS=str(threads),
            TF_NUM_INTRAOP_THREADS=str(threads),
            TF_NUM_INTEROP_THREADS=str(threads),
        )


def set_gpus(pod: Json, container: Json, role: str, gpus: int, settings: Settings) -> None:
    resource = settings.gpu_resource or GPU_RESOURCE
    is_advertised = resource.lower() != "none"
    if role in TRAINING_ROLES:
        if settings.runtime_class:
            pod["runtimeClassName"] = settings.runtime_class
        for pair in settings.node_selector:
            pod.setdefault("nodeSelector", {}).update([pair.split("=", 1)])
    if (settings.gpus is not None and role in TRAINING_ROLES) or settings.gpu_resource:
        for amounts in (container["resources"].get(key, {}) for key in ("limits", "requests")):
            for name in gpu_names(amounts, settings):
                del amounts[name]
        if gpus and is_advertised:
            container["resources"].setdefault("limits", {})[resource] = gpus
    if not gpus:
        # NVIDIA's runtime shows every GPU to a pod that asks for none.
        add_variables(container, NVIDIA_VISIBLE_DEVICES="void", CUDA_VISIBLE_DEVICES="")
        return
    for key in sorted({GPU_RESOURCE, resource} if is_advertised else {GPU_RESOURCE}):
        toleration = {"key": key, "operator": "Exists", "effect": "NoSchedule"}
        if toleration not in pod.setdefault("tolerations", []):
            pod["tolerations"].append(toleration)


def set_access(pod: Json, container: Json, settings: Settings) -> None:
    """Who the pod is, and what it may reach: by default, Pod Security's `restricted`."""
    if settings.pull_secret:
        pod.setdefault("imagePullSecrets", []).append({"name": settings.pull_secret})
    mounted: dict[str, str] = {}
    for claim, path in (volume.split(":", 1) for volume in settings.volume):
        if claim not in mounted:
            mounted[claim] = f"bootstrap-claim-{len(mounted)}"
            pod.setdefault("volumes", []).append(
                {"name": mounted[claim], "persistentVolumeClaim": {"claimName": claim}}
            )
        container.setdefault("volumeMounts", []).append({"name": mounted[claim], "mountPath": path})
    if "serviceAccountName" not in pod and "serviceAccount" not in pod:
        pod.setdefault("automountServiceAccountToken", False)
    pod.setdefault("enableServiceLinks", False)

    security = pod.setdefault("securityContext", {})
    security.setdefault("seccompProfile", {"type": "RuntimeDefault"})
    if settings.run_as_root:
        security |= {"runAsUser": 0, "runAsNonRoot": False}
    containers = [*pod["containers"], *pod.get("initContainers", [])]
    if settings.run_as_user:  # it outranks what the file says for the pod and the trainer
        for key in ID_FIELDS:
            security.pop(key, None)
            container.get("securityContext", {}).pop(key, None)
    if isinstance(settings.run_as_user, int):
        security |= dict.fromkeys(ID_FIELDS, settings.run_as_user)
    contexts = [security, *(each.get("securityContext", {}) for each in containers)]
    if any(context.get("runAsUser") == 0 or context.get("privileged") for context in contexts):
        return
    security.setdefault("runAsNonRoot", True)
    if not settings.run_as_user:
        for key in ID_FIELDS:
            security.setdefault(key, USER_ID)
    security.setdefault("fsGroupChangePolicy", "OnRootMismatch")
    for each in containers:
        context = each.setdefault("securityContext", {})
        context.setdefault("allowPrivilegeEscalation", False)
        context.setdefault("capabilities", {"drop": ["ALL"]})
    add_variables(container, HOME=f"{WORK_DIR}/home", TMPDIR=f"{WORK_DIR}/tmp", USER="bootstrap")


def add_work_dir(pod: Json, container: Json) -> None:
    container.setdefault("volumeMounts", []).append({"name": WORK_VOLUME, "mountPath": WORK_DIR})
    pod.setdefault("volumes", []).append({"name": WORK_VOLUME, "emptyDir": {}})


def set_idle(pod: Json, container: Json, name: str) -> None:
    container["command"] = ["sh", "-c", IDLE_SCRIPT]
    container["terminationMessagePolicy"] = "FallbackToLogsOnError"
    add_work_dir(pod, container)
    pod.setdefault("terminationGracePeriodSeconds", 5)
    add_variables(container, PYTHONUNBUFFERED="1")
    # Read as the container starts, so the job decides on preloading without being in the template.
    source = {"name": store_name(name), "key": "preloader", "optional": True}
    container["env"].append({"name": "PRELOADER", "valueFrom": {"configMapKeyRef": source}})
