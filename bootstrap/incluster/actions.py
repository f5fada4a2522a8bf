"""The actions that differ when the supervisor is a pod in the cluster."""

from dataclasses import dataclass, replace
from typing import Protocol

from bootstrap.errors import BootstrapError
from bootstrap.events import Notice, Phase
from bootstrap.hosts.parallel import Cancellation
from bootstrap.hosts.protocol import TaskPod
from bootstrap.kube.errors import Refused, Unreachable
from bootstrap.plan.payload.files import Payload
from bootstrap.run.actions import Actions
from bootstrap.run.state import Action, Report, RunStatus


class Remover(Protocol):
    """Deletes with the few rights that the supervisor has."""

    def release(self, cancel: Cancellation) -> None:
        """Delete the tasks' pods."""

    def delete(self, cancel: Cancellation) -> None:
        """Delete all that does not go by itself with the stored run."""


class PayloadSource(Protocol):
    """Has the run's code and data, once it has copied them from a task's pod."""

    payload: Payload | None


@dataclass(kw_only=True)
class ClusterActions(Actions):
    """Its run folder is in its own pod, so what it collects is only `saved`."""

    own: TaskPod
    remover: Remover
    kept: PayloadSource

    def perform(self, action: Action, status: RunStatus, cancel: Cancellation) -> Report:
        try:
            if action.kind == "release":
                self.on_event(Phase("Deleting the tasks' pods"))
                self.remover.release(cancel)
            return super().perform(action, status, cancel)
        except Refused as refusal:
            if not refusal.is_about_rights:
                raise
            # A right that was taken from this account must not fail the user's run.
            self.on_event(Notice(refusal.message))
            cancel.sleep(1)
            raise Unreachable(refusal.message) from None

    def _find_payload(self, status: RunStatus) -> Payload:
        return self.kept.payload or super()._find_payload(status)

    def _gather_payload(self, status: RunStatus) -> Payload:
        raise BootstrapError(
            "The run's code and data were lost with the supervisor and all pods of the tasks.",
            "Run `bootstrap up --resume last` on the machine that has them.",
        )

    def _saved_copy(self, status: RunStatus, cancel: Cancellation) -> None:
        """That copy is its own folder."""

    def _collect(self, action: Action, status: RunStatus, cancel: Cancellation) -> Report:
        report = super()._collect(action, status, cancel)
        return report if self.lease.spec.no_run else replace(report, supervisor=self.own)

    def _delete(self, status: RunStatus, cancel: Cancellation) -> None:
        self.on_event(Phase("Deleting the cluster", "it has been idle for too long"))
        self.remover.delete(cancel)
