"""Starts the supervisor in the cluster, and fetches the copies that it keeps.

Its objects are owned by the ConfigMap with its code, and that by the stored run. So Kubernetes
removes the Role and its binding, which a user with only `edit` may not delete.
"""

import base64
import contextlib
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from bootstrap import timeouts
from bootstrap.errors import ClusterError
from bootstrap.events import Event, Listener, Phase
from bootstrap.hosts.parallel import Cancellation, for_each
from bootstrap.hosts.pods import objects
from bootstrap.hosts.pods.applying import apply_all
from bootstrap.hosts.pods.discovery import Discovery
from bootstrap.hosts.pods.obstacles import is_older
from bootstrap.hosts.pods.output import connect
from bootstrap.hosts.pods.runner import Runner
from bootstrap.hosts.protocol import HostLost, TaskPod
from bootstrap.hosts.transfer.checkpoints import whole_checkpoints
from bootstrap.hosts.transfer.local_copy import local_listing
from bootstrap.hosts.transfer.mirror import CheckpointSync
from bootstrap.hosts.transfer.pod_files import Listing
from bootstrap.kube.api import Api
from bootstrap.kube.errors import Refused, StreamBroken, Unreachable
from bootstrap.kube.pods import Pod
from bootstrap.kube.rights import is_allowed, minor_version
from bootstrap.kube.watch import PodWatch
from bootstrap.plan.accounts import RBAC, SHARED_ACCOUNT, Right, own_account
from bootstrap.plan.byhand import Commands
from bootstrap.plan.images import PYTHON_IMAGE
from bootstrap.plan.manifests import header
from bootstrap.plan.names import (
    SUPERVISOR,
    WORK_DIR,
    Json,
    labels,
    role_of,
    selector,
    store_name,
    supervisor_name,
)
from bootstrap.plan.specs import ReplicaSpec, SupervisorSpec
from bootstrap.plan.supervisor import CODE_FILE, READY_FILE, RUNS_DIR, supervisor_deployment

READY = "ready"
TITLE = "Starting the supervisor"
MAKING_AN_ACCOUNT = [
    Right(verb, resource, group)
    for resource, group in (("rolebindings", RBAC), ("roles", RBAC), ("serviceaccounts", ""))
    for verb in ("create", "get", "patch")
]
WithRetries = Callable[[TaskPod, Callable[[Runner], None]], None]


def check_supervisor(api: Api, name: str, spec: SupervisorSpec) -> None:
    """Raises if there can be none, as far as that shows without changing anything."""
    wanted = [code_manifest(name), supervisor_deployment(name, "", spec)]
    if spec.account:
        with contextlib.suppress(Refused):  # whoever may not look will hear it from the pod
            if not api.get("ServiceAccount", spec.account):
                message = f"There is no ServiceAccount {spec.account} for the supervisor."
                raise ClusterError(message, ask_an_administrator(api))
    elif all(for_each(lambda right: is_allowed(api, right), MAKING_AN_ACCOUNT)):
        wanted += own_account(name)
    else:
        message = (
            "A supervisor in the cluster needs a Role and a RoleBinding, which you may not make."
        )
        raise ClusterError(message, ask_an_administrator(api))
    objects.check_names_are_free(api, name, wanted)


def ask_an_administrator(api: Api) -> str:
    return (
        f"Ask an administrator to run `kubectl -n {api.namespace} apply -f "
        f"manifests/supervisor.yaml`, and then pass --supervisor-account {SHARED_ACCOUNT}."
    )


def remove_supervisor(api: Api, name: str) -> None:
    own = selector(labels(name, SUPERVISOR))
    objects.delete_all(api, objects.find_all(api, own, ("Deployment", "ConfigMap")))


