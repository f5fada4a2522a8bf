"""A class on one cluster: a fenced namespace and an expiring kubeconfig for each student."""

from bootstrap.tools.lab.classroom import Standing, create, delete, renew, status, students
from bootstrap.tools.lab.kubeconfigs import Seat
from bootstrap.tools.lab.objects import Allowance, student_manifests
from bootstrap.tools.lab.roster import read_roster

__all__ = [
    "Allowance",
    "Seat",
    "Standing",
    "create",
    "delete",
    "read_roster",
    "renew",
    "status",
    "student_manifests",
    "students",
]
