"""The instructor's verbs. They need rights on the whole cluster."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from bootstrap.errors import ClusterError, InputError
from bootstrap.events import Listener, Notice, Phase, ignore
from bootstrap.hosts.parallel import for_each
from bootstrap.kube.api import Api
from bootstrap.kube.errors import Refused
from bootstrap.plan.names import INSTANCE, MANAGED_BY, Json, has_labels, selector
from bootstrap.plan.settings import Settings, values
from bootstrap.results.record import Record
from bootstrap.tools.lab.kubeconfigs import Desk, Seat, check_tokens, parsed
from bootstrap.tools.lab.objects import (
    ACCOUNTS,
    LAB_LABELS,
    STUDENT,
    UNCHANGED,
    Allowance,
    allowance_of,
    namespace_of,
    student_manifests,
)
from bootstrap.tools.lab.roster import student_names
from bootstrap.verbs.remote import connect
from bootstrap.verbs.status import status as run_status

T = TypeVar("T")
DELETE_SECONDS = 180
NO_POD_SECURITY = (
    "This cluster does not enforce Pod Security, which needs Kubernetes 1.23. Students can run "
    "pods as root, and take over a node. Give the kubeconfigs only to people whom you trust."
)


@dataclass(frozen=True)
class Standing:
    """One student's runs, or why they cannot be read."""

    student: str
    namespace: str
    clusters: list[Record]
    problem: str | None = None


def create(
    settings: Settings,
    students: Sequence[str],
    on_event: Listener = ignore,
    *,
    out: str | Path = "kubeconfigs",
    server: str | None = None,
    expires: str = "7d",
    allowance: Allowance = UNCHANGED,
) -> list[Seat]:
    """Make each student's namespace and kubeconfig. For one who has them, this updates them."""
    names = student_names(students)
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

    def furnish(student: str) -> None:
        quota = api.within(namespace_of(student)).get("ResourceQuota", "lab")
        own = allowance.over(allowance_of(quota)) if quota else allowance
        for manifest in student_manifests(student, own):
            api.within(manifest["metadata"].get("namespace", "")).apply(manifest)

    on_event(Phase("Making the namespaces"))
    as_instructor(lambda: for_each(furnish, names))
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


def status(settings: Settings) -> list[Standing]:
    """Every student's clusters, each with its live or last run."""
    api = connect(settings)

    def look(student: str) -> Standing:
        namespace = namespace_of(student)
        own = replace(settings, namespace=namespace, local=None)
        try:
            found = api.within(namespace).find("Deployment", f"{MANAGED_BY}=bootstrap")
            names = sorted({each["metadata"]["labels"].get(INSTANCE) for each in found} - {None})
            return Standing(student, namespace, [run_status(replace(own, name=n)) for n in names])
        except (ClusterError, InputError) as error:  # one student's mess must not hide the others
            return Standing(student, namespace, [], error.message)

    return for_each(look, enrolled(api, ()))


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
    everyone = sorted(filter(None, (n["metadata"]["labels"].get(STUDENT) for n in namespaces(api))))
    names = student_names(wanted) if wanted else everyone
    if strangers := [name for name in names if name not in everyone]:
        raise InputError(
            f"`lab create` has made nothing for {', '.join(strangers)}.",
            "`bootstrap lab status` lists the students.",
        )
    return names
