"""The short version of the fault benchmark. It also brings a lost node back during a run."""

import sys

import pytest

from chaos import KINDS
from harness.command import Command
from support import ROOT
from support.clusters import need_lab


@pytest.mark.alone
def test_training_survives_a_random_fault_of_every_kind(admin_kubeconfig):
    need_lab()
    chaos = [sys.executable, ROOT / "scripts/chaos.py", "--faults", len(KINDS), "--steps", 2100]
    table = Command(chaos, ROOT, {}).finish(patience=850).stdout
    assert all(f"| {kind} | 1 |" in table for kind in KINDS)
