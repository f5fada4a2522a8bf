"""A forked task behaves as a fresh one."""

from pathlib import Path

import pytest

from harness.faults import kill_trainer
from support import HOSTILE, log_of, write
from support.clusters import image

SCRIPT = """
import sys
is_forked = "tensorflow" in sys.modules
import atexit, json, os, random, signal
import numpy, tensorflow, helper
handlers = [signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD)]
same = [sys.argv, os.getcwd(), __name__, __file__, sys.path, repr(handlers), os.getenv("WORD")]
facts = {"same": same, "is_forked": is_forked, "helper": helper.VERSION}
facts["random"] = [random.random(), numpy.random.rand(), float(tensorflow.random.uniform([]))]
json.dump(facts, open(os.environ["TRAIN_DIR"] + "/metrics.json", "w"))
atexit.register(print, "at exit")
print("to stderr", file=sys.stderr)
sys.exit(3)
"""


def job(*options):
    sizes = ["--ps", 0, "--workers", 1, "--no-host-flags", "--code", "project"]
    return ["up", "--json", "--image", image("current"), *sizes, "--script", "main.py", *options]


@pytest.fixture
def facts_of(warm):
    write("project/main.py", SCRIPT)

    def run(*options, helper=1):
        write("project/helper.py", f"VERSION = {helper}")
        record = warm.run(*job("--env", "WORD=a b", *options, "--", *HOSTILE), code=1).json
        assert record["tasks"][0]["exit_code"] == 3
        assert log_of(record, "worker-0").endswith("to stderr\nat exit\n")
        return record["metrics"]

    return run


def preloader(space):
    return space.sh("worker-0", "cat /bootstrap/preloader.pid")


def test_it_has_what_a_fresh_one_has_with_its_own_seeds_and_the_edited_modules(warm, facts_of):
    fresh, first = facts_of("--no-preload"), facts_of("--preload")
    pid = preloader(warm)
    second = facts_of("--preload", helper=2)
    assert [each["is_forked"] for each in (fresh, first, second)] == [False, True, True]
    assert fresh["same"] == first["same"] == second["same"]
    assert set(first["random"]).isdisjoint(second["random"])
    assert (second["helper"], preloader(warm)) == (2, pid)


def test_a_dead_preloader_or_changed_import_variables_start_afresh(warm, facts_of):
    facts_of("--preload")
    first = preloader(warm)
    warm.sh("worker-0", f"kill -9 {first}")
    facts_of("--preload")
    second = preloader(warm)
    assert facts_of("--preload", "--env", "TF_CPP_MIN_LOG_LEVEL=2")["is_forked"]
    assert len({first, second, preloader(warm)}) == 3


def test_it_gets_signals_and_recovery_forks_it_again(warm):
    script = """if True:
        import os, signal, sys, time
        def leave(*_):
            open(os.environ["TRAIN_DIR"] + "/signal", "a").write("TERM")
            sys.exit(0)
        signal.signal(signal.SIGTERM, leave)
        print("forked:", "tensorflow" in sys.modules)
        time.sleep(600)"""
    write("project/main.py", script)
    run = warm.start(*job("--preload"))
    run.expect("forked: True")
    with kill_trainer(warm, "worker-0") as struck:
        run.expect("forked: True", run.expect("killed by SIGKILL", struck).at)
    warm.run("stop")
    assert Path(run.finish(1).json["dir"], "output", "signal").read_text() == "TERM"
