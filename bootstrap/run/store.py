"""A live run's state, kept in the cluster because the laptop may vanish.

One ConfigMap holds the job, its state and the supervisor's heartbeat. Every change to it is a
compare-and-swap. One Secret holds the values of the tasks' variables.
"""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Protocol

from bootstrap.errors import ClusterError
from bootstrap.hosts.pods.objects import name_is_taken
from bootstrap.hosts.pods.preloading import early_start_script
from bootstrap.hosts.protocol import TaskPod
from bootstrap.kube.api import Api
from bootstrap.kube.errors import Refused
from bootstrap.plan.manifests import header
from bootstrap.plan.names import Json, has_labels, labels, store_name
from bootstrap.plan.specs import Job, Layout, Program, ReplicaSpec
from bootstrap.results.record import Record, known


@dataclass(frozen=True, kw_only=True)
class Entry:
    record: Record
    job: Job
    layout: Layout
    payload_digest: str
    has_variables: bool = False
    clean_up: bool = False
    attempt: int = 0
    places: list[TaskPod] = field(default_factory=list)
    has_output: bool = False
    """Tasks have been started on these places, so the chief's TRAIN_DIR is the run's."""
    is_prepared: bool = False
    port_shift: int = 0
    """Added to every port, so that a cut-off pod that returns cannot reach the new tasks."""
    supervisor: str = ""
    heartbeat: int = 0
    stop_requested: bool = False
    version: str = ""

    @property
    def chief(self) -> TaskPod:
        return next(place for place in self.places if place.task == self.job.chief)

    @classmethod
    def from_json(cls, stored: Json, version: str) -> "Entry":
        job = known(Job, stored["job"])
        job["programs"] = {
            role: Program(**known(Program, each)) for role, each in job["programs"].items()
        }
        parts: Json = {
            "record": Record.from_json(stored["record"]),
            "job": Job(**job),
            "layout": {
                role: ReplicaSpec(**known(ReplicaSpec, each))
                for role, each in stored["layout"].items()
            },
            "places": [TaskPod(**known(TaskPod, each)) for each in stored["places"]],
            "version": version,
        }
        return cls(**known(cls, stored) | parts)


class Conflict(Exception):
    """Someone else has changed the entry since it was read."""


class Ledger(Protocol):
    def read(self) -> Entry | None: ...

    def write(self, entry: Entry) -> Entry: ...

    def drop_variables(self) -> None: ...


class MemoryLedger:
    """For a local run, which ends with its supervisor."""

    _entry: Entry | None = None

    def read(self) -> Entry | None:
        return self._entry

    def write(self, entry: Entry) -> Entry:
        self._entry = entry
        return entry

    def drop_variables(self) -> None:
        """It never held any."""


class ClusterLedger:
    def __init__(self, api: Api, name: str) -> None:
        self._api, self._labels, self._name = api, labels(name), store_name(name)

    def read(self) -> Entry | None:
        found = self._api.get("ConfigMap", self._name)
        if not found:
            return None
        if not has_labels(found, self._labels):
            raise name_is_taken(found)
        try:
            stored = json.loads(found["data"]["run"])
            return Entry.from_json(stored, found["metadata"]["resourceVersion"])
        except (ValueError, KeyError, TypeError) as error:
            raise ClusterError(
                f"Cannot read the run in the ConfigMap {self._name}: {error}.",
                "Upgrade bootstrap, or give the run up with `bootstrap down --force`.",
            ) from None

    def write(self, entry: Entry) -> Entry:
        manifest = header("v1", "ConfigMap", self._name, self._labels)
        manifest["data"] = {"run": json.dumps(asdict(entry))}
        if entry.job.preload:
            manifest["data"]["preloader"] = early_start_script()
        try:
            if entry.version:
                manifest["metadata"]["resourceVersion"] = entry.version
                written = self._api.replace(manifest)
            else:
                written = self._api.create(manifest)
        except Refused as refusal:
            if refusal.status == 409 or (refusal.status == 404 and entry.version):
                raise Conflict from None
            raise
        return replace(entry, version=written["metadata"]["resourceVersion"])

    def change(self, edit: Callable[[Entry], Entry]) -> Entry | None:
        for _ in range(50):
            entry = self.read()
            try:
                return entry and self.write(edit(entry))
            except Conflict:
                continue
        raise ClusterError(f"The ConfigMap {self._name} keeps changing.", "Try again.")

    def drop(self) -> None:
        found = self._api.get("ConfigMap", self._name)
        if found and has_labels(found, self._labels):
            self._api.delete("ConfigMap", self._name)

    def store_variables(self, variables: Mapping[str, str]) -> None:
        encoded = {
            name: base64.b64encode(value.encode(errors="surrogateescape")).decode()
            for name, value in variables.items()
        }
        self._api.apply(header("v1", "Secret", self._name, self._labels) | {"data": encoded})

    def variables(self) -> dict[str, str]:
        return secret_values(self._api, self._name)

    def drop_variables(self) -> None:
        self._api.delete("Secret", self._name)


def secret_values(api: Api, name: str) -> dict[str, str]:
    secret = api.get("Secret", name)
    if secret is None:
        raise ClusterError(
            f"There is no Secret {name} in the namespace {api.namespace}.",
            f"Make it: kubectl -n {api.namespace} create secret generic {name} ...",
        )
    return {
        key: base64.b64decode(value).decode(errors="surrogateescape")
        for key, value in secret.get("data", {}).items()
    }
