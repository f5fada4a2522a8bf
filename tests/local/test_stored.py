"""What the first release stored must open in every later one. Never edit tests/stored."""

import json
from dataclasses import asdict

from bootstrap.run.store import Entry
from support import ROOT, log_of, run

STORED = ROOT / "tests/stored/format-1"


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(new, old, strict=True))
    return new == old


def test_a_live_clusters_state():
    stored = json.loads((STORED / "configmap.json").read_text())
    assert holds(asdict(Entry.from_json(stored, stored["version"])), stored)


def test_a_run_folder_and_its_checkpoint():
    stored = json.loads((STORED / "run/run.json").read_text())
    (listed,) = run("runs", "--json", "--runs-dir", STORED).json["runs"]
    assert holds(listed | {"dir": stored["dir"]}, stored)
    words = ["up", "--json", "--local", "--resume", STORED / "run", "--", "--train_steps=30"]
    assert "Resumed from the checkpoint of step 20" in log_of(run(*words).json, "worker-0")
