"""A named cluster, as every command that visits one needs it."""

import contextlib
from collections.abc import Iterator

from bootstrap.errors import ClusterError, InputError
from bootstrap.events import Listener
from bootstrap.hosts.pods.hosts import PodHosts
from bootstrap.kube.api import Api
from bootstrap.kube.pods import Pod
from bootstrap.plan.names import INSTANCE, MANAGED_BY, ROLES, index_of, labels, selector
from bootstrap.plan.settings import OPTIONS, WHERE, Settings
from bootstrap.plan.settings.sources import checked
from bootstrap.results.folder import RunFolder
from bootstrap.results.log_parser import LogParser
from bootstrap.run.store import ClusterLedger, Entry

WHERE_OPTIONS = [name for name, option in OPTIONS.items() if option.group == WHERE]


class Remote:
    def __init__(self, settings: Settings, narrator: LogParser) -> None:
        if settings.local:
            raise InputError(
                "A --local run has no cluster, and ends with its command (Ctrl-C).",
                "Drop --local, or see its results with `bootstrap runs`.",
            )
        self.settings, self.narrator, self.name = settings, narrator, settings.cluster_name
        self.api = Api(settings)
        self.ledger = ClusterLedger(self.api, self.name)

    def hosts(self, entry: Entry) -> contextlib.closing[PodHosts]:
        return contextlib.closing(
            PodHosts(self.api, self.name, entry.record.id, entry.job, entry.layout, self.narrator)
        )

    def folder(self, entry: Entry) -> RunFolder:
        return RunFolder.of(self.settings.runs_dir, entry.record.id)

    def pods(self) -> list[Pod]:
        """Those of the tasks, in the order of their tasks."""
        pods = map(Pod, self.api.find("Pod", selector(labels(self.name))))
        return sorted(
            (pod for pod in pods if pod.role in ROLES and not pod.is_leaving),
            key=lambda pod: (ROLES.index(pod.role), index_of(pod.task or "-999"), pod.name),
        )

    def require_run(self) -> Entry:
        entry = self.ledger.read()
        if not entry or entry.record.state == "idle":
            raise ClusterError(
                f"The cluster {self.name} in the namespace {self.api.namespace} has no run.",
                self.other_names() or "Start one with `bootstrap up`.",
            )
        return entry

    def other_names(self) -> str:
        found = self.api.find("Deployment", f"{MANAGED_BY}=bootstrap")
        names = {each["metadata"]["labels"].get(INSTANCE, self.name) for each in found} - {
            self.name
        }
        return f"Other clusters there, for --name: {', '.join(sorted(names))}." if names else ""


@contextlib.contextmanager
def visit(settings: Settings, on_event: Listener) -> Iterator[Remote]:
    with contextlib.closing(LogParser(on_event)) as narrator:
        yield Remote(checked(settings, WHERE_OPTIONS), narrator)
