"""Who the user is, and what a command does before it touches someone else's run."""

import getpass
from collections.abc import Callable

from bootstrap.errors import ClusterError
from bootstrap.events import Listener, Notice, printable
from bootstrap.kube.api import Api
from bootstrap.kube.errors import Refused
from bootstrap.results.record import Record

Confirm = Callable[[str], bool]
"""Puts a question to the user. A script has none, and gets a note instead."""
MAX_OWNER = 200


class Declined(ClusterError):
    """The user has answered no. Nothing was changed."""


def login() -> str:
    try:
        return printable(getpass.getuser())
    except (KeyError, OSError, ImportError):  # as in a container whose user id has no name
        return "unknown"


def user_of(api: Api) -> str:
    """Both names, because a team may share a kubeconfig, or all be `root` on their machines."""
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        known_as = str(api.create(request)["status"]["userInfo"].get("username", ""))
    except (Refused, KeyError):  # before Kubernetes 1.28
        return login()
    if known_as.startswith("system:serviceaccount:"):
        known_as = known_as.rpartition(":")[2]
    return login() if known_as in ("", login()) else f"{login()} ({known_as})"[:MAX_OWNER]


def ask_first(
    record: Record, effect: str, remedy: str, confirm: Confirm | None, on_event: Listener
) -> None:
    text = f"The run {record.id} belongs to {record.owner}. {effect}"
    if not confirm:
        on_event(Notice(f"{text} {remedy}"))
    elif not confirm(f"{text} {remedy} Go on?"):
        raise Declined(f"Nothing was changed: the run {record.id} is {record.owner}'s.", remedy)
