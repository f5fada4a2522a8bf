"""Quick local runs of a script that needs no TensorFlow."""

from support import run, write

SCRIPT = """\
import json, os, sys, time
flags = dict(word[2:].split("=", 1) for word in sys.argv[1:])
print("Begun", flags, flush=True)
while os.path.exists(flags.get("hold", "") + flags.get("x", "")):
    open(flags["hold"] + "held", "w").close()
    time.sleep(0.05)
score = FACTOR / float(flags.get("x", 1))
json.dump({"score": score}, open(os.environ["TRAIN_DIR"] + "/metrics.json", "w"))
"""
LOCAL = ["--local", "--ps", 0, "--workers", 1, "--no-host-flags"]
JOB = [*LOCAL, "--script", "train.py"]


def write_trainer(factor=1, path="train.py"):
    return write(path, SCRIPT.replace("FACTOR", str(factor)))


def up(*words, code=0, **env):
    return run("up", "--json", *words, code=code, **env).json
