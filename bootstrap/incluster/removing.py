"""Frees the tasks' pods, and deletes an idle cluster. It deletes by name, as its Role allows."""

from dataclasses import dataclass

from bootstrap.hosts.parallel import Cancellation, Cancelled, for_each
from bootstrap.hosts.pods.objects import LEAVING_SECONDS
from bootstrap.hosts.protocol import TaskPod
from bootstrap.kube.api import Api
from bootstrap.kube.pods import Pod
from bootstrap.plan.names import COMPONENT, ROLES, SUPERVISOR, labels, selector
from bootstrap.plan.specs import RunSpec


@dataclass
class NamedRemover:
    """The real `Remover`."""

    api: Api
    name: str
    spec: RunSpec
    own: TaskPod

    def release(self, cancel: Cancellation) -> None:
        self._stay_on_this_node()
        self._delete_components([each for each in self._components() if each in ROLES], cancel)

    def delete(self, cancel: Cancellation) -> None:
        components = self._components()
        self._delete_components(components, cancel)
        for role in {*self.spec.layout, *components}:
            self.api.delete("Service", f"{self.name}-{role}")
        if "notebook" in components:
            self.api.delete("Secret", f"{self.name}-notebook")
        for each in self.spec.manifests:
            if each["kind"] == "ConfigMap":
                self.api.delete("ConfigMap", each["metadata"]["name"])

    def _components(self) -> list[str]:
        found = self.api.find("Deployment", selector(labels(self.name)))
        components = [each["metadata"]["labels"].get(COMPONENT) for each in found]
        return [each for each in components if each and each != SUPERVISOR]

    def _delete_components(self, components: list[str], cancel: Cancellation) -> None:
        cancel.check()
        for_each(lambda each: self.api.delete("Deployment", f"{self.name}-{each}"), components)
        wanted = {*ROLES, *components}
        for _ in range(2 * LEAVING_SECONDS):
            if not any(pod.role in wanted for pod in self._pods()):
                return
            cancel.sleep(0.5)
        for pod in self._pods():  # a dead node never confirms that its pods have ended
            if pod.role in wanted:
                self.api.delete("Pod", pod.name, gracePeriodSeconds=0)

    def _stay_on_this_node(self) -> None:
        """It is about to hold the only copy, so it must not be replaced while its node is away."""
        pod = next((each for each in self._pods() if each.uid == self.own.uid), None)
        if not pod or pod.is_leaving:
            raise Cancelled
        tolerations = [
            {key: value for key, value in each.items() if key != "tolerationSeconds"}
            for each in pod.raw["spec"].get("tolerations", [])
        ]
        self.api.patch("Pod", pod.name, {"spec": {"tolerations": tolerations}})

    def _pods(self) -> list[Pod]:
        return list(map(Pod, self.api.find("Pod", selector(labels(self.name)))))
