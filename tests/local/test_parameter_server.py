import sys
from pathlib import Path

from harness.command import Command
from mnist_replica import parameter_server
from support import log_of, run

CHECK = """
import sys
from mnist_replica.flags import Task
from mnist_replica.server import make_config, tf
from mnist_replica.parameter_server import server_def
task = Task({"ps": [f"host-{n}:2222" for n in range(200)], "worker": ["[::1]:1"]}, "ps", 150)
ours = tf.train.ServerDef.FromString(server_def(task))
assert tf.train.ClusterSpec(ours.cluster).as_dict() == task.cluster
assert (ours.job_name, ours.task_index, ours.protocol) == ("ps", 150, "grpc")
assert ours.default_session_config.device_count == make_config(task).device_count
"""


def test_tensorflow_reads_our_server_definition():
    Command([sys.executable, "-c", CHECK], Path.cwd(), {}).finish()


def test_both_kinds_of_ps_give_the_same_weights_and_only_one_imports_tensorflow():
    def train(*flags):
        job = ["--local", "--ps", 1, "--workers", 1, "--env", "PYTHONPROFILEIMPORTTIME=1"]
        record = run("up", "--json", *job, "--", "--train_steps=20", *flags).json
        weights = Path(record["dir"], "output", "model.ckpt-20.data-00000-of-00001").read_bytes()
        return weights, " tensorflow\n" in log_of(record, "ps-0")

    (light, light_imports), (classic, classic_imports) = train(), train("--classic_ps")
    assert light == classic and classic_imports and not light_imports


def test_a_library_that_is_missing_or_broken_leaves_the_classic_way(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert parameter_server.load_library() is None
    (tmp_path / "tensorflow").mkdir()
    (tmp_path / parameter_server.LIBRARIES[0]).write_text("not a library")
    assert parameter_server.load_library() is None
