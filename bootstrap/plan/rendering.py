"""`render`: the objects that `up` would apply, with no cluster at hand."""

from bootstrap.events import Listener, ignore
from bootstrap.plan.manifests import manifests
from bootstrap.plan.names import Json
from bootstrap.plan.planning import make_plan
from bootstrap.plan.settings import Settings
from bootstrap.plan.settings.sources import checked


def render(settings: Settings, on_event: Listener = ignore) -> list[Json]:
    """The manifests, as plain dicts."""
    plan = make_plan(checked(settings), on_event)
    objects = manifests(plan.cluster)
    for each in objects if plan.settings.namespace else ():
        each["metadata"]["namespace"] = plan.settings.namespace
    return objects
