"""Needs no TensorFlow. worker-1 is ten times slower, and worker-2 takes all that it can get."""

import json
import os
import time

task = json.loads(os.environ["TF_CONFIG"])["task"]["index"]
ballast = b"x" * (int(os.environ.get("BALLAST", 0)) if task == 2 else 0)
for step in range(1, 10**6):
    until = time.time() + (0.5 if task == 1 else 0.05)
    while time.time() < until:
        if task != 2:
            time.sleep(0.01)
    print("training step %d done (global step: %d)" % (step, time.time() * 40 % 10**6), flush=True)
