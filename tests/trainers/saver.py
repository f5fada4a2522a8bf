"""A trainer with no TensorFlow, which saves at every step in one of the usual ways.

Each file holds its step over and over, so a restart sees if a copy is cut short or mixed.
"""

import argparse
import glob
import itertools
import os
import re
import time

parser = argparse.ArgumentParser()
parser.add_argument("style", choices=["tensorflow", "numbered", "rewritten", "held-open"])
parser.add_argument("--kilobytes", type=int, default=4)
parser.add_argument("--seconds", type=float, default=0.05)
flags = parser.parse_known_args()[0]
os.chdir(os.environ["TRAIN_DIR"])


def weights(step):
    return b"%16d" % step * 64 * flags.kilobytes


def write(name, content):
    with open(name, "wb") as file:
        file.write(content)


def write_and_rename(name, content):
    write(name + ".tempstate", content)
    os.replace(name + ".tempstate", name)


def newest_file():
    if os.path.exists("checkpoint"):
        with open("checkpoint") as index:
            return re.search('"(.*)"', index.read())[1] + ".data-00000-of-00001"
    return max(glob.glob("*.h5"), default=None)


def save(step):
    if flags.style == "tensorflow":
        write_and_rename(f"ckpt-{step:06}.data-00000-of-00001", weights(step))
        write_and_rename(f"ckpt-{step:06}.index", b"index")
        write_and_rename("checkpoint", f'model_checkpoint_path: "ckpt-{step:06}"\n'.encode())
    elif flags.style == "numbered":
        write(f"ckpt-{step:06}.h5", weights(step))
    else:
        write("model.h5", weights(step))
    for name in glob.glob("ckpt-*"):
        if int(name[5:11]) <= step - 2:
            os.remove(name)


start = 0
if newest_file():
    with open(newest_file(), "rb") as saved:
        content = saved.read()
    start = int(content[:16])
    assert content == weights(start), "the checkpoint is damaged"
print(f"starting at {start}")
progress = open("progress.txt", "w", buffering=1)
held = open("model.h5", "ab") if flags.style == "held-open" else None
print(f"started at {start}", file=progress)
for step in itertools.count(start + 1):
    save(step)
    print(f"global step: {step}")
    time.sleep(flags.seconds)
