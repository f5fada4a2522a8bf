import sys
from pathlib import Path

from harness.command import Command
from mnist_replica.data import SAMPLE
from support import TRAINERS


def accuracy_of(record):
    """That of the run's SavedModel, loaded afresh on this machine."""
    model = Path(record["dir"], "output", "model")
    scoring = Command([sys.executable, TRAINERS / "score.py", model, SAMPLE], Path.cwd(), {})
    return float(scoring.finish().stdout)