class SupervisorPod:
    """The `SupervisorHost` of a run in a cluster."""

    def __init__(
        self,
        api: Api,
        watch: PodWatch,
        name: str,
        run_id: str,
        spec: SupervisorSpec,
        with_retries: WithRetries,
        on_event: Listener,
    ) -> None:
        self._api, self._watch, self._name, self._run = api, watch, name, run_id
        self._spec, self._with_retries, self._on_event = spec, with_retries, on_event

    def install(self, pods: Sequence[TaskPod], cancel: Cancellation) -> TaskPod:
        self._on_event(Phase(TITLE))
        self._on_event(Commands(self._api.namespace, self._name).supervise())
        try:
            deployment = supervisor_deployment(self._name, self._run, self._spec, self._image(pods))
            self._apply(deployment)
            return self._await_ready(Pod(deployment["spec"]["template"]).template_hash, cancel)
        except Unreachable:
            raise
        except ClusterError as error:
            remove_supervisor(self._api, self._name)
            remedy = error.remedy
            if "image" in error.message.lower():
                remedy = "Name an image that has sh and Python 3.10 with --supervisor-image."
            raise ClusterError(f"The supervisor cannot start. {error.message}", remedy) from None

    def pod(self, uid: str | None = None) -> TaskPod | None:
        for pod in map(Pod, self._watch.pods().values()):
            if pod.role == SUPERVISOR and pod.is_running and uid in (None, pod.uid):
                return as_task_pod(pod)
        return None

    def is_working(self) -> bool:
        """Kubernetes would say so for most of a minute after its node has died."""
        with contextlib.suppress(StreamBroken):
            if pod := self.pod():
                return Runner(self._api, pod.name, timeouts.SILENCE).read(READY_FILE) == READY
        return False

    def fetch_output(
        self, pod: TaskPod, output: Path, only_if_newer: bool, cancel: Cancellation
    ) -> None:
        source = f"{RUNS_DIR}/{self._run}/output"
        sync = CheckpointSync(source, f"{WORK_DIR}/tmp/snapshots", output, can_link=False)

        def fetch(runner: Runner) -> None:
            with connect(runner, cancel) as files:
                if only_if_newer and saved_at(files.listing(source)) <= saved_at(
                    local_listing(output)
                ):
                    return
                if sync.collect(files) is None:
                    raise HostLost(pod, f"its pod {pod.name} has no copy of the output")

        self._with_retries(pod, fetch)

    def fetch_logs(self, pod: TaskPod, logs: Path, cancel: Cancellation) -> None:
        source = f"{RUNS_DIR}/{self._run}/logs"

        def fetch(runner: Runner) -> None:
            with connect(runner, cancel) as files:
                if listing := files.listing(source):
                    files.fetch(source, listing.files, logs)

        self._with_retries(pod, fetch)

    def _image(self, pods: Sequence[TaskPod]) -> str:
        """Empty for the one in the template."""
        pod = next((each for each in pods if role_of(each.task) == self._spec.image_role), None)
        facts: Json = {}
        if not pod:
            return ""
        self._with_retries(pod, lambda runner: facts.update(runner.image_facts()))
        return PYTHON_IMAGE if is_older(facts.get("python", "0"), 3, 10) else ""

    def _apply(self, deployment: Json) -> None:
        from bootstrap.hosts.pods.bundle import code_bundle

        api, name = self._api, self._name
        store = api.call("GET", api.path("ConfigMap", store_name(name)))
        content = {"binaryData": {CODE_FILE: base64.b64encode(code_bundle()).decode()}}
        code = api.apply(owned_by(store, code_manifest(name)) | content)
        account = [] if self._spec.account else own_account(name, minor_version(api))
        for manifest in account:  # in turn, because a binding is checked against its Role
            api.apply(owned_by(code, manifest))
        apply_all(api, name, [owned_by(code, deployment)])
        if self._spec.idle_timeout:  # so it needs no right to delete the namespace's policies
            with contextlib.suppress(Refused):  # in a class, there is none of ours
                api.patch("NetworkPolicy", f"{name}-tasks", owned_by(store, {"metadata": {}}))

    def _await_ready(self, template_hash: str, cancel: Cancellation) -> TaskPod:
        def relay(event: Event) -> None:
            if isinstance(event, Phase):
                _, _, why = event.detail.partition("; ")
                if why and why != "uploading":
                    self._on_event(Phase(TITLE, why))
            else:
                self._on_event(event)

        def await_rights(pod: Pod) -> None:
            runner, deadline = Runner(self._api, pod.name), time.monotonic() + timeouts.HANDOVER
            while not (words := runner.read(READY_FILE)):
                if time.monotonic() > deadline:
                    remedy = f"`kubectl logs {pod.name}` may show why."
                    raise ClusterError("Its pod cannot reach the API server.", remedy)
                cancel.sleep(0.2)
            if words != READY:
                raise ClusterError(words, ask_an_administrator(self._api))

        layout = {SUPERVISOR: ReplicaSpec(1, 0, template_hash)}
        discovery = Discovery(self._api, self._watch, self._name, layout, relay)
        (pod,) = discovery.wait(await_rights, cancel.check)
        return as_task_pod(pod)


def code_manifest(name: str) -> Json:
    return header("v1", "ConfigMap", supervisor_name(name), labels(name, SUPERVISOR))


def owned_by(config_map: Json, manifest: Json) -> Json:
    owner = {"apiVersion": "v1", "kind": "ConfigMap"}
    owner |= {key: config_map["metadata"][key] for key in ("name", "uid")}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def as_task_pod(pod: Pod) -> TaskPod:
    return TaskPod(SUPERVISOR, pod.name, pod.ip, 0, pod.uid, pod.node, pod.restarts)


def saved_at(listing: Listing | None) -> float:
    """The time of the newest checkpoint. Every copy keeps the times that the chief gave."""
    checkpoints = whole_checkpoints(listing) if listing else []
    return max((each.saved_at for each in checkpoints), default=-math.inf)
