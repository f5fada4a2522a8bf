"""Makes and deletes the students' places. That needs rights on the whole cluster."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from bootstrap.errors import ClusterError, InputError
from bootstrap.events import Listener, Notice, Phase, ignore
from bootstrap.hosts.parallel import for_each
from bootstrap.kube.api import Api
from bootstrap.kube.errors import Refused
from bootstrap.plan.manifests import header
from bootstrap.plan.names import LAB_DEFAULTS, LAB_LABELS, Json, has_labels, selector
from bootstrap.plan.settings import Settings, values
from bootstrap.tools.lab.kubeconfigs import Desk, Seat, check_tokens, parsed
from bootstrap.tools.lab.names import real_names, student_names
from bootstrap.tools.lab.objects import (
    ACCOUNTS,
    REAL_NAME,
    STUDENT,
    UNCHANGED,
    Allowance,
    allowance_of,
    namespace_of,
    student_manifests,
)
from bootstrap.verbs.remote import connect

T = TypeVar("T")
DELETE_SECONDS = 180
NO_POD_SECURITY = (
    "This cluster does not enforce Pod Security, which needs Kubernetes 1.23. Students can run "
    "pods as root, and take over a node. Give the kubeconfigs only to people whom you trust."
)


def create(
    settings: Settings,
    students: Sequence[str],
    on_event: Listener = ignore,
    *,
    out: str | Path = "kubeconfigs",
    server: str | None = None,
    expires: str = "7d",
    allowance: Allowance = UNCHANGED,
    image: str | None = None,
) -> list[Seat]:
    """Make each student's namespace and kubeconfig. For one who has them, this updates them."""
    real, image = real_names(students), if_given("--image", values.image, image)
    names = list(real)
    allowance = Allowance(
        if_given("--cpu", values.cpu, allowance.cpu),
        if_given("--memory", values.size, allowance.memory),
        if_given("--gpus", values.whole_number(0, 64), allowance.gpus),
    )
    desk = Desk(Path(out), server, expires)
    api = connect(settings)
    for found in as_instructor(lambda: api.find("Namespace")):
        name = found["metadata"]["name"]
        if name in (ACCOUNTS, *map(namespace_of, names)) and not has_labels(found, LAB_LABELS):
            raise ClusterError(
                f"The namespace {name} exists, and `lab create` did not make it.",
                "Give that student another name.",
            )
    check_tokens(api)
    if not as_instructor(lambda: has_pod_security(api)):
        on_event(Notice(NO_POD_SECURITY))
    desk.open()
    everyone, shared_image = enrolled(api, ()), class_image(api)

    def furnish(student: str) -> None:
        quota = api.within(namespace_of(student)).get("ResourceQuota", "lab")
        own = allowance.over(allowance_of(quota)) if quota else allowance
        for manifest in student_manifests(student, own):
            api.within(manifest["metadata"].get("namespace", "")).apply(manifest)
        # A later call that names the student by their login keeps the real name.
        if real[student] != student and not ("@" in real[student] and student in everyone):
            annotations = {REAL_NAME: real[student]}
            api.patch(
                "Namespace", namespace_of(student), {"metadata": {"annotations": annotations}}
            )
        if chosen := image or (student not in everyone and shared_image):
            api.within(namespace_of(student)).patch(
                "ConfigMap", LAB_DEFAULTS, {"data": {"image": chosen}}
            )

    on_event(Phase("Making the namespaces"))
    as_instructor(lambda: for_each(furnish, names))
    if image:  # beside the accounts, where no student can change what the next one gets
        manifest = header("v1", "ConfigMap", LAB_DEFAULTS, LAB_LABELS) | {"data": {"image": image}}
        api.within(ACCOUNTS).apply(manifest)
    return desk.seats(api, names, on_event)


def renew(
    settings: Settings,
    students: Sequence[str] = (),
    on_event: Listener = ignore,
    *,
    out: str | Path = "kubeconfigs",
    server: str | None = None,
    expires: str = "7d",
) -> list[Seat]:
    """New kubeconfigs for these students, or for all. The old ones last until they expire."""
    desk, api = Desk(Path(out), server, expires), connect(settings)
    names = enrolled(api, students)
    check_tokens(api)
    desk.open()
    return desk.seats(api, names, on_event)


def students(settings: Settings) -> list[str]:
    """Everyone for whom `create` has made a namespace."""
    return enrolled(connect(settings), ())


def delete(settings: Settings, students: Sequence[str], on_event: Listener = ignore) -> list[str]:
    """Delete these students' namespaces, with everything in them, and revoke their kubeconfigs."""
    api = connect(settings)
    names = enrolled(api, student_names(students))
    on_event(Phase("Deleting the namespaces"))
    doomed = list(map(namespace_of, names))
    for_each(lambda name: api.within(ACCOUNTS).delete("ServiceAccount", name), names)
    accounts = api.get("Namespace", ACCOUNTS)
    if set(enrolled(api, ())) == set(names) and accounts and has_labels(accounts, LAB_LABELS):
        doomed.append(ACCOUNTS)
    for_each(lambda name: api.delete("Namespace", name), doomed)
    deadline = time.monotonic() + DELETE_SECONDS
    while left := sorted({each["metadata"]["name"] for each in namespaces(api)} & set(doomed)):
        if time.monotonic() > deadline:
            on_event(Notice(f"Kubernetes is still deleting {', '.join(left)}."))
            break
        time.sleep(0.5)
    return names


def class_image(api: Api) -> str | None:
    found = api.within(ACCOUNTS).get("ConfigMap", LAB_DEFAULTS) or {}
    return str(found.get("data", {}).get("image", "")) or None


def has_pod_security(api: Api) -> bool:
    """Only a cluster that enforces it knows that this level does not exist."""
    level = {"pod-security.kubernetes.io/enforce": "no-such-level"}
    metadata = {"generateName": "lab-", "labels": LAB_LABELS | level}
    try:
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, dryRun="All")
    except Refused as refusal:
        if "no-such-level" not in refusal.words:
            raise
        return True
    return False


def if_given(flag: str, parse: Callable[[str], T], value: object) -> T | None:
    return None if value is None else parsed(flag, parse, value)


def as_instructor(work: Callable[[], T]) -> T:
    try:
        return work()
    except Refused as refusal:
        if refusal.status != 403 or "cannot " not in refusal.words:
            raise
        raise ClusterError(
            refusal.message, "`lab` needs a cluster administrator's rights."
        ) from None


def namespaces(api: Api) -> list[Json]:
    return as_instructor(lambda: api.find("Namespace", selector(LAB_LABELS)))


def enrolled(api: Api, wanted: Sequence[str]) -> list[str]:
    """The wanted students, or all of them."""
    return list(enrolled_with_names(api, wanted))


def enrolled_with_names(api: Api, wanted: Sequence[str]) -> dict[str, str]:
    everyone = {
        student: metadata.get("annotations", {}).get(REAL_NAME, "")
        for metadata in (each["metadata"] for each in namespaces(api))
        if (student := metadata["labels"].get(STUDENT))
    }
    names = student_names(wanted) if wanted else sorted(everyone)
    if strangers := [name for name in names if name not in everyone]:
        raise InputError(
            f"`lab create` has made nothing for {', '.join(strangers)}.",
            "`bootstrap lab status` lists the students.",
        )
    return {name: everyone[name] for name in names}
